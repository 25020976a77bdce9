"""Reads pickled NumPy data without running it.

The standard unpickler calls whatever a file names, and holds every array in memory. This one
only builds containers, and describes each large array by where its bytes lie in the file.
"""

import math
import pickletools
import re
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

LARGEST_INLINE = 4096  # bytes; longer buffers stay in the file
LONGEST_TEXT = 1 << 20
MOST_STEPS = 6_000_000  # the largest real file, 16,540 colour labels, takes a twentieth of this

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_BUFFERS = {"SHORT_BINBYTES": 1, "BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8}  # length widths
_TEXTS = {"SHORT_BINUNICODE": 1, "BINUNICODE": 4}
_NUMBERS = {"BININT", "BININT1", "BININT2", "BINFLOAT", "LONG1"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_NUMPY = re.compile(r"numpy(\._?core\.(multiarray|numeric))?")
_NUMPY_NAMES = {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar"}


class Unreadable(Exception):
    """Completes the sentence "Cannot read FILE: ..."."""


@dataclass(frozen=True)
class Span:
    offset: int
    size: int


@dataclass(eq=False)
class StoredArray:
    """An array that is yet to be read."""

    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype("O")  # noqa: RUF009 (immutable)
    axes: tuple[int, ...] = ()  # as they lie in the file, from the slowest to the fastest
    content: Span | bytes | list[Any] = b""  # a list holds the elements of an object array

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    def arrange(self, content: bytes, rows: int | None = None) -> np.ndarray:
        """The array whose bytes are `content`: all of it, or `rows` steps of its slowest axis."""
        shape = [self.shape[axis] for axis in self.axes]
        if rows is not None:
            shape[0] = rows
        array = np.frombuffer(content, self.dtype).reshape(shape)
        return array if len(shape) < 2 else array.transpose(np.argsort(self.axes))


@dataclass(eq=False)
class _Type:
    dtype: np.dtype


@dataclass(eq=False)
class _Function:
    name: str


def unpickle(stream: IO[bytes], end: int) -> Any:
    """The value pickled from here to `end`, with a `StoredArray` in place of each array."""
    try:
        return _interpret(stream, end)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise Unreadable("it is damaged or cut short. Download or copy it again") from None


def _interpret(stream: IO[bytes], end: int) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop_from(start: int) -> list[Any]:
        items = stack[start:]
        del stack[start:]
        return items

    for _ in range(MOST_STEPS):
        opcode = _OPCODES[stream.read(1)]
        name = opcode.name
        if name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[_argument(opcode, stream)])
        elif name in ("BINPUT", "LONG_BINPUT"):
            memo[_argument(opcode, stream)] = stack[-1]
        elif name in _NUMBERS:
            stack.append(_argument(opcode, stream))
        elif name in _TUPLES:
            stack.append(tuple(pop_from(-_TUPLES[name])))
        elif name in _TEXTS:
            stack.append(_read_text(stream, _TEXTS[name]))
        elif name in _BUFFERS:
            stack.append(_read_buffer(stream, _BUFFERS[name], end))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "TUPLE":
            stack.append(tuple(pop_from(marks.pop())))
        elif name == "REDUCE":
            stack.append(_construct(*pop_from(-2)))
        elif name == "BUILD":
            _complete(stack[-2], stack.pop())
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name in ("APPEND", "APPENDS"):
            items = pop_from(-1 if name == "APPEND" else marks.pop())
            list.extend(stack[-1], items)
        elif name in ("SETITEM", "SETITEMS"):
            items = pop_from(-2 if name == "SETITEM" else marks.pop())
            if not all(isinstance(key, str | int) for key in items[::2]):
                raise TypeError("hashing a nested key can take for ever")
            dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
        elif name == "GLOBAL":
            stack.append(_look_up(*(stream.readline().decode().strip() for _ in range(2))))
        elif name == "STACK_GLOBAL":
            stack.append(_look_up(*pop_from(-2)))
        elif name in ("PROTO", "FRAME"):
            _argument(opcode, stream)
        elif name == "STOP":
            return stack.pop()
        elif name != "READONLY_BUFFER":
            raise Unreadable("it is not a pickle of NumPy arrays, lists, text and numbers")
    raise Unreadable(f"it holds over {MOST_STEPS:,} separate values. Save fewer, larger arrays")


def _argument(opcode: Any, stream: IO[bytes]) -> Any:
    return opcode.arg.reader(stream)


def _read_text(stream: IO[bytes], width: int) -> str:
    size = int.from_bytes(stream.read(width), "little")
    if size > LONGEST_TEXT:
        raise ValueError("no name is this long")
    return stream.read(size).decode()


def _read_buffer(stream: IO[bytes], width: int, end: int) -> bytes | Span:
    size = int.from_bytes(stream.read(width), "little")
    if size <= LARGEST_INLINE:
        return stream.read(size)
    span = Span(stream.tell(), size)
    if span.offset + size > end:
        raise ValueError("the buffer ends beyond the file")
    stream.seek(span.offset + size)
    return span


def _look_up(module: str, name: str) -> _Function:
    if not isinstance(module, str) or not isinstance(name, str):
        raise TypeError("not a name")
    if _NUMPY.fullmatch(module) and name in _NUMPY_NAMES:
        return _Function(name)
    if module == "_codecs" or module.startswith("torch"):
        raise Unreadable(
            "it holds tensors or uses pickle protocol 2. Save NumPy arrays, with "
            "`torch.save(..., pickle_protocol=5)`"
        )
    raise Unreadable(
        f"it asks for `{module[:80]}.{name[:80]}`, and code in a data file is never run. "
        "Save only NumPy arrays, lists, text and numbers"
    )


def _construct(function: _Function, arguments: tuple[Any, ...]) -> Any:
    match (function.name, *arguments):
        case ("_reconstruct", *_):
            return StoredArray()
        case ("dtype", str(code), *_):
            if not re.fullmatch(r"b1|[iu][1248]|f[248]|[US]\d{1,4}|O[48]", code):
                raise Unreadable(f"it holds an array of type {code[:20]!r}, not numbers or text")
            return _Type(np.dtype("O" if code[0] == "O" else code))
        case ("scalar", _Type(dtype), bytes(content)):
            return np.frombuffer(content, dtype).item() if content else ""
        case ("_frombuffer", content, _Type(dtype), tuple(shape), "C" | "F" as order, *_):
            return _describe(StoredArray(), shape, dtype, _axes(shape, order == "F"), content)
        case ("_frombuffer", content, _Type(dtype), stored_shape, "K", tuple(transposition)):
            if sorted(map(int.__index__, transposition)) != list(range(len(stored_shape))):
                raise ValueError("not an order of axes")
            shape = tuple(stored_shape[axis] for axis in transposition)
            axes = tuple(np.argsort(transposition).tolist())
            return _describe(StoredArray(), shape, dtype, axes, content)
    raise TypeError("not a call that NumPy writes")


def _complete(target: Any, state: tuple[Any, ...]) -> None:
    match (target, *state):
        case (_Type(), _, "<" | ">" | "|" as byte_order, *_):
            target.dtype = target.dtype.newbyteorder(byte_order)
        case (StoredArray(), _, shape, _Type(dtype), bool(fortran), content):
            _describe(target, shape, dtype, _axes(shape, fortran), content)
        case _:
            raise TypeError("not a state that NumPy writes")


def _axes(shape: tuple[int, ...], fortran: bool) -> tuple[int, ...]:
    return tuple(range(len(shape)))[:: -1 if fortran else 1]


def _describe(
    array: StoredArray, shape: Any, dtype: np.dtype, axes: tuple[int, ...], content: Any
) -> StoredArray:
    if len(shape) > 8 or not all(type(size) is int and 0 <= size < 1 << 31 for size in shape):
        raise ValueError("not a shape")
    if dtype.hasobject:
        fits = isinstance(content, list) and len(content) == math.prod(shape)
    else:
        size = content.size if isinstance(content, Span) else len(memoryview(content))
        fits = dtype.itemsize > 0 and size == math.prod(shape) * dtype.itemsize
    if not fits:
        raise ValueError("the content does not fill the shape")
    array.shape, array.dtype, array.axes, array.content = tuple(shape), dtype, axes, content
    return array

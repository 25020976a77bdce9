"""The source of a user's decoder: found and hashed without running it, and sent to workers."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from cube_ray.errors import InputError

INSTALLED_IN = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class OwnCode:
    digest: str
    root: str  # the folder that holds the module or its package
    sources: dict[str, bytes] = field(compare=False, repr=False)  # none for an installed package

    def load(self, path: str) -> Any:
        """The object `module:name`, from exactly the source that was hashed."""
        module, _, name = path.partition(":")
        if self.sources:
            _Importer.install(self)
        elif find_code(path, None).digest != self.digest:
            raise InputError(f"Another version of `{module}` is installed here. Install the same.")
        return getattr(importlib.import_module(module), name)


def find_code(path: str, folder: str | None) -> OwnCode:
    """The module's whole top-level package and, unless it is installed, what it imports nearby."""
    top = path.partition(":")[0].split(".")[0]
    importlib.invalidate_caches()
    spec = PathFinder.find_spec(top, [*filter(None, [folder]), *sys.path])
    hooks = (each for each in sys.meta_path if not isinstance(each, _Importer))
    spec = spec or next(
        filter(None, (each.find_spec(top, None) for each in hooks)), None
    )  # editable
    place = spec and next(iter(spec.submodule_search_locations or [spec.origin or ""]))
    sources = _read(Path(place).parent, top) if place else {}
    if not place or not sources:
        raise InputError(
            f"`decoder.kind`: there is no Python module `{top}` in {folder or 'this folder'}, nor "
            "installed. Put its file there, or point `modules` at its folder."
        )
    root = Path(place).parent
    is_installed = root.name in INSTALLED_IN
    unread, seen = [] if is_installed else list(sources), {top, "cube_ray"}
    while unread:
        file = unread.pop()
        for name in set(_imports(sources[file], root / file)) - seen:
            seen.add(name)
            nearby = _read(root, name)
            sources |= nearby
            unread += nearby
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:32]
    return OwnCode(digest, str(root), {} if is_installed else sources)


def _read(root: Path, name: str) -> dict[str, bytes]:
    found = [*root.glob(f"{name}.py"), *root.glob(f"{name}/**/*.py")]
    sources = {file.relative_to(root).as_posix(): file.read_bytes() for file in found}
    return {path: source for path, source in sources.items() if "/." not in path}


def _imports(source: bytes, file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.split(".")[0]


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Imports from memory: a worker has no copy of the files, and here they may have changed."""

    def __init__(self, code: OwnCode) -> None:
        self._code = code
        folders = {folder for file in code.sources for folder in Path(file).parents[:-1]}
        self._sources = {f"{folder}/__init__.py": b"" for folder in folders} | code.sources

    @classmethod
    def install(cls, code: OwnCode) -> None:
        if isinstance(first := sys.meta_path[0], cls) and first._code == code:
            return
        importer = cls(code)
        for name in [name for name in sys.modules if importer._file(name)]:
            del sys.modules[name]
        sys.meta_path[:] = [importer, *(f for f in sys.meta_path if not isinstance(f, cls))]

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return importlib.util.spec_from_loader(fullname, self) if self._file(fullname) else None

    def get_filename(self, fullname: str) -> str:
        return f"{self._code.root}/{self._file(fullname)}"

    def get_data(self, path: str) -> bytes:
        source = self._sources.get(path.removeprefix(f"{self._code.root}/"))
        return Path(path).read_bytes() if source is None else source

    def _file(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next((f for f in (f"{stem}.py", f"{stem}/__init__.py") if f in self._sources), None)

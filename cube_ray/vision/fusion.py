"""torch.compile for the steps between matrix products, which it turns into one pass over memory."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")

OPTIONS: dict[str, Any] = {
    "cpp.enable_floating_point_contract_flag": "fast",  # lets the compiler use multiply-adds
    "compile_threads": 1,  # a pool of compilers would outweigh the worker itself
}

_is_wanted = ContextVar("is_wanted", default=False)
_can_compile = True


@contextmanager
def fusing(worthwhile: bool) -> Iterator[None]:
    """Compile the `fusible` functions that are called inside. Each new shape costs seconds."""
    token = _is_wanted.set(worthwhile)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def fusible(function: Callable[P, T]) -> Callable[P, T]:
    """Outside `fusing`, and without a compiler, `function` runs as it is."""
    compiled = cache(lambda: torch.compile(function, dynamic=False, options=OPTIONS))

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        global _can_compile
        if _can_compile and _is_wanted.get():
            from torch._dynamo.exc import TorchDynamoException

            try:
                return compiled()(*arguments, **options)
            except TorchDynamoException as error:
                _can_compile = False
                logging.warning("SAM runs uncompiled. Are g++ and Python.h installed? %s", error)
        return function(*arguments, **options)

    return run

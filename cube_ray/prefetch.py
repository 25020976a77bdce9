"""Preparing input while the device works."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def prefetched(
    prepare: Callable[[T], U], items: Iterable[T], threads: int, ahead: int
) -> Iterator[U]:
    """`map`, run in threads and at most `ahead` items before its consumer."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(prepare, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (job.result() for job in pending)

"""Ray Data maps a model over the images, a shard at a time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import ray

from cube_ray.errors import InputError, StorageFailed, WorkFailed
from cube_ray.pipeline.hardware import Workers
from cube_ray.pipeline.progress import progress
from cube_ray.store.damage import Damaged

T = TypeVar("T")
ShardWriter = Callable[[Sequence[T]], None]
ATTEMPTS = 3
RESTARTS = 6
SHARDS_A_WORKER = 12


def shard_size(items: int, workers: Workers, largest: int, batch: int = 1) -> int:
    """Whole batches, and enough shards to show progress and to let the workers end together."""
    return min(largest, batch * max(1, items // (batch * workers.count * SHARDS_A_WORKER)))


def map_shards(
    title: str, load: Callable[[], ShardWriter[T]], items: Sequence[T], size: int, workers: Workers
) -> None:
    """Each worker calls `load` once, and the function that it returns once for each shard.

    Workers write their own shards, so there is one stage, and no read or write to starve of CPUs.
    """
    shards = [items[start : start + size] for start in range(0, len(items), size)]
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.execution_no_progress_timeout_s = -1  # a download of weights can take any time
    numbers = ray.data.from_items(list(range(len(shards))), override_num_blocks=len(shards))
    finished = numbers.map_batches(
        _Worker,
        fn_constructor_args=(load, shards, workers),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            max_size=workers.count,
            initial_size=workers.count,
            max_tasks_in_flight_per_actor=1,
        ),
        num_cpus=workers.cpus,
        num_gpus=workers.gpus,
        max_restarts=RESTARTS,  # by default, a worker that always dies is restarted for ever
        max_task_retries=-1,  # a lost node uses up any number of these before Ray misses it
    )
    failures = []
    with progress(title, len(items)) as advance:
        for done, kind, message in _outcomes(title, finished):
            if kind in _STOPS_THE_STAGE:
                raise _STOPS_THE_STAGE[kind](message)
            failures += [message] if kind else []
            advance(int(done))
    if failures:
        raise WorkFailed(f"{title}: {len(failures)} of {len(shards)} shards failed. {failures[0]}")


def _outcomes(title: str, finished: "ray.data.Dataset") -> Iterator[tuple[int, str, str]]:
    try:
        for batch in finished.iter_batches(batch_size=None, prefetch_batches=0):
            yield from zip(batch["done"], batch["kind"], batch["message"], strict=True)
    except ray.exceptions.RayError as error:
        logging.exception("A worker was lost")
        raise WorkFailed(
            f"{title}: a worker kept dying, most likely for lack of memory "
            f"({type(error).__name__}). The log has more."
        ) from None


_STOPS_THE_STAGE = {error.__name__: error for error in (InputError, Damaged, StorageFailed)}


class _Worker(Generic[T]):
    def __init__(
        self, load: Callable[[], ShardWriter[T]], shards: list[Sequence[T]], own: Workers
    ) -> None:
        self._load, self._shards, self._own = load, shards, own

    @cached_property
    def _write(self) -> ShardWriter[T]:
        # Not in __init__, where an error would have Ray restart the actor for ever.
        from cube_ray.devices import claim

        claim(self._own.cpus, self._own.gpus)
        return self._load()

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        outcomes = [self._attempt(self._shards[number]) for number in batch["item"]]
        done, kinds, messages = map(list, zip(*outcomes, strict=True))
        return {"done": done, "kind": kinds, "message": messages}

    def _attempt(self, shard: Sequence[T]) -> tuple[int, str, str]:
        for _ in range(ATTEMPTS):
            try:
                self._write(shard)
            except (InputError, Damaged) as error:
                return 0, type(error).__name__, str(error)
            except Exception as error:
                logging.exception("A shard failed")
                failure = error
            else:
                return len(shard), "", ""
        if isinstance(failure, StorageFailed):  # every other shard would wait as long, and fail too
            return 0, StorageFailed.__name__, str(failure)
        return 0, "failed", f"{type(failure).__name__}: {failure}"

"""Ray Tune runs jobs that train decoders, on actors that it reuses."""

import os
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from cube_ray.errors import InputError, StorageFailed, WorkFailed
from cube_ray.pipeline.curves import CurveLog, Logs
from cube_ray.pipeline.hardware import Workers, free_gpu_memory, trial_workers, working_nodes
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.teams import run_as_team, team_workers
from cube_ray.store.damage import Damaged

if TYPE_CHECKING:
    from cube_ray.pipeline.trial_data import TrialData

RETRIES = 2
SECONDS_BETWEEN_REPORTS = 1  # on a GPU, a report takes longer than an epoch


@dataclass(frozen=True)
class Job:
    name: str
    key: str
    settings: dict[str, str | float]  # what the dashboard lists beside its curves
    signals: list[str]  # the keys of the participants that it trains on
    memory: int
    # Called on a worker with its TrialData and `on_epoch`; in a team, with that too.
    work: Callable[..., None]
    team_size: int = 1


def fan_out(title: str, jobs: Sequence[Job], logs: Logs) -> dict[str, str]:
    """Run `jobs`. Returns why each that failed did, by its key."""
    if not jobs:
        return {}
    nodes = working_nodes()
    gpu_memory = free_gpu_memory() if nodes[0].gpus else 0
    groups: dict[tuple[Workers, int], list[Job]] = {}
    # A reused actor still holds the last job's signals, so those that share them go in a row.
    for job in sorted(jobs, key=lambda job: job.signals):
        if job.team_size > 1:
            workers = team_workers(nodes, job.team_size, bool(gpu_memory))
        else:
            workers = trial_workers(nodes, job.memory, gpu_memory)
        groups.setdefault((workers, job.team_size), []).append(job)
    failures: dict[str, str] = {}
    with progress(title, len(jobs)) as advance:
        for (workers, _), alike in groups.items():
            failures |= _tune(alike, workers, logs, advance)
    return failures


def _tune(
    jobs: Sequence[Job], workers: Workers, logs: Logs, advance: Callable[[int], None]
) -> dict[str, str]:
    # By reference, so that an actor unpacks them once and not for each job.
    arguments = {"jobs": [ray.put(jobs)], "workers": workers, "log_folder": logs.folder}
    # A team asks for its own resources. The trial only waits for it.
    needs: dict[str, float] = (
        {"memory": 1 << 20} if jobs[0].team_size > 1 else {"CPU": workers.cpus, "GPU": workers.gpus}
    )
    results = tune.Tuner(
        tune.with_resources(
            tune.with_parameters(_run_job, **arguments), tune.PlacementGroupFactory([needs])
        ),
        tune_config=tune.TuneConfig(
            search_alg=_EachInTurn(jobs),
            num_samples=len(jobs),
            reuse_actors=True,
            max_concurrent_trials=workers.count,
            # Tune pickles these for every trial, so they must not hold on to `jobs`.
            trial_name_creator=lambda each: each.config["name"],
            trial_dirname_creator=lambda each: str(each.config["number"]),
        ),
        run_config=tune.RunConfig(
            # By default, runs that start in one second share a folder, and trials are renamed.
            name=f"jobs-{uuid.uuid4().hex}",
            storage_path=logs.folder,
            stop=_StopWithoutStorage(),
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            callbacks=[_Watcher(jobs, logs.curves, advance)],
            verbose=0,
        ),
    ).fit()
    failures = {}
    for result in map(results.__getitem__, range(len(results))):
        metrics = result.metrics or {}
        if metrics.get("no_storage"):
            raise StorageFailed(metrics["no_storage"])
        if metrics.get("damage"):
            raise Damaged(metrics["failure"])
        if reason := _reason(result.error) if result.error else metrics.get("failure"):
            failures[jobs[int(os.path.basename(result.path))].key] = reason
    return failures


def _reason(error: BaseException) -> str:
    cause = getattr(error, "cause", error)
    return f"{type(cause).__name__}: {cause}".splitlines()[0]


def _run_job(
    config: dict[str, Any], jobs: list[ray.ObjectRef], workers: Workers, log_folder: str
) -> None:
    job, curve = _unpack(jobs[0])[config["number"]], _Curve()
    try:
        if job.team_size > 1:
            run_as_team(job.work, job.team_size, workers, log_folder, curve.add)
        else:
            from cube_ray.devices import claim  # the driver never imports torch

            claim(workers.cpus, workers.gpus)
            job.work(_trial_data(), curve.add)
    except (WorkFailed, InputError) as error:  # it would recur, so Tune need not retry
        curve.report(failure=str(error), damage=isinstance(error, Damaged))
    except StorageFailed as error:
        curve.report(no_storage=str(error))
    else:
        curve.report()


@lru_cache(maxsize=1)
def _unpack(jobs: ray.ObjectRef) -> Sequence[Job]:
    return ray.get(jobs)


@cache
def _trial_data() -> "TrialData":
    from cube_ray.pipeline.trial_data import TrialData

    return TrialData()


class _Curve:
    """Sends a job's epochs to the driver, several at a time."""

    def __init__(self) -> None:
        self._points: list[tuple[int, dict[str, float]]] = []
        self._reported = time.monotonic()

    def add(self, epoch: int, values: dict[str, float]) -> None:
        self._points.append((epoch, values))
        if time.monotonic() - self._reported > SECONDS_BETWEEN_REPORTS:
            self.report()

    def report(self, **outcome: Any) -> None:
        tune.report({"curve": self._points, **outcome})
        self._points, self._reported = [], time.monotonic()


class _EachInTurn(Searcher):
    """A grid search would copy its whole list for every trial."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__()
        self._left = deque({"number": number, "name": job.name} for number, job in enumerate(jobs))

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return self._left.popleft()

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass


class _StopWithoutStorage(tune.Stopper):
    """Otherwise each of thousands of jobs would train, wait for the store, and fail."""

    _failed = False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        self._failed |= "no_storage" in result
        return False

    def stop_all(self) -> bool:
        return self._failed


class _Watcher(tune.Callback):
    def __init__(
        self, jobs: Sequence[Job], curves: CurveLog, advance: Callable[[int], None]
    ) -> None:
        self._jobs, self._curves, self._advance = jobs, curves, advance

    def on_trial_start(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        job = self._jobs[trial.config["number"]]
        self._curves.describe(job.name, job.settings)

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict, **info: Any
    ) -> None:
        for epoch, values in result["curve"]:
            self._curves.add(self._jobs[trial.config["number"]].name, epoch, values)

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self._advance(1)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks into its log folder

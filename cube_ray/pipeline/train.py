"""The stage that fans the decoders out with Ray Tune."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial

from cube_ray.config import Study
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.hardware import GB, Workers, free_gpu_memory, trial_workers, working_nodes
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.trials import Material, Trial
from cube_ray.store.damage import Damaged

if TYPE_CHECKING:
    from cube_ray.pipeline.trial_runner import TrialRunner

RETRIES = 2
SECONDS_BETWEEN_REPORTS = 1  # on a GPU, a report takes longer than an epoch
PROCESS_MEMORY = 1.5 * GB


def train_decoders(
    study: Study, materials: Mapping[str, Material], trials: Sequence[Trial], log_folder: str
) -> dict[str, str]:
    """Run `trials`. Returns why each that failed did, by the key of its predictions."""
    nodes = working_nodes()
    gpu_memory = free_gpu_memory() if trials and nodes[0].gpus else 0
    groups: dict[Workers, list[Trial]] = {}
    # A reused actor still holds the last trial's signals, so those that share them go in a row.
    for trial in sorted(trials, key=lambda trial: (trial.cell.dataset, trial.trained_on)):
        memory = _memory(materials[trial.cell.dataset], trial)
        groups.setdefault(trial_workers(nodes, memory, gpu_memory), []).append(trial)
    failures: dict[str, str] = {}
    if groups:
        with progress("Training decoders", len(trials)) as advance:
            for workers, alike in groups.items():
                failures |= _tune(study, materials, alike, workers, log_folder, advance)
    return failures


def _tune(
    study: Study,
    materials: Mapping[str, Material],
    trials: Sequence[Trial],
    workers: Workers,
    log_folder: str,
    advance: Callable[[int], None],
) -> dict[str, str]:
    # By reference, so that an actor unpacks it once and not for each trial.
    job = ray.put((study, materials, trials))
    trainable = tune.with_parameters(_run_trial, job=[job], threads=workers.cpus)
    results = tune.Tuner(
        tune.with_resources(trainable, {"cpu": workers.cpus, "gpu": workers.gpus}),
        param_space={"number": tune.grid_search(list(range(len(trials))))},
        tune_config=tune.TuneConfig(
            reuse_actors=True,
            max_concurrent_trials=workers.count,
            trial_name_creator=lambda each: trials[each.config["number"]].decoder.name,
            trial_dirname_creator=lambda each: str(each.config["number"]),
        ),
        run_config=tune.RunConfig(
            storage_path=log_folder,
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            callbacks=[_Counter(advance)],
            verbose=0,
        ),
    ).fit()
    failures = {}
    for result in map(results.__getitem__, range(len(results))):
        metrics = result.metrics or {}
        if metrics.get("damage"):
            raise Damaged(metrics["failure"])
        if reason := _reason(result.error) if result.error else metrics.get("failure"):
            failures[trials[int(os.path.basename(result.path))].predictions.key] = reason
    return failures


def _memory(material: Material, trial: Trial) -> float:
    """Bytes for a trial's signals, and for the first layer's weights, gradient and moments."""
    features = len(material.cohort.channels) * len(material.cohort.times)
    rows = sum(len(material.members[name].train) for name in trial.trained_on)
    return PROCESS_MEMORY + 4 * features * (rows + 6 * 2048)


def _reason(error: BaseException) -> str:
    cause = getattr(error, "cause", error)
    return f"{type(cause).__name__}: {cause}".splitlines()[0]


def _run_trial(config: dict[str, Any], job: list[ray.ObjectRef], threads: int) -> None:
    from cube_ray.devices import claim_threads

    claim_threads(threads)
    runner, trials = _unpack(job[0])
    reported = time.monotonic()

    def on_epoch(epoch: int, loss: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
            tune.report({"epoch": epoch, "loss": loss})
            reported = time.monotonic()

    try:
        runner.run(trials[config["number"]], on_epoch)
    except WorkFailed as error:  # it would recur, so this is no case for Tune's retries
        tune.report({"failure": str(error), "damage": isinstance(error, Damaged)})


@lru_cache(maxsize=1)
def _unpack(job: ray.ObjectRef) -> tuple["TrialRunner", Sequence[Trial]]:
    from cube_ray.pipeline.trial_runner import TrialRunner  # the driver never imports torch

    study, materials, trials = ray.get(job)
    return TrialRunner(study, materials), trials


class _Counter(tune.Callback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance = advance

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        self._advance(1)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks into its log folder

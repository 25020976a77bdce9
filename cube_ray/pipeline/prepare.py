"""The stage that reads each participant's recordings and tries each model.

Whatever can still be wrong with the input shows here, before the expensive stages.
"""

from collections.abc import Callable, Sequence
from functools import partial

import ray
from rich.filesize import decimal

from cube_ray.config import Encoder, Segmentation
from cube_ray.errors import InputError, Problems, WorkFailed
from cube_ray.pipeline.footprint import memory_for
from cube_ray.pipeline.hardware import GB, working_nodes
from cube_ray.pipeline.materials import Member
from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.teams import team_workers
from cube_ray.pipeline.trials import Trial

Job = tuple[Callable[[], None], float]  # with the bytes of memory that it needs
MODEL_MEMORY = 4 * GB
BENEFIT_OF_DOUBT = 3  # the estimate is of float32, and Ray offers 70% of what is free


def prepare_inputs(
    members: Sequence[Member],
    models: Sequence[Encoder | Segmentation],
    trials: Sequence[Trial] = (),
) -> None:
    """Raises one InputError for all that is wrong with the recordings, weights and networks."""
    problems = Problems()
    with problems.gather():
        _refuse_what_cannot_fit(trials)
    for size in {trial.team_size for trial in trials} - {1}:
        with problems.gather():
            team_workers(working_nodes(), size)
    with problems.gather():
        # Windows of the time course can be too short for a network that takes the whole epoch.
        own = {
            (t.recipe.network.model_dump_json(), t.material, t.inputs): t for t in trials if t.code
        }
        jobs: list[Job] = (
            [(partial(_try_networks, list(own.values())), MODEL_MEMORY)] if own else []
        )
        _run("Checking your decoder", jobs)
    with problems.gather():
        jobs = [(partial(store_participant, each), each.participant.memory) for each in members]
        _run("Preparing participants", jobs)
    with problems.gather():
        title = "Checking weights (downloaded on first use)"
        _run(title, [(partial(_load, model), MODEL_MEMORY) for model in models])
    problems.raise_any()


def _refuse_what_cannot_fit(trials: Sequence[Trial]) -> None:
    most = max(node.memory for node in working_nodes())
    largest = max(trials, key=lambda trial: memory_for([trial]), default=None)
    if largest and memory_for([largest]) > BENEFIT_OF_DOUBT * most:
        raise InputError(
            f"{largest.decoder.name} needs about {decimal(memory_for([largest]))} of memory, and "
            f"no node offers more than {decimal(int(most))}. Use fewer channels, a shorter window "
            "or another protocol, or a larger machine."
        )


def _load(model: Encoder | Segmentation) -> None:
    if isinstance(model, Encoder):
        from cube_ray.vision.clip_weights import load_clip

        load_clip(model)
    else:
        from cube_ray.vision.sam.weights import load_sam

        load_sam(model)


def _try_networks(trials: Sequence[Trial]) -> None:
    from cube_ray.decoding.contract import check_network
    from cube_ray.decoding.networks import SignalShape

    for trial in trials:
        assert trial.code
        cohort, (start, stop) = trial.material.cohort, trial.cell.samples
        check_network(
            SignalShape(len(cohort.channels), stop - start, cohort.sfreq), trial.recipe, trial.code
        )


def _attempt(job: Callable[[], None]) -> tuple[str, ...]:
    try:
        job()
    except InputError as error:
        return error.problems
    return ()


def _run(title: str, jobs: Sequence[Job]) -> None:
    if not jobs:
        return
    # Asking for more than any node has would wait for ever.
    most = max(node["Resources"].get("memory", 0) for node in ray.nodes() if node["Alive"])
    task = ray.remote(max_retries=2, retry_exceptions=True)(_attempt)
    running = [task.options(memory=int(min(memory, most))).remote(job) for job, memory in jobs]
    problems, failures = Problems(), []
    with progress(title, len(jobs)) as advance:
        while running:
            (finished,), running = ray.wait(running)
            try:
                problems.add(*ray.get(finished))
            except ray.exceptions.RayError as error:
                failures.append(str(getattr(error, "cause", error)))
            advance(1)
    problems.raise_any()
    if failures:
        raise WorkFailed(f"{title}: {len(failures)} of {len(jobs)} failed. {failures[0]}")

"""The stage that reads each participant's recordings and tries each model's weights.

Whatever can still be wrong with the input shows here, before the expensive stages.
"""

from collections.abc import Callable, Sequence
from functools import partial

import ray

from cube_ray.config import Encoder, Segmentation
from cube_ray.errors import InputError, Problems, WorkFailed
from cube_ray.pipeline.hardware import GB
from cube_ray.pipeline.participants import store_participant
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.trials import Member

Job = tuple[Callable[[], None], float]  # with the bytes of memory that it needs
MODEL_MEMORY = 4 * GB


def prepare_inputs(members: Sequence[Member], models: Sequence[Encoder | Segmentation]) -> None:
    """Raises one InputError for all that is wrong with the recordings and the weights."""
    problems = Problems()
    with problems.gather():
        jobs = [(partial(store_participant, each), each.participant.memory) for each in members]
        _run("Preparing participants", jobs)
    with problems.gather():
        title = "Checking weights (downloaded on first use)"
        _run(title, [(partial(_load, model), MODEL_MEMORY) for model in models])
    problems.raise_any()


def _load(model: Encoder | Segmentation) -> None:
    if isinstance(model, Encoder):
        from cube_ray.vision.clip_weights import load_clip

        load_clip(model)
    else:
        from cube_ray.vision.sam.weights import load_sam

        load_sam(model)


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

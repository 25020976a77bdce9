"""The stage that reads each participant's recordings and tries each model's weights.

Whatever can still be wrong with the input shows here, before the expensive stages.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import ray

from cube_ray.config import Encoder, Segmentation
from cube_ray.data.prepare import prepare
from cube_ray.errors import InputError, Problems, WorkFailed
from cube_ray.pipeline.hardware import GB
from cube_ray.pipeline.progress import progress
from cube_ray.pipeline.trials import Member

Job = tuple[Callable[[], None], float]  # with the bytes of memory that it needs
MODEL_MEMORY = 4 * GB


def prepare_participants(members: Sequence[Member]) -> None:
    _run("Preparing participants", [(partial(_store, m), m.participant.memory) for m in members])


def check_weights(models: Sequence[Encoder | Segmentation]) -> None:
    title = "Checking weights (downloaded on first use)"
    _run(title, [(partial(_load, model), MODEL_MEMORY) for model in models])


def _store(member: Member) -> None:
    signals = prepare(member.participant)
    arrays = {"train": _compact(signals.train), "test": _compact(signals.test)}
    if signals.spatial is not None:
        arrays["spatial"] = signals.spatial
    member.signals.write(
        arrays,
        input_channels=signals.input_channels,
        train_images=member.participant.train,
        test_images=member.participant.test,
    )


def _compact(signals: np.ndarray) -> np.ndarray:
    """Half the size where nothing is lost, as with single trials that came as float16."""
    with np.errstate(over="ignore"):
        lossless = all((row.astype(np.float16) == row).all() for row in signals)
    return signals.astype(np.float16) if lossless else signals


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

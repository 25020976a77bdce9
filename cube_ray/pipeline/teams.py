"""Ray Train divides one decoder's training between several workers."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from cube_ray.errors import InputError, StorageFailed, WorkFailed
from cube_ray.pipeline.curves import OnEpoch
from cube_ray.pipeline.hardware import LONGEST_WAIT, THREADS_A_TRIAL, WHY_NO_GPU, Node, Workers

STARTS = LONGEST_WAIT // 60  # each waits a minute for its workers; by default there is no limit


def team_workers(nodes: list[Node], size: int, gpus_work: bool = True) -> Workers:
    """What each member of a team gets. `count` is how many teams run at once."""
    on_gpus = bool(nodes[0].gpus) and gpus_work
    places = sum(node.gpus if on_gpus else node.cpus for node in nodes)
    if places < size:
        raise InputError(
            f"`training.workers` is {size}, but there are only {places} "
            f"{'GPUs' if on_gpus else 'cores'}. Lower it."
        )
    if on_gpus:
        return Workers(places // size, min(1, *(node.cpus // node.gpus for node in nodes)), 1)
    fitting = {cpus: sum(n.cpus // cpus for n in nodes) for cpus in range(1, THREADS_A_TRIAL + 1)}
    cpus = max(cpus for cpus, members in fitting.items() if members >= size)
    return Workers(fitting[cpus] // size, cpus, 0)


def run_as_team(
    work: Callable[..., None], size: int, each: Workers, log_folder: str, on_epoch: OnEpoch
) -> None:
    """Called in a Tune trial, whose retries start a new team from the last checkpoint."""
    from ray import train
    from ray.train.torch import TorchTrainer
    from ray.util.queue import Queue

    epochs = Queue(actor_options={"num_cpus": 0})
    trainer = TorchTrainer(
        _as_member,
        train_loop_config={"work": work, "each": each, "epochs": epochs},
        scaling_config=train.ScalingConfig(
            num_workers=size,
            use_gpu=bool(each.gpus),
            resources_per_worker={"CPU": each.cpus, "GPU": each.gpus},
        ),
        run_config=train.RunConfig(
            name=f"team-{uuid.uuid4().hex}",
            storage_path=log_folder,
            failure_config=train.FailureConfig(controller_failure_limit=STARTS),  # type: ignore[call-arg]
        ),
    )
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(trainer.fit)
        while True:  # Tune hears only from this thread
            is_over = bool(wait([fitting], timeout=1).done)
            for epoch in epochs.get_nowait_batch(epochs.size()):
                on_epoch(*epoch)
            if is_over:
                break
    epochs.shutdown()
    if error := fitting.exception():
        if isinstance(error, train.ControllerError):
            raise WorkFailed(f"{size} workers could not start together. {WHY_NO_GPU} ({error})")
        causes = list(getattr(error, "worker_failures", {}).values())
        raise next(
            (c for c in causes if isinstance(c, WorkFailed | InputError | StorageFailed)), error
        )


def _as_member(config: dict[str, Any]) -> None:
    from cube_ray.decoding.team import Team
    from cube_ray.devices import claim
    from cube_ray.pipeline.trial_data import TrialData

    claim(config["each"].cpus, config["each"].gpus)
    team = Team.of_process_group()

    def on_epoch(*epoch: Any) -> None:
        if team.leads:
            config["epochs"].put(epoch)

    config["work"](TrialData(), on_epoch, team)

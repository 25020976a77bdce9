"""The cluster's nodes during a session: checked as they join, and missed when they go."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.core.generated import common_pb2
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cube_ray.errors import InputError
from cube_ray.pipeline import capacity, hardware
from cube_ray.pipeline.node_checks import NodeChecks, node_name
from cube_ray.pipeline.progress import say
from cube_ray.store.node_cache import drop_vectors

SECONDS_BETWEEN_LOOKS, SECONDS_TO_TIDY = 3, 10
RELEASED = common_pb2.NodeDeathInfo.AUTOSCALER_DRAIN_IDLE  # type: ignore[attr-defined]


def use_this_machine() -> None:
    hardware.expect_gpus(0 if capacity.stated_gpus() == 0 else _live_gpus())
    say(f"Working on {hardware.describe_hardware()}")
    if hardware.working_nodes()[0].gpus and not hardware.free_gpu_memory():
        say("Warning: PyTorch cannot use the GPUs, so work runs slowly on CPUs. Check the driver.")


@contextmanager
def use_the_cluster(reads: Sequence[str], writes: Sequence[str]) -> Iterator[None]:
    """Raises InputError for unfit nodes. One GPU node is started, to stand for those to come."""
    stated = capacity.stated_gpus()
    gpus = max(stated or capacity.launchable_gpus(), _live_gpus()) if stated != 0 else 0
    checks = NodeChecks(reads, writes, gpus=bool(gpus))
    _refuse_unfit(checks)  # first, while it costs nothing
    hardware.expect_gpus(gpus)
    _refuse_unfit(checks)
    if not hardware.working_nodes():
        raise InputError(
            "No node of the cluster has CPUs or GPUs. Start a worker or, if GPU nodes start on "
            f"demand, set {capacity.VARIABLE} to the most GPUs that the cluster can have."
        )
    say(f"Working on {hardware.describe_hardware()}")
    if not gpus and stated is None:
        say(f"If this cluster starts GPU nodes on demand, set {capacity.VARIABLE} to their GPUs.")
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(checks, bool(gpus), ended), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join(timeout=30)


def tidy_nodes() -> None:
    """Remove each node's copy of the vectors, which can be tens of gigabytes."""
    drop_vectors()
    with suppress(ray.exceptions.RayError):  # a node that has gone took its files with it
        drop = ray.remote(num_cpus=0, max_retries=0)(drop_vectors)
        here = ray.get_runtime_context().get_node_id()
        others = (n["NodeID"] for n in ray.nodes() if n["Alive"] and n["NodeID"] != here)
        places = (NodeAffinitySchedulingStrategy(node, soft=False) for node in others)
        dropping = [drop.options(scheduling_strategy=place).remote() for place in places]
        ray.get(dropping, timeout=SECONDS_TO_TIDY)


def _live_gpus() -> int:
    return sum(node.gpus for node in hardware.live_nodes())


def _refuse_unfit(checks: NodeChecks) -> None:
    findings = checks.of_new_nodes()
    if findings.problems:
        raise InputError(*findings.problems)
    for warning in findings.warnings:
        say(f"Warning: {warning}")


def _watch(checks: NodeChecks, needs_gpus: bool, ended: threading.Event) -> None:
    gone = {node["NodeID"] for node in ray.nodes() if not node["Alive"]}
    while not ended.wait(SECONDS_BETWEEN_LOOKS):
        try:
            dead = [n for n in ray.nodes() if not n["Alive"] and n["NodeID"] not in gone]
            gone.update(node["NodeID"] for node in dead)
            _announce_losses(dead, needs_gpus)
            findings = checks.of_new_nodes()
            for finding in findings.problems + findings.warnings:
                say(f"Warning: {finding}")
        except Exception:  # the stages meet the same trouble, and report it
            logging.exception("Cannot check the nodes")


def _announce_losses(dead: Sequence[dict[str, Any]], needs_gpus: bool) -> None:
    lost = [node for node in dead if node["DeathReason"] != RELEASED]
    for node in lost:
        say(f"Lost the node {node_name(node)}. What it had not finished will be done again.")
    if lost and needs_gpus and not _live_gpus():
        say("No GPU node is up, so work waits for one. `ray status` shows if one is starting.")

"""How a stage's workers divide the cluster between them."""

import time
from dataclasses import dataclass

import ray

from cube_ray.errors import WorkFailed
from cube_ray.pipeline.progress import say

GB = 1 << 30
THREADS_A_TRIAL = 4
TRIALS_A_GPU = 4  # enough to keep it busy while the others read and write
SECONDS_UNTIL_NOTICE, SECONDS_BETWEEN_NOTICES, LONGEST_WAIT = 30, 300, 3600
WHY_NO_GPU = (
    "`ray status` says why none is free or can start. CUBE_RAY_GPUS=0 runs on CPUs instead."
)


@dataclass(frozen=True)
class Workers:
    count: int
    cpus: int  # for each worker, which runs as many threads
    gpus: float


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float


@dataclass
class _Gpus:
    """What a session learns as it starts. It holds while GPU nodes come and go."""

    most: int = 0
    node: Node | None = None  # stands for those that are not up
    free_memory: int = 0


_gpus = _Gpus()


def expect_gpus(most: int) -> None:
    """Plan this session's work for `most` GPUs, and wait until the first of them answers."""
    global _gpus
    _gpus = _Gpus(most)
    if most:
        _gpus.free_memory, _gpus.node = _first_gpu()


def live_nodes() -> list[Node]:
    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def working_nodes() -> list[Node]:
    """The GPU nodes that are up or can be started; in a session without GPUs, those with CPUs.

    Workers that are planned for a node that is not up are what makes Ray start it, and Ray stops
    it again when they are gone.
    """
    if _gpus.node is None:
        return [Node(node.cpus, 0, node.memory) for node in live_nodes() if node.cpus]
    nodes = [node for node in live_nodes() if node.gpus]
    absent = max(0, _gpus.most - sum(node.gpus for node in nodes))
    return nodes + [_gpus.node] * (absent // _gpus.node.gpus) or [_gpus.node]


def free_gpu_memory() -> int:
    """The bytes that one GPU had free when the session began."""
    return _gpus.free_memory


def image_workers(nodes: list[Node], images: int, memory: float) -> Workers:
    """One for each GPU. Without any, one for each core, as far as `memory` and `images` allow."""
    if gpus := sum(node.gpus for node in nodes):
        return Workers(min(gpus, images), min(node.cpus // node.gpus for node in nodes), 1)
    fitting = [max(1, min(node.cpus, int(node.memory // memory))) for node in nodes]
    each = -(-images // len(nodes))
    cpus = min(node.cpus // min(fit, each) for node, fit in zip(nodes, fitting, strict=True))
    count = sum(min(fit, node.cpus // cpus) for node, fit in zip(nodes, fitting, strict=True))
    return Workers(min(count, images), cpus, 0)


def trial_workers(nodes: list[Node], memory: float, gpu_memory: float) -> Workers:
    """Trials that need `memory` each: several to a GPU, or a few cores to a trial."""
    if not nodes[0].gpus:
        # The number of threads decides how sums round, so it follows from the machine alone.
        cpus = min(THREADS_A_TRIAL, *(node.cpus for node in nodes))
        fitting = [max(1, min(n.cpus // cpus, int(n.memory // memory))) for n in nodes]
        return Workers(sum(fitting), cpus, 0)
    host = min(min(node.cpus, node.memory // memory) // node.gpus for node in nodes)
    sharing = max(1, int(min(TRIALS_A_GPU, host, 0.8 * gpu_memory // memory)))
    cpus = min(1, *(node.cpus // node.gpus for node in nodes))
    # Ray keeps four decimals, and three thirds rounded up would not fit.
    return Workers(sharing * sum(node.gpus for node in nodes), cpus, 10_000 // sharing / 10_000)


def describe_hardware() -> str:
    nodes = working_nodes()
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    up = sum(node.gpus for node in live_nodes())
    later = f" ({up} up; the others start when there is work for them)" if up < gpus else ""
    return f"{cpus} cores and {gpus or 'no'} GPU{'' if gpus == 1 else 's'}{later}"


def _node(resources: dict[str, float]) -> Node:
    has = {"CPU": 0, "GPU": 0, "memory": 0} | resources
    return Node(int(has["CPU"]), int(has["GPU"]), has["memory"])


def _first_gpu() -> tuple[int, Node]:
    def ask() -> tuple[int, dict[str, float]]:  # sent whole: the node is not checked yet
        here = ray.get_runtime_context().get_node_id()
        (resources,) = (node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
        try:
            import torch

            return torch.cuda.mem_get_info()[0], resources
        except Exception:  # the check of the node says what is wrong
            return 0, resources

    # A sliver of a GPU is enough to start a node, and fits beside other people's work.
    answer = ray.remote(num_gpus=0.01, num_cpus=0)(ask).remote()
    deadline, patience = time.monotonic() + LONGEST_WAIT, SECONDS_UNTIL_NOTICE
    if not any(node.gpus for node in live_nodes()):
        say("Waiting for a GPU node to start, which takes some minutes in a cloud.")
        patience = SECONDS_BETWEEN_NOTICES
    while not ray.wait([answer], timeout=patience)[0]:
        if time.monotonic() > deadline:
            ray.cancel(answer)
            raise WorkFailed(f"No GPU came in {LONGEST_WAIT // 60} minutes. {WHY_NO_GPU}")
        say(f"Waiting for a GPU. {WHY_NO_GPU}")
        patience = SECONDS_BETWEEN_NOTICES
    free_memory, resources = ray.get(answer)
    return free_memory, _node(resources)

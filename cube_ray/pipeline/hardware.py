"""How a stage's workers divide the cluster between them."""

from dataclasses import dataclass

import ray

from cube_ray.pipeline.progress import say

GB = 1 << 30
THREADS_A_TRIAL = 4
TRIALS_A_GPU = 4  # enough to keep it busy while the others read and write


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


def working_nodes() -> list[Node]:
    """The nodes with GPUs or, if there are none, all that have CPUs."""
    nodes = [
        Node(int(has.get("CPU", 0)), int(has.get("GPU", 0)), has.get("memory", 0))
        for has in (node["Resources"] for node in ray.nodes() if node["Alive"])
    ]
    return [node for node in nodes if node.gpus] or [node for node in nodes if node.cpus]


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


def announce_hardware() -> None:
    nodes = working_nodes()
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    say(f"Working on {cpus} cores and {gpus or 'no'} GPU{'' if gpus == 1 else 's'}")
    if gpus and not free_gpu_memory():
        say("Warning: PyTorch cannot use the GPUs, so work runs slowly on CPUs. Check the driver.")


def free_gpu_memory() -> int:
    def ask() -> int:
        import torch

        return torch.cuda.mem_get_info()[0] if torch.cuda.is_available() else 0

    return ray.get(ray.remote(num_gpus=1, num_cpus=0)(ask).remote())

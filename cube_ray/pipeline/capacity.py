"""How many GPUs the cluster can have, counting those that are not up."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ruamel.yaml import YAML

from cube_ray.errors import InputError

VARIABLE = "CUBE_RAY_GPUS"
ON_THE_HEAD = {"node:__internal_head__": 0.001}


def stated_gpus() -> int | None:
    """The user's own word for it, which is the only source on KubeRay and Slurm."""
    if not (text := os.environ.get(VARIABLE)):
        return None
    if not text.isdecimal():
        raise InputError(f"{VARIABLE} must be a number of GPUs, or 0 to use none, not `{text}`.")
    return int(text)


def launchable_gpus() -> int:
    """Ray tells a driver nothing of nodes that it could start, so read what `ray up` left."""

    def read() -> bytes:  # sent whole, so it runs even on a head that lacks cube-ray
        file = Path.home() / "ray_bootstrap_config.yaml"
        return file.read_bytes() if file.exists() else b""

    content = ray.get(ray.remote(num_cpus=0, resources=ON_THE_HEAD)(read).remote())
    return most_gpus(YAML(typ="safe").load(content) or {})


def most_gpus(cluster: Mapping[str, Any]) -> int:
    """The most GPUs that the workers of a cluster file can have at once."""
    limit = cluster.get("max_workers", 0)
    workers = [
        kind.get("resources", {}).get("GPU", 0)
        for kind in cluster.get("available_node_types", {}).values()
        for _ in range(kind.get("max_workers", limit))
    ]
    return int(sum(sorted(workers, reverse=True)[:limit]))

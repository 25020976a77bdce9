"""Whether a node is fit for a run: the driver's code, its files, and a GPU that works."""

import posixpath
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cube_ray import files
from cube_ray.errors import StorageFailed
from cube_ray.pipeline import fingerprints

NVIDIA = "0x10de"  # its number as a PCI vendor
SAME_CODE = (
    "Install the same cube-ray on every node, or send yours with `ray job submit --working-dir .`."
)
SHARE_A_FOLDER = "Use an s3:// location, or a folder that every node mounts at that path."
REACH_A_BUCKET = (
    "Give every node access, by a role or its own ~/.aws. Of the driver's AWS settings, workers "
    "get the endpoint and region, but never credentials."
)


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class NodeChecks:
    """Checks each node once."""

    def __init__(self, reads: Sequence[str], writes: Sequence[str], *, gpus: bool) -> None:
        self._stores = writes
        self._inputs = {location: fingerprints.of_files(location, writes) for location in reads}
        self._code, self._gpus = fingerprints.of_code(), gpus
        self._checked: set[str] = set()

    def of_new_nodes(self) -> Findings:
        nodes = [
            node
            for node in ray.nodes()
            if node["Alive"]
            and node["NodeID"] not in self._checked
            and node["Resources"].keys() & {"CPU", "GPU"}
        ]
        findings = Findings()
        if not nodes:
            return findings
        # Only a new file tells this folder from a namesake.
        notes = [f"{store}/.{uuid.uuid4().hex}{files.PARTIAL}" for store in self._stores]
        try:
            for note in notes:
                files.write_bytes(note, b"")
            for node, answer in [(node, self._ask(node, notes)) for node in nodes]:
                found, name = _outcome(answer), f"The node {node_name(node)}"
                findings.problems += [f"{name} {problem}" for problem in found.problems]
                findings.warnings += [f"{name} {warning}" for warning in found.warnings]
                self._checked.add(node["NodeID"])
        finally:
            for note in notes:
                files.remove(note)
        return findings

    def _ask(self, node: dict[str, Any], notes: Sequence[str]) -> ray.ObjectRef:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        task = ray.remote(num_cpus=0)(_inspect).options(scheduling_strategy=there)
        has_gpu = self._gpus and "GPU" in node["Resources"]
        return task.remote(self._code, notes, self._inputs, has_gpu)


def node_name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerAddress']} (id {node['NodeID'][:8]})"


def _outcome(answer: ray.ObjectRef) -> Findings:
    try:
        return ray.get(answer)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, StorageFailed):
            raise error.cause from None
        reason = str(error.cause).strip().splitlines()[-1]
        return Findings([f"cannot run cube-ray ({reason}). {SAME_CODE}"])
    except ray.exceptions.RayError:  # the node is gone, so it will be given no work
        return Findings()


def _inspect(
    code: str, notes: Sequence[str], inputs: dict[str, str | None], has_gpu: bool
) -> Findings:
    if fingerprints.of_code() != code:
        return Findings([f"has other code than the driver. {SAME_CODE}"])
    stores = [posixpath.dirname(note) for note in notes]
    problems = [_store_problem(note) for note in notes]
    problems += [_input_problem(location, inputs[location], stores) for location in inputs]
    findings = Findings([problem for problem in problems if problem])
    if has_gpu and not _torch_sees_a_gpu():
        if _has_a_card():
            findings.problems.append(
                "has a GPU that PyTorch cannot use. Install a driver for CUDA 13 (580 or later), "
                "or set CUBE_RAY_GPUS=0 to run on CPUs."
            )
        else:
            findings.warnings.append("offers a GPU but has no card, so its work runs on CPUs.")
    return findings


def _store_problem(note: str) -> str | None:
    store = posixpath.dirname(note)
    try:
        files.read_bytes(note)
        files.write_bytes(note, b"")
    except FileNotFoundError:
        return f"does not see the driver's folder {store}. {_remedy(store)}"
    except OSError as error:
        return f"cannot write to {store}: {error.strerror or error}. {_remedy(store)}"
    return None


def _input_problem(location: str, expected: str | None, stores: Sequence[str]) -> str | None:
    try:
        found = fingerprints.of_files(location, stores)
    except OSError as error:
        return f"cannot read {location}: {error.strerror or error}. {_remedy(location)}"
    if found == expected:
        return None
    trouble = "has other files than the driver at" if found else "cannot see"
    return f"{trouble} {location}. {_remedy(location)}"


def _remedy(location: str) -> str:
    return REACH_A_BUCKET if files.is_remote(location) else SHARE_A_FOLDER


def _torch_sees_a_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _has_a_card() -> bool:
    """Asks the bus, since a missing driver is one of the faults to be found."""
    with suppress(OSError):
        vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
        return any(vendor.read_text().strip() == NVIDIA for vendor in vendors)
    return False

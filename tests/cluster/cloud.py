"""A cloud for Ray's real autoscaler, whose instances are processes on this machine."""

import itertools
import os
from pathlib import Path

from ray.autoscaler import tags
from ray.autoscaler.node_provider import NodeProvider

from tests.cluster.machines import GPU_NODE, start_worker, wait_for

SOLD_OUT = "sold out"


def cluster_file(most_workers, idle_seconds):
    gpu = {"resources": GPU_NODE, "node_config": {}, "max_workers": most_workers}
    return {
        "cluster_name": "test",
        "max_workers": most_workers,
        "upscaling_speed": most_workers,
        "idle_timeout_minutes": idle_seconds / 60,
        "provider": {
            "type": "external",
            "module": "tests.cluster.cloud.Cloud",
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "head",
        "available_node_types": {
            "head": {"resources": {}, "node_config": {}, "max_workers": 0},
            "gpu": gpu,
        },
        "auth": {},
        "file_mounts": {},
        **{name: [] for name in ("cluster_synced_files", "setup_commands")},
        **{f"{kind}_setup_commands": [] for kind in ("head", "worker")},
    }


class Cloud(NodeProvider):
    """A file `NAME/pid` exists for as long as an instance does. The file SOLD_OUT delays starts."""

    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self._numbers = itertools.count()
        self._machines = {}
        head = {tags.TAG_RAY_NODE_KIND: "head", tags.TAG_RAY_USER_NODE_TYPE: "head"}
        self._tags = {"head": head | {tags.TAG_RAY_NODE_STATUS: tags.STATUS_UP_TO_DATE}}

    def non_terminated_nodes(self, tag_filters):
        return [name for name, has in [*self._tags.items()] if tag_filters.items() <= has.items()]

    def is_running(self, node_id):
        return node_id in self._tags

    def node_tags(self, node_id):
        return self._tags[node_id]

    def internal_ip(self, node_id):
        return "127.0.0.1"

    def create_node(self, node_config, node_tags, count):
        root = Path(os.environ["RAY_TMPDIR"])
        wait_for(lambda: not (root / SOLD_OUT).exists(), "new capacity")
        for _ in range(count):
            name = f"gpu{next(self._numbers)}"
            folder = root / name
            identity = {"RAY_CLOUD_INSTANCE_ID": name, "RAY_NODE_TYPE_NAME": "gpu"}
            self._machines[name] = start_worker(folder, GPU_NODE, os.environ | identity)
            (folder / "pid").write_text(str(self._machines[name].process.pid))
            self._tags[name] = node_tags

    def terminate_node(self, node_id):
        if machine := self._machines.pop(node_id, None):
            machine.kill()
            (machine.folder / "pid").unlink()
            del self._tags[node_id]

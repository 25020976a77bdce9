"""A Ray cluster on loopback, whose nodes have working, home and temporary folders of their own.

Only processes that were started here are ever ended, so it is safe beside another Ray.
"""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.cluster.s3 import CREDENTIALS

PROJECT = Path(__file__).parents[2]
RAY = str(Path(sys.executable).with_name("ray"))
GPU_NODE = {"CPU": 1, "GPU": 1, "memory": 6 << 30}
OBJECT_STORE = 100 << 20
# Below those that the system hands out, which could be taken again before Ray binds them.
PORTS = iter(range(20_000 + secrets.randbelow(10_000), 32_768))
SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds every server to loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_health_check_period_ms": "500",  # a dead node is missed in seconds
    "RAY_enable_worker_prestart": "0",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}
# `ray start --address` refuses to start a second node that is bound to loopback.
WORKER = f"""
import json, os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
has = json.loads(sys.argv[1])
Node(RayParams(
    gcs_address=os.environ["HEAD_ADDRESS"], num_cpus=has["CPU"], num_gpus=has.get("GPU", 0),
    memory=has["memory"], object_store_memory={OBJECT_STORE}, min_worker_port=0, max_worker_port=0,
    dashboard_agent_listen_port=0, include_log_monitor=False, temp_dir=os.environ["TMPDIR"],
), head=False, shutdown_at_exit=False, spawn_reaper=False)
print("up", flush=True)
signal.pause()
"""


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} did not happen in {seconds} s"
        time.sleep(0.2)
    return found


def output_so_far(driver):
    """A later `communicate` still returns all of it."""
    try:
        return driver.communicate(timeout=0.1)[0]
    except subprocess.TimeoutExpired as running:
        return (running.output or b"").decode(errors="replace")


def free_port():
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


class Machine:
    def __init__(self, folder, command, environment):
        self.folder = Path(folder)
        for name in ("home", "tmp", "work"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        own = {"HOME": str(self.folder / "home"), "TMPDIR": str(self.folder / "tmp")}
        with (self.folder / "output").open("w") as output:
            self.process = psutil.Popen(
                command,
                cwd=self.folder / "work",
                env=environment | own,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self):
        return (self.folder / "output").read_text()

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def client_at(self, port, server_port):
        """Its process that has this connection, if any has. A port can have several."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                made = (each for each in process.net_connections() if each.raddr)
                if (port, server_port) in ((each.laddr.port, each.raddr.port) for each in made):
                    return process
        return None

    def is_busy(self):
        with suppress(psutil.NoSuchProcess):
            titles = ["".join(process.cmdline()) for process in self.processes()]
            return any(re.match(r"ray::(?!IDLE|\w+Agent)", title) for title in titles)
        return True

    def kill(self):
        """As a power cut would."""
        kill(self.processes())
        self.process.wait()


def kill(processes):
    for each in (signal.SIGSTOP, signal.SIGKILL):  # stopped first, so that none reports another
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(each)


def start_worker(folder, resources, environment):
    command = [sys.executable, "-c", WORKER, json.dumps(resources)]
    if _can_mount():  # then the head's files are out of sight, even by their full path
        hide = 'mount -t tmpfs none "$RAY_TMPDIR/head" && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", hide, "sh", *command]
    return Machine(folder, command, environment)


def _can_mount():
    return shutil.which("unshare") and subprocess.run(["unshare", "-m", "true"]).returncode == 0


class Cluster:
    """The head has no CPUs for work unless given. `cluster_file` is what `ray up` would leave."""

    def __init__(self, variables=None, cluster_file=None, head_cpus=0, dashboard=True):
        from huggingface_hub.constants import HF_HOME

        self.folder = Path(tempfile.mkdtemp(prefix="c"))  # socket paths must be short
        self.address = f"127.0.0.1:{free_port()}"
        self.dashboard = f"http://127.0.0.1:{free_port()}"
        self.token = secrets.token_hex(32)
        self.workers = []
        inherited = ("RAY_", "AWS_", "CUBE_RAY_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        self.environment |= SETTINGS | CREDENTIALS | (variables or {})
        self.environment |= {
            "RAY_AUTH_TOKEN": self.token,
            "RAY_TMPDIR": str(self.folder),
            "HEAD_ADDRESS": self.address,
            "HF_HOME": HF_HOME,
            "PYTHONPATH": str(PROJECT),
        }

        home = self.folder / "head/home"
        home.mkdir(parents=True)
        # Any such file keeps Ray from asking cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text(json.dumps(cluster_file or {}))
        command = [RAY, "start", "--head", "--block", f"--num-cpus={head_cpus}", "--num-gpus=0"]
        command += [f"--port={self.address.split(':')[1]}", f"--object-store-memory={OBJECT_STORE}"]
        command += [f"--include-dashboard={dashboard}", "--min-worker-port=0"]
        command += [f"--dashboard-port={self.dashboard.split(':')[2]}", "--max-worker-port=0"]
        command += [f"--dashboard-agent-listen-port={free_port()}"]
        command += [f"--ray-client-server-port={free_port()}"]
        launched = {}
        if cluster_file:
            command.append(f"--autoscaling-config={home}/ray_bootstrap_config.yaml")
            launched = {"RAY_CLOUD_INSTANCE_ID": "head", "RAY_NODE_TYPE_NAME": "head"}
            self.environment["RAY_enable_autoscaler_v2"] = "1"
        self.head = Machine(self.folder / "head", command, self.environment | launched)
        for name in ("jobs", "configs"):  # as cluster.yaml mounts them
            (self.folder / "head/work" / name).symlink_to(PROJECT / name)

    def __enter__(self):
        try:
            wait_for(lambda: "Ray runtime started" in self.head.output(), "the head's start")
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self

    def __exit__(self, failure, *_):
        for machine in (*self.workers, self.head):
            machine.kill()
        if failure:
            print(f"The cluster's logs are kept in {self.folder}")
        else:
            shutil.rmtree(self.folder, ignore_errors=True)

    def add_worker(self, resources=GPU_NODE, **variables):
        folder = tempfile.mkdtemp(prefix="w", dir=self.folder)
        worker = start_worker(folder, resources, self.environment | variables)
        self.workers.append(worker)
        wait_for(lambda: "up\n" in worker.output(), "a worker's start")
        return worker

    def drive(self, *arguments, **variables):
        """Start Python on the head, as a driver that joins the cluster."""
        own = {"HOME": str(self.head.folder / "home"), "TMPDIR": str(self.head.folder / "tmp")}
        return subprocess.Popen(
            [sys.executable, "-u", *map(str, arguments)],
            cwd=self.head.folder / "work",
            env=self.environment | own | {"RAY_ADDRESS": self.address} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def submit(self, *arguments, folder=PROJECT):
        """`ray job submit`, from a machine that has the token and nothing else."""
        environment = {k: v for k, v in self.environment.items() if not k.startswith("AWS_")}
        return subprocess.run(
            [RAY, "job", "submit", *map(str, arguments)],
            cwd=folder,
            env=environment | {"RAY_API_SERVER_ADDRESS": self.dashboard},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    def logs(self):
        """All that Ray and cube-ray have logged, on any node."""
        found = [*self.folder.glob("ray/session_latest/logs/**/*"), *self.folder.glob("*/tmp/**/*")]
        return b"".join(file.read_bytes() for file in found if file.is_file())

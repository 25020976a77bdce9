"""Joining a Ray cluster, or starting one that stays on this machine.

Ray reads most of these variables when it is imported, so nothing imports it before `ray_session`.
"""

import json
import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from cube_ray.errors import InputError, WorkFailed
from cube_ray.pipeline.progress import console, say

EVERYWHERE = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` builds a second environment for workers
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the store is the state: Tune has nothing to save
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # nor a reason to rewrite every trial's record
}
LOCAL_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this binds every server to loopback
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# Never credentials: Ray keeps a job's variables in the cluster, after the job too.
FOR_WORKERS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_MAX_ATTEMPTS",
    "AWS_REQUEST_CHECKSUM_CALCULATION",
    "AWS_RESPONSE_CHECKSUM_VALIDATION",
)


@contextmanager
def ray_session(
    log_folder: str, reads: Sequence[str] = (), writes: Sequence[str] = ()
) -> Iterator[None]:
    """Connect to Ray, with all its output going to a file. A caller's own connection is kept.

    Raises InputError if a node does not share the locations that workers read and write.
    """
    log = Path(log_folder, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log")
    os.environ.update(EVERYWHERE)
    with ExitStack() as stack:
        local = False
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            say(f"Using the connected Ray cluster. Log: {log}")
            stack.enter_context(_output_to(log))
        else:
            address = running_cluster()
            local = address is None
            say(f"{f'Joining Ray at {address}' if address else 'Starting Ray'}. Log: {log}")
            stack.enter_context(_output_to(log))
            stack.enter_context(_joined(address) if address else _local_cluster())
        from cube_ray.pipeline import fleet

        if local:
            fleet.use_this_machine()
        else:
            stack.enter_context(fleet.use_the_cluster(reads, writes))
        yield


def temporary_log_folder() -> str:
    return tempfile.mkdtemp(prefix="cube-ray-logs-")


def running_cluster() -> str | None:
    """The address in RAY_ADDRESS, or that of a cluster that `ray start` left running here."""
    if address := os.environ.get("RAY_ADDRESS"):
        return None if address == "local" else address
    temporary = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    try:
        address = Path(temporary, "ray", "ray_current_cluster").read_text().strip()
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except (OSError, ValueError):  # the file outlives a cluster that crashed
        return None
    return address


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    settings = _settings_for_workers()
    try:
        ray.init(address=address, runtime_env={"env_vars": settings} if settings else None)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"Cannot join Ray at {address}: {error} Set RAY_ADDRESS=local to run on this machine."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _settings_for_workers() -> dict[str, str]:
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    submitted = job.get("runtime_env", {}).get("env_vars", {})  # Ray refuses to get these twice
    settings = {name: os.environ.get(name) for name in FOR_WORKERS if name not in submitted}
    # An endpoint with `@` in it holds a password.
    return {name: value for name, value in settings.items() if value and "@" not in value}


@contextmanager
def _local_cluster() -> Iterator[None]:
    os.environ.update(LOCAL_ONLY)
    # With a token in the environment, Ray writes none to the user's home.
    token = {"RAY_AUTH_TOKEN": _TOKEN}
    with tempfile.TemporaryDirectory(prefix="cube-ray-") as home, _variables(token):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller had imported Ray already
        try:
            with _variables(_furnish(Path(home))):
                ray.init(address="local", include_dashboard=False)
        except Exception as error:  # Ray raises the base class for a timeout
            ray.shutdown()
            raise WorkFailed(
                f"Ray did not start ({error}). If the machine is very busy, run the command again."
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


def _furnish(home: Path) -> dict[str, str]:
    """Ray's head asks cloud metadata addresses where it runs, unless its home has a cluster file.

    So it gets a home of its own, where links keep the user's credentials and caches in reach.
    """
    cluster_file = home / "ray_bootstrap_config.yaml"
    cluster_file.write_text("{}")
    for entry in Path.home().glob(".*"):
        if entry.name != ".ray":
            (home / entry.name).symlink_to(entry)
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")  # it may not exist yet
    return {"HOME": str(home), "XDG_CACHE_HOME": cache}


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Ray writes from Python, C++ and child processes, so the descriptors themselves are moved."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context(log.open("a", buffering=1))
        screen = console.file
        if screen is sys.__stdout__:
            screen = stack.enter_context(open(os.dup(1), "w", encoding=console.encoding))
        stack.callback(setattr, console, "file", None)
        console.file = screen
        for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            assert stream is not None
            stream.flush()
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(stream.flush)
            os.dup2(file.fileno(), descriptor)
        # In a notebook, Python's streams bypass the descriptors.
        stack.enter_context(redirect_stdout(sys.__stdout__))
        stack.enter_context(redirect_stderr(sys.__stderr__))
        yield


_TOKEN = secrets.token_hex(32)  # Ray reads its token once a process

"""Running a contender in fresh processes, and watching its time, memory and use of the cores."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psutil
import torch

from cube_ray.devices import claim

CORES = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count() or 1
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
# The fastest way to run either side on images: a process for the GPU, or one for each core.
IMAGE_WORKERS = 1 if ON_GPU else CORES

# Called in a fresh process: loads and warms up, and returns the work that is to be timed.
Contender = Callable[[], Callable[[], Any]]


@dataclass
class Measurement:
    wall: float = 0  # from the start of the process to its end
    work: float = 0  # without imports, loading and warm-up; of the slowest process
    memory: int = 0  # peak resident bytes of the largest process
    gpu_memory: int = 0
    busy: float = 0  # share of all cores
    results: list[Any] = field(default_factory=list)


def side_by_side(title: str, contenders: Sequence[Contender]) -> Measurement:
    """Run each in a process of its own, all at once, dividing the cores between them."""
    print(f"{time.strftime('%X')} {title}", file=sys.stderr, flush=True)  # it may take 15 minutes
    spawn, threads = multiprocessing.get_context("spawn"), CORES // len(contenders)
    with _watched() as measurement, ProcessPoolExecutor(len(contenders), spawn) as pool:
        jobs = [pool.submit(_run, contender, threads) for contender in contenders]
        seconds, gpu_memory, results = zip(*(job.result() for job in jobs), strict=True)
    measurement.work, measurement.gpu_memory = max(seconds), max(gpu_memory)
    measurement.results = list(results)
    return measurement


def command(*arguments: str) -> Measurement:
    """Run `cube-ray` as a user would."""
    with _watched() as measurement:
        subprocess.run(
            [sys.executable, "-m", "cube_ray", *arguments], stdout=sys.stderr, check=True
        )
    measurement.work = measurement.wall
    return measurement


def _run(contender: Contender, threads: int) -> tuple[float, int, Any]:
    claim(threads, ON_GPU)  # the baselines get our malloc settings too: stock SAM is twice as fast
    work = contender()
    started = _now()
    result = work()
    return _now() - started, torch.cuda.max_memory_allocated() if ON_GPU else 0, result


def _now() -> float:
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


@contextmanager
def _watched() -> Iterator[Measurement]:
    measurement, finished = Measurement(), threading.Event()

    def watch() -> None:
        while not finished.wait(0.5):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    measurement.memory = max(measurement.memory, peak_memory(child))

    watcher = threading.Thread(target=watch)
    watcher.start()
    started, idle = time.perf_counter(), psutil.cpu_times().idle
    try:
        yield measurement
    finally:
        measurement.wall = time.perf_counter() - started
        idle = psutil.cpu_times().idle - idle
        measurement.busy = 1 - idle / (measurement.wall * psutil.cpu_count())
        finished.set()
        watcher.join()


def peak_memory(process: psutil.Process) -> int:
    """Linux remembers the peak, which sampling could miss."""
    with suppress(OSError, StopIteration), open(f"/proc/{process.pid}/status") as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return process.memory_info().rss

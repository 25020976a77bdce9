"""Running a command, and noting the time and memory of each stage that it announces."""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

FINISHED = re.compile(r"(.+): [\d/]+ in \d+:\d\d:\d\d|(Working) on .*|(Study|Report):? .*")
NAMES = {"Working": "Starting Ray", "Study": "Planning"}
SECONDS_BETWEEN_LOOKS = 0.5


@dataclass
class Stage:
    name: str = ""
    seconds: float = 0
    memory: int = 0  # of all the command's processes together, at its peak
    driver_memory: int = 0
    driver_read: int = 0  # bytes, since the command began


def watch_stages(command: Sequence[str]) -> list[Stage]:
    """The last is the command's exit."""
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    stages, ended = [Stage()], threading.Event()

    def look() -> None:
        with suppress(psutil.Error):
            own, stage = _unshared(process), stages[-1]
            whole = own + sum(map(_unshared, process.children(recursive=True)))
            stage.memory, stage.driver_memory = (
                max(stage.memory, whole),
                max(stage.driver_memory, own),
            )
            stage.driver_read = process.io_counters().read_chars

    def keep_looking() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            look()

    threading.Thread(target=keep_looking, daemon=True).start()
    started = time.perf_counter()
    for line in process.stdout:
        print(line, end="", file=sys.stderr, flush=True)
        if finished := FINISHED.fullmatch(line.strip()):
            look()
            name = next(filter(None, finished.groups()))
            stages[-1].name, stages[-1].seconds = (
                NAMES.get(name, name),
                time.perf_counter() - started,
            )
            stages.append(Stage())
            started = time.perf_counter()
    status = process.wait()
    ended.set()
    if status:
        raise subprocess.CalledProcessError(status, command)
    stages[-1].name, stages[-1].seconds = "Ending", time.perf_counter() - started
    return stages


def by_name(stages: Sequence[Stage]) -> list[Stage]:
    names = dict.fromkeys(stage.name for stage in stages)
    return [in_all(name, [each for each in stages if each.name == name]) for name in names]


def in_all(name: str, stages: Sequence[Stage]) -> Stage:
    peaks = (max(getattr(s, f) for s in stages) for f in ("memory", "driver_memory", "driver_read"))
    return Stage(name, sum(stage.seconds for stage in stages), *peaks)


def show(stages: Sequence[Stage]) -> None:
    print(f"{'':40} {'seconds':>8} {'all, GB':>8} {'driver':>7} {'driver has read':>16}")
    for each in stages:
        print(
            f"{each.name[:40]:40} {each.seconds:8.1f} {each.memory / 1e9:8.1f} "
            f"{each.driver_memory / 1e9:7.1f} {each.driver_read / 1e9:16.2f}",
            flush=True,
        )


def _unshared(process: psutil.Process) -> int:
    """Resident bytes, less those of mapped files: the system takes them back when it must."""
    with suppress(psutil.Error):
        memory = process.memory_info()
        return memory.rss - memory.shared
    return 0

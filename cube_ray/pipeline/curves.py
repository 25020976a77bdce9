"""Logging the curves of trials as they run, for `cube-ray dashboard` to show."""

import shlex
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, Self

from cube_ray.pipeline.progress import say
from cube_ray.store.curves import Line, curves_folder, write_lines

OnEpoch = Callable[[int, dict[str, float]], None]
SECONDS_BETWEEN_WRITES = 3
SECONDS_FOR_THE_LAST_WRITE = 15
LINES_A_FILE = 5000  # S3 cannot append, so the newest file is written again until it is this long


class CurveLog:
    """Writes from a thread of its own, so a slow or failing store never holds up a run."""

    def __init__(self, store_root: str, study_name: str) -> None:
        self._store, self._study = store_root, study_name
        self._unwritten: deque[Line] = deque()
        self._ended = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        say(f"Watch the curves with: cube-ray dashboard {shlex.quote(self._store)}")
        if address := _ray_dashboard():
            say(f"Ray's dashboard: http://{address}")
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._writer.join(SECONDS_FOR_THE_LAST_WRITE)

    def add(self, trial_name: str, epoch: int, values: Mapping[str, float]) -> None:
        line = {"trial": trial_name, "time": time.time(), "epoch": epoch, "values": dict(values)}
        self._unwritten.append(line)

    def describe(self, trial_name: str, settings: Mapping[str, str | float]) -> None:
        line = {"trial": trial_name, "time": time.time(), "settings": dict(settings)}
        self._unwritten.append(line)

    def _keep_writing(self) -> None:
        location = self._new_file()
        lines: list[Line] = []
        written, warned, last = 0, False, False
        while not last:
            last = self._ended.wait(SECONDS_BETWEEN_WRITES)
            lines += [self._unwritten.popleft() for _ in range(len(self._unwritten))]
            if len(lines) == written:
                continue
            try:
                write_lines(location, lines)
                written = len(lines)
            except Exception as error:
                if not warned:
                    say(f"Note: the curves cannot be saved just now. Training goes on. {error}")
                warned = True
            if written >= LINES_A_FILE:
                location, lines, written = self._new_file(), [], 0

    def _new_file(self) -> str:
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:8]}.jsonl"
        return f"{curves_folder(self._store)}/{self._study}/{name}"


class Logs(NamedTuple):
    folder: str  # for Tune's own files
    curves: CurveLog


def _ray_dashboard() -> str | None:
    ray = sys.modules.get("ray")
    return ray._private.worker.get_dashboard_url() if ray and ray.is_initialized() else None

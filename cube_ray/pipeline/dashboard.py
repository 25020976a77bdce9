"""TensorBoard, fed from a store's curves instead of from event files.

Event files would be one for each trial, and cannot be appended to in a bucket.
"""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from tensorboard import program
from tensorboard.backend.application import TensorBoardWSGIApp
from tensorboard.data import provider
from tensorboard.plugins.core.core_plugin import CorePluginLoader
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.metrics.metrics_plugin import MetricsPlugin
from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin

from cube_ray import files
from cube_ray.errors import InputError
from cube_ray.pipeline.progress import say
from cube_ray.store.curves import CurveReader, Point, TrialCurves
from cube_ray.store.layout import MARKER

T = TypeVar("T")
Filter: TypeAlias = provider.RunTagFilter | None
SECONDS_BETWEEN_READS = 2
UNLABELLED = {"description": "", "display_name": ""}


def serve_dashboard(store: str, port: int | None) -> None:
    """Serve until interrupted. Without a `port`, on the first free one from 6006."""
    try:
        files.read_bytes(f"{store}/{MARKER}")
    except OSError as error:
        raise InputError(
            f"Cannot open a store at {store} ({error.strerror or 'not found'}). Give the store or "
            "the config of a study that has been started."
        ) from None
    board = program.TensorBoard([CorePluginLoader(), MetricsPlugin, ScalarsPlugin, HParamsPlugin])
    board.configure(logdir=store, host="127.0.0.1", port=port)
    app = TensorBoardWSGIApp(
        board.flags, board.plugin_loaders, StoredCurves(store), board.assets_zip_provider
    )
    try:
        server = board.server_class(app, board.flags)
    except program.TensorBoardServerException as error:
        raise InputError(f"{error.msg}. Choose another --port.") from None
    say(f"Curves of {store}: {server.get_url()} (Ctrl-C ends it)")
    server.serve_forever()


class StoredCurves(provider.DataProvider):
    """What TensorBoard asks of its data. Its runs are our trials, and its tags their curves."""

    def __init__(self, store: str) -> None:
        self._store, self._reader = store, CurveReader(store)
        self._lock = threading.Lock()  # a page makes many requests at once
        self._trials, self._read_at = self._reader.read(), time.monotonic()

    def experiment_metadata(self, ctx: Any = None, **_: Any) -> provider.ExperimentMetadata:
        return provider.ExperimentMetadata(data_location=self._store)

    def list_plugins(self, ctx: Any = None, **_: Any) -> list[str]:
        return ["scalars", "hparams"]

    def list_runs(self, ctx: Any = None, **_: Any) -> list[provider.Run]:
        return [provider.Run(name, name, trial.started) for name, trial in self._chosen(None)]

    def list_scalars(self, ctx: Any = None, *, run_tag_filter: Filter = None, **_: Any) -> dict:
        def summarise(curve: list[Point]) -> provider.ScalarTimeSeries:
            return provider.ScalarTimeSeries(
                max_step=curve[-1].epoch,
                max_wall_time=curve[-1].time,
                last_value=curve[-1].value,
                plugin_content=b"",
                **UNLABELLED,
            )

        return self._each_curve(run_tag_filter, summarise)

    def read_scalars(self, ctx: Any = None, *, run_tag_filter: Filter = None, **_: Any) -> dict:
        return self._each_curve(
            run_tag_filter, lambda curve: [provider.ScalarDatum(*point) for point in curve]
        )

    def read_last_scalars(
        self, ctx: Any = None, *, run_tag_filter: Filter = None, **_: Any
    ) -> dict:
        return self._each_curve(run_tag_filter, lambda curve: provider.ScalarDatum(*curve[-1]))

    def list_tensors(
        self, ctx: Any = None, *, plugin_name: str, run_tag_filter: Filter = None, **_: Any
    ) -> dict:
        """TensorBoard looks for a trial's settings in the metadata of a tensor."""
        if plugin_name != "hparams":
            return {}
        chosen = self._chosen(run_tag_filter)
        return {name: _settings_tensor(name, trial) for name, trial in chosen if trial.settings}

    def list_blob_sequences(self, ctx: Any = None, **_: Any) -> dict:
        return {}

    def _each_curve(
        self, wanted: Filter, convert: Callable[[list[Point]], T]
    ) -> dict[str, dict[str, T]]:
        found: dict[str, dict[str, T]] = {}
        for name, trial in self._chosen(wanted):
            for tag, curve in trial.curves.items():
                if wanted is None or wanted.tags is None or tag in wanted.tags:
                    found.setdefault(name, {})[tag] = convert(curve)
        return found

    def _chosen(self, wanted: Filter) -> Iterator[tuple[str, TrialCurves]]:
        with self._lock:
            if time.monotonic() - self._read_at > SECONDS_BETWEEN_READS:
                self._trials, self._read_at = self._reader.read(), time.monotonic()
            trials = self._trials
        names = trials if wanted is None or wanted.runs is None else wanted.runs & trials.keys()
        return ((name, trials[name]) for name in names)


def _settings_tensor(name: str, trial: TrialCurves) -> dict[str, provider.TensorTimeSeries]:
    (summary,) = hparams_pb(trial.settings, name, trial.started).value
    content = summary.metadata.plugin_data.content
    series = provider.TensorTimeSeries(
        max_step=0, max_wall_time=trial.started, plugin_content=content, **UNLABELLED
    )
    return {summary.tag: series}

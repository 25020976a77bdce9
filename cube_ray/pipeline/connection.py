"""A study's time on Ray: its nodes are checked before, and tidied after."""

from collections.abc import Iterator
from contextlib import contextmanager

from cube_ray import files
from cube_ray.config import Study
from cube_ray.pipeline.curves import CurveLog, Logs
from cube_ray.pipeline.session import ray_session, temporary_log_folder


@contextmanager
def connected(study: Study, *, reads_inputs: bool = True) -> Iterator[Logs]:
    """Workers that only train need nothing but the store."""
    logs = temporary_log_folder() if files.is_remote(study.store) else f"{study.store}/logs"
    with ray_session(logs, _inputs(study) if reads_inputs else (), [study.store]):
        from cube_ray.pipeline.fleet import tidy_nodes

        try:
            with CurveLog(study.store, study.name) as curves:
                yield Logs(f"{logs}/tune", curves)
        finally:
            tidy_nodes()


def _inputs(study: Study) -> list[str]:
    locations: list[str | None] = []
    for arm in study.arms:
        for dataset in arm.study.datasets.values():
            locations += [dataset.recordings, dataset.images]
        locations += [file for each in arm.study.encoders for file in each.local_files.values()]
        locations.append(arm.study.segmentation.checkpoint)
    return list(dict.fromkeys(filter(None, locations)))

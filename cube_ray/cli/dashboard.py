"""The command that shows training as it runs."""

import os
from typing import Annotated

from cyclopts import Parameter, validators

from cube_ray.config import load_study
from cube_ray.config.base import resolve_location

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]


def dashboard(store_or_config: str, /, *, port: Port = None) -> None:
    """Show the live curves and the settings of trials in TensorBoard, on this machine only.

    Parameters
    ----------
    store_or_config
        A store's folder or s3:// prefix, or a study's config.
    port
        By default, the first free one from 6006.
    """
    is_config = os.path.isfile(store_or_config)
    store = load_study(store_or_config).store if is_config else resolve_location(store_or_config)
    from cube_ray.pipeline.dashboard import serve_dashboard

    serve_dashboard(store, port)

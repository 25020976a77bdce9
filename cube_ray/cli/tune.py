"""The command that chooses settings on validation."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cube_ray.cli.options import Overrides
from cube_ray.config import load_study, to_yaml
from cube_ray.errors import InputError

HEADING = "# Written by `cube-ray tune`, which will write it again.\n"


def tune(
    config: Path,
    /,
    *,
    out: Path | None = None,
    run: Annotated[bool, Parameter(negative=())] = False,
    overrides: Overrides = None,
) -> None:
    """Choose the settings in a config's `search` on held-out training concepts, fold by fold.

    Parameters
    ----------
    out
        The config to write, which `run` takes. Default: CONFIG's name with `.tuned.yaml`.
    run
        Then retrain on all training concepts, test, and write the report.
    """
    study = load_study(config, overrides or ())
    out = out or config.with_name(f"{config.stem.removesuffix('.tuned')}.tuned.yaml")
    if not out.parent.is_dir():
        raise InputError(f"--out: there is no folder {out.parent}.")
    if out.is_dir() or (out.exists() and not out.read_bytes().startswith(HEADING.encode())):
        raise InputError(f"{out} exists, and `tune` did not write it. Name another with --out.")
    from cube_ray.pipeline.run import run_study
    from cube_ray.pipeline.search import tune_study

    tuned = tune_study(study)
    out.write_text(HEADING + to_yaml(tuned), encoding="utf-8")
    print(f"Config: {out}", flush=True)
    if run:
        run_study(tuned)

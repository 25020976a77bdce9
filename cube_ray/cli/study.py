"""Commands that take a whole study."""

from pathlib import Path
from typing import Literal

from cube_ray.cli.options import Overrides
from cube_ray.config import load_study


def demo(folder: Path = Path("demo"), /, *, overrides: Overrides = None) -> None:
    """Write a simulated data set and its study.yaml to a folder, then run it.

    Parameters
    ----------
    folder
        A new or empty folder, or that of an earlier demo.
    """
    from cube_ray.pipeline.demo import write_demo

    run(write_demo(folder), overrides=overrides)


def plan(config: Path, /, *, overrides: Overrides = None) -> None:
    """Check a study's input, and show what is stored, what would run and why."""
    study = load_study(config, overrides or ())
    from cube_ray.pipeline.run import plan_study

    plan_study(study)


def run(
    config: Path,
    /,
    *,
    until: Literal["prepare", "segment", "embed", "train"] | None = None,
    overrides: Overrides = None,
) -> None:
    """Compute what a study's store lacks, and write its report.

    Parameters
    ----------
    until
        Stop after this stage, with no report.
    """
    study = load_study(config, overrides or ())
    from cube_ray.pipeline.run import run_stages, run_study

    if until:
        run_stages(study, until)
    else:
        run_study(study)


def report(config: Path, /, *, overrides: Overrides = None) -> None:
    """Write a study's report again from what is stored."""
    study = load_study(config, overrides or ())
    from cube_ray.pipeline.run import report_study

    report_study(study)

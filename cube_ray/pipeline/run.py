"""A whole study, stage by stage."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from cube_ray.config import Study
from cube_ray.errors import InputError, WorkFailed
from cube_ray.pipeline.connection import connected
from cube_ray.pipeline.overview import show_plan
from cube_ray.pipeline.plan import Plan, make_plan
from cube_ray.pipeline.progress import console, say
from cube_ray.pipeline.public_data import Supply, announce, find_data, supplied
from cube_ray.pipeline.repair import repairing
from cube_ray.store.layout import Store

if TYPE_CHECKING:
    import pandas as pd

Stage = Literal["prepare", "segment", "embed", "train"]


def plan_study(study: Study) -> None:
    """Show what `run_study` would do."""
    supply = find_data(study)
    if not supply.lacking:
        return show_plan(make_plan(supply.study, supply.notes))
    announce(supply.lacking, supply.destination)
    for note in supply.notes:
        say(f"Note: {note}")
    return say("`cube-ray run` downloads these first. The rest can be planned once they are there.")


def run_study(study: Study) -> "pd.DataFrame":
    """Compute what the store lacks, write the report, and return its results.

    Raises InputError before any expensive work, and WorkFailed if a result is missing at the end.
    """
    supply = supplied(study)
    return repairing(lambda: _report(*_compute(supply, "train")))


def run_stages(study: Study, until: Stage) -> None:
    """Compute what the store lacks, up to and including a stage, and write no report."""
    supply = supplied(study)
    if failures := repairing(lambda: _compute(supply, until))[1]:
        raise WorkFailed(f"{len(failures):,} decoders failed: {next(iter(failures.values()))}")


def report_study(study: Study) -> "pd.DataFrame":
    """Write the report from what is stored, without Ray."""
    supply = find_data(study)
    if supply.lacking:
        raise InputError("The study's data has not been fetched yet. Use `cube-ray run`.")
    plan = make_plan(supply.study, supply.notes)
    if not any(plan.store.has(trial.predictions) for trial in plan.trials.values()):
        why = plan.store.why_missing(plan.missing_trials[0].decoder)
        raise InputError(
            f"No result is stored for these settings ({why}). Give the `--set` options of the run, "
            "or use `cube-ray run`."
        )
    return _report(plan, {})


def _compute(supply: Supply, until: Stage) -> tuple[Plan, dict[str, str]]:
    plan = make_plan(supply.study, supply.notes)
    show_plan(plan)
    if plan.is_done or (until != "train" and plan.groundwork.is_done):
        return plan, {}
    with connected(plan.study, reads_inputs=not plan.groundwork.is_done) as logs:
        from cube_ray.pipeline.stages import lay_groundwork
        from cube_ray.pipeline.train import train_decoders

        trials = plan.missing_trials
        lay_groundwork(plan.groundwork, trials, "embed" if until == "train" else until)
        failures = train_decoders(trials, logs) if until == "train" else {}
    plan.groundwork.remove_doubles()
    return replace(plan, store=Store(plan.study.store)), failures


def _report(plan: Plan, failures: Mapping[str, str]) -> "pd.DataFrame":
    from cube_ray.pipeline.report import write_report

    report = write_report(plan, failures)
    for table in report.summary:
        console.print(table, "")
    say(f"Report: {plan.store.report_folder(plan.study.name)}/report.html")
    missing = report.results[report.results["status"] != "ok"]
    if len(missing):
        raise WorkFailed(f"{len(missing):,} results are missing: {missing['reason'].iloc[0]}")
    return report.results

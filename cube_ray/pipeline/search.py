"""`cube-ray tune`: settings are chosen for each fold, on its held-out training concepts."""

import csv
import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

from cube_ray import files
from cube_ray.config import Study, to_yaml
from cube_ray.errors import InputError, WorkFailed
from cube_ray.pipeline.candidates import Candidate, plan_trials
from cube_ray.pipeline.connection import connected
from cube_ray.pipeline.curves import Logs
from cube_ray.pipeline.fold_search import FoldSearch
from cube_ray.pipeline.folds import Fold
from cube_ray.pipeline.footprint import memory_for
from cube_ray.pipeline.groundwork import groundwork_for
from cube_ray.pipeline.plan import plan_folds
from cube_ray.pipeline.planner import Planner
from cube_ray.pipeline.progress import say
from cube_ray.pipeline.public_data import supplied
from cube_ray.pipeline.repair import repairing
from cube_ray.pipeline.trials import Trial
from cube_ray.store.layout import Store


def tune_study(study: Study) -> Study:
    """Search, and return the study with what was `chosen`, for `run_study` to retrain and test."""
    if not any(arm.study.search for arm in study.arms):
        raise InputError(
            "The config has no `search`. Add one, such as "
            "`search: {space: {training.learning_rate: {low: 1e-5, high: 1e-2, log: true}}}`."
        )
    located = supplied(study).study
    searches = repairing(lambda: _search(located))
    name = study.name if study.chosen else f"{study.name[:74]}-tuned"
    tuned = study.model_copy(update={"name": name, "chosen": tuple(s.choice() for s in searches)})
    for search in searches:
        values = ", ".join(f"{name}={_brief(v)}" for name, v in search.best.settings.items())
        say(f"{search.fold}: {values} (validation score {search.best.score:.3f})")
    folder = Store(study.store).search_folder(study.name)
    files.write_bytes(f"{folder}/candidates.csv", _list_candidates(searches))
    files.write_bytes(f"{folder}/tuned.yaml", to_yaml(tuned).encode())
    say(f"Candidates and choices: {folder}")
    if failed := [each for search in searches for each in search.outcomes if each.failure]:
        raise WorkFailed(
            f"{len(failed):,} candidates failed: {failed[0].failure}. Run again to retry them; "
            f"{folder}/tuned.yaml has the best of the others."
        )
    return tuned


def _search(study: Study) -> list[FoldSearch]:
    planner, folds = plan_folds(study)
    searches = [FoldSearch(fold, planner) for fold in folds if fold.arm.study.search]
    total = sum(search.total for search in searches)
    simulated = " (SIMULATED)" if any(fold.material.cohort.simulated for fold in folds) else ""
    say(f"Search {study.name}{simulated}: {total:,} candidates in {len(searches):,} folds")
    ahead = [trial for search in searches for trial in _with_each_value(planner, search.fold)]
    with ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(connected(study)))  # not if all is stored
        while proposed := [candidate for search in searches for candidate in search.propose()]:
            missing = {
                each.curve.key: each for each in proposed if not planner.store.has(each.curve)
            }
            failures = _run_round(list(missing.values()), ahead, study, connect) if missing else {}
            for search in searches:
                search.learn(failures)
    return searches


def _with_each_value(planner: Planner, fold: Fold) -> list[Trial]:
    """So that all the layers in a search come from one pass, and a bad value shows at once."""
    assert fold.arm.study.search
    varied = fold.arm.study.search.one_at_a_time()
    return [trial for each in varied for trial in plan_trials(planner, fold, each)]


def _run_round(
    candidates: Sequence[Candidate],
    ahead: Sequence[Trial],
    study: Study,
    connect: Callable[[], Logs],
) -> dict[str, str]:
    """Returns why each candidate that failed did, by the key of its curve."""
    logs = connect()
    from cube_ray.pipeline.fan_out import Job, fan_out
    from cube_ray.pipeline.stages import lay_groundwork

    trials = [*(trial for each in candidates for trial in each.trials), *ahead]
    groundwork = groundwork_for(trials, Store(study.store))
    lay_groundwork(groundwork, trials)
    jobs = [
        Job(
            each.curve.name,
            each.curve.key,
            {
                name: v if isinstance(v, int | float) else str(v)
                for name, v in each.settings.items()
            },
            each.trials[0].signals,
            memory_for(each.trials, validating=True),
            partial(_run, each),
        )
        for each in candidates
    ]
    failures = fan_out("Trying candidates", jobs, logs)
    groundwork.remove_doubles()
    return failures


def _run(*arguments: Any) -> None:
    from cube_ray.pipeline.candidate_runner import run_candidate  # the driver never imports torch

    run_candidate(*arguments)


def _list_candidates(searches: Sequence[FoldSearch]) -> bytes:
    rows = [
        {
            "dataset": search.fold.material.name,
            "protocol": search.fold.protocol,
            "participant": search.fold.participant,
            **dict(search.fold.arm.labels),
            "candidate": number,
            **outcome.settings,
            "epochs_run": outcome.epochs_run,
            "ending": outcome.ending,
            "validation_score": outcome.score,
            "chosen": outcome is search.best,
            "simulated": search.fold.material.cohort.simulated,
        }
        for search in searches
        for number, outcome in enumerate(search.outcomes)
    ]
    text = io.StringIO()
    table = csv.DictWriter(
        text, list({name: None for row in rows for name in row}), lineterminator="\n"
    )
    table.writeheader()
    table.writerows(rows)
    return text.getvalue().encode()


def _brief(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)

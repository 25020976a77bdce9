"""Optuna's search for one fold.

It proposes in rounds, from a seed and the stored curves alone. So a search that is run again
retraces its steps without training, and goes on where it stopped to the same end.
"""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from cube_ray.config.search import Choice, Range
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.candidates import Candidate, plan_candidate
from cube_ray.pipeline.folds import Fold
from cube_ray.pipeline.planner import Planner

GRACE = 0.2  # the share of the epochs in which no candidate is stopped


@dataclass(frozen=True)
class Outcome:
    settings: dict[str, Any]  # with the epochs, if they are chosen too
    ending: str
    epochs_run: int
    score: float  # NaN if it cannot be chosen
    failure: str = ""


class FoldSearch:
    def __init__(self, fold: Fold, planner: Planner) -> None:
        assert fold.arm.study.search
        self.fold, self._planner, self._search = fold, planner, fold.arm.study.search
        self.outcomes: list[Outcome] = []
        self._open: list[tuple[optuna.Trial, Candidate]] = []
        self._history: list[str] = []
        search = self._search
        self._grace = math.ceil(GRACE * fold.arm.study.training.epochs) + 1
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._optuna = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                seed=search.seed,
                n_startup_trials=max(search.round_size, search.trials // 3),
                constant_liar=True,
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=self._grace),
        )
        self.total = self._enqueue_every_combination() or search.trials

    def propose(self) -> list[Candidate]:
        """The next round; none once the search is over."""
        stops_early = self._search.early_stopping
        depends_on = {"grace": self._grace, "earlier": list(self._history)} if stops_early else None
        for _ in range(min(self._search.round_size, self.total - len(self.outcomes))):
            trial = self._optuna.ask()
            settings = {
                name: _suggest(trial, name, each) for name, each in self._search.space.items()
            }
            stopping = (
                partial(_is_hopeless, copy.deepcopy(trial) if stops_early else None),
                depends_on,
            )
            candidate = plan_candidate(self._planner, self.fold, trial.number, settings, stopping)
            self._open.append((trial, candidate))
        return [candidate for _, candidate in self._open]

    def learn(self, failures: Mapping[str, str]) -> None:
        """From the stored curves of the round that was proposed. `failures` have none."""
        for trial, candidate in self._open:
            if failure := failures.get(candidate.curve.key):
                outcome = Outcome(dict(candidate.settings), "failed", 0, math.nan, failure)
            else:
                arrays, record = candidate.curve.read()
                outcome = self._judge(candidate, arrays["scores"], record["ending"])
                for epoch, score in enumerate(arrays["scores"], 1):
                    trial.report(score, epoch)
                self._history.append(candidate.curve.key)
            if outcome.ending == "finished":
                self._optuna.tell(trial, outcome.score)
            else:
                self._optuna.tell(trial, state=TrialState.PRUNED)
            self.outcomes.append(outcome)
        self._open = []

    @property
    def best(self) -> Outcome:
        if usable := [each for each in self.outcomes if not math.isnan(each.score)]:
            return max(usable, key=lambda each: each.score)
        reason = self.outcomes[0].failure or "the loss diverged; try lower learning rates"
        raise WorkFailed(f"Every candidate for {self.fold} failed: {reason}")

    def choice(self) -> Choice:
        return self.fold.choice(self.best.settings)

    def _judge(self, candidate: Candidate, scores: np.ndarray, ending: str) -> Outcome:
        settings, score = dict(candidate.settings), math.nan
        has_epochs = not candidate.trials[0].recipe.network.is_ridge
        if self._search.choose_epoch and has_epochs and ending != "diverged":
            settings["training.epochs"], score = int(scores.argmax()) + 1, scores.max()
        elif ending == "finished":
            score = scores[-1]
        return Outcome(settings, ending, len(scores), float(score))

    def _enqueue_every_combination(self) -> int:
        """If there are few enough. Returns how many."""
        space = self._search.space
        sizes = [len(each) for each in space.values() if not isinstance(each, Range)]
        if len(sizes) < len(space) or math.prod(sizes) > self._search.trials:
            return 0
        for places in product(*map(range, sizes)):
            self._optuna.enqueue_trial(dict(zip(space, places, strict=True)))
        return math.prod(sizes)


def _suggest(trial: optuna.Trial, name: str, values: Range | tuple) -> Any:
    if not isinstance(values, Range):  # by place, since Optuna takes no lists as values
        return values[trial.suggest_categorical(name, list(range(len(values))))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, log=values.log)
    return trial.suggest_float(name, values.low, values.high, log=values.log)


def _is_hopeless(trial: optuna.Trial | None, epoch: int, score: float) -> bool:
    """Run on a worker, on a copy of the search as it stood when the round began."""
    if trial is None:
        return False
    trial.report(score, epoch)
    return trial.should_prune()

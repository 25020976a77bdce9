"""Reduces each prediction, as it arrives, to its scores and the little that the report needs."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from cube_ray.analysis import colour_scores, retrieval
from cube_ray.analysis.colour_scores import Guess
from cube_ray.analysis.inputs import Condition, DatasetFacts, Prediction
from cube_ray.analysis.statistics import shuffled_scores
from cube_ray.colours import COLOURS
from cube_ray.config.axes import Labels

RETRIEVALS_KEPT = 5


@dataclass
class Trial:
    """A scored condition. Arrays have a row for each of `images`, unless they say otherwise."""

    condition: Condition
    images: tuple[str, ...]
    labelled_images: int
    baselines: dict[str, float]  # the F-score of each guess on these images
    missing: str | None
    scores: dict[str, float] = field(default_factory=dict)
    ranks: np.ndarray | None = None
    retrieved: np.ndarray | None = None  # positions in `images`, best first
    colours: np.ndarray | None = None
    image_f: np.ndarray | None = None  # for the labelled images only
    shuffled: dict[str, np.ndarray] = field(default_factory=dict)  # null distributions, by score


@dataclass(frozen=True)
class _ColourResult:
    probabilities: np.ndarray
    scores: dict[str, float] = field(default_factory=dict)
    image_f: np.ndarray | None = None
    shuffled: dict[str, np.ndarray] = field(default_factory=dict)


class _Gallery:
    """The human labels of one set of test images, and what answers score on them."""

    def __init__(
        self, images: tuple[str, ...], facts: DatasetFacts, guesses: dict[str, Guess]
    ) -> None:
        known = [facts.test_colours[image] for image in images if image in facts.test_colours]
        self.is_labelled = np.array([image in facts.test_colours for image in images], dtype=bool)
        self.shares = np.array(known, dtype=np.float64).reshape(-1, len(COLOURS))
        self.labels = colour_scores.chosen(self.shares)
        self.baselines = {
            name: guess.expected_f(self.labels) for name, guess in guesses.items() if known
        }
        self._results: dict[tuple[bytes, bool], _ColourResult] = {}

    def judge(self, probabilities: np.ndarray, needs_null: bool) -> _ColourResult:
        """One colour decoder is part of many pairs, but is scored and kept only once."""
        key = hashlib.sha256(probabilities.tobytes()).digest(), needs_null
        if key not in self._results:
            self._results[key] = self._judge(probabilities.copy(), needs_null)
        return self._results[key]

    def _judge(self, probabilities: np.ndarray, needs_null: bool) -> _ColourResult:
        if not len(self.shares):
            return _ColourResult(probabilities)
        decoded = probabilities[self.is_labelled]
        pairings = colour_scores.f_matrix(colour_scores.chosen(decoded), self.labels)
        scores = (
            _with_chance("colour_f", pairings)
            | {f"colour_f_{name}": f for name, f in self.baselines.items()}
            | {"colour_f_as_published": colour_scores.f_as_published(decoded, self.shares)}
            | {"colour_auc": colour_scores.mean_auc(decoded, self.labels)}
        )
        shuffled = {"colour_f": shuffled_scores(pairings)} if needs_null else {}
        return _ColourResult(probabilities, scores, np.diagonal(pairings).copy(), shuffled)


def score_predictions(
    predictions: Iterable[Prediction], facts: Mapping[str, DatasetFacts], first_arm: Labels
) -> list[Trial]:
    guesses = {name: colour_scores.guesses(each.train_colours) for name, each in facts.items()}

    @cache
    def gallery(dataset: str, images: tuple[str, ...]) -> _Gallery:
        return _Gallery(images, facts[dataset], guesses[dataset])

    trials = []
    for prediction in predictions:
        condition = prediction.condition
        # Only the first arm's time course is tested, and null distributions are costly.
        needs_null = (condition.experiment, condition.arm) == ("time", first_arm)
        trials.append(_score(prediction, gallery(condition.dataset, prediction.images), needs_null))
    return trials


def _score(prediction: Prediction, gallery: _Gallery, needs_null: bool) -> Trial:
    trial = Trial(
        prediction.condition,
        prediction.images,
        len(gallery.shares),
        gallery.baselines,
        _why_missing(prediction),
    )
    if trial.missing is not None:
        return trial
    if prediction.similarity is not None:
        trial.ranks = retrieval.ranks(prediction.similarity)
        trial.retrieved = retrieval.best_matches(prediction.similarity, RETRIEVALS_KEPT)
        top1, top5 = retrieval.within_top(prediction.similarity, 1, 5)
        trial.scores |= _with_chance("top1", top1) | _with_chance("top5", top5)
        trial.shuffled |= {"top1": shuffled_scores(top1)} if needs_null else {}
    if prediction.colours is not None:
        result = gallery.judge(prediction.colours, needs_null)
        trial.colours, trial.image_f = result.probabilities, result.image_f
        trial.scores |= result.scores
        trial.shuffled |= result.shuffled
    return trial


def _with_chance(score: str, pairings: np.ndarray) -> dict[str, float]:
    """`pairings` scores every prediction against every image."""
    return {score: float(np.diagonal(pairings).mean()), f"{score}_chance": float(pairings.mean())}


def _why_missing(prediction: Prediction) -> str | None:
    if prediction.missing is not None:
        return prediction.missing
    images = len(prediction.images)
    if not images or len(set(prediction.images)) < images:
        raise ValueError(f"{prediction.condition} needs test images, each listed once")
    for output, width in (prediction.similarity, images), (prediction.colours, len(COLOURS)):
        if output is None:
            continue
        if output.shape != (images, width):
            raise ValueError(f"{prediction.condition}: shape {output.shape}, not {images, width}")
        # Scoring a diverged decoder as 0 would flatter whatever it is compared with.
        if not np.isfinite(output).all():
            return "the decoder's outputs are not finite"
    if prediction.similarity is None and prediction.colours is None:
        return "the decoder has no outputs"
    return None

"""Reduces each prediction, as it arrives, to its scores and the little that the report needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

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
class _Labels:
    """The human labels of one gallery, and what guessing scores on them."""

    present: np.ndarray  # whether each image has a label
    shares: np.ndarray  # of those that have
    baselines: dict[str, float]


def score_predictions(
    predictions: Iterable[Prediction], facts: Mapping[str, DatasetFacts], first_arm: Labels
) -> list[Trial]:
    guesses = {name: colour_scores.guesses(each.train_colours) for name, each in facts.items()}
    galleries: dict[tuple[str, tuple[str, ...]], _Labels] = {}
    trials = []
    for prediction in predictions:
        condition = prediction.condition
        dataset, images = condition.dataset, prediction.images
        if (dataset, images) not in galleries:
            galleries[dataset, images] = _look_up(images, facts[dataset], guesses[dataset])
        # Only the first arm's time course is tested, and null distributions are costly.
        needs_null = (condition.experiment, condition.arm) == ("time", first_arm)
        trials.append(_score(prediction, galleries[dataset, images], needs_null))
    return trials


def _look_up(images: tuple[str, ...], facts: DatasetFacts, guesses: dict[str, Guess]) -> _Labels:
    present = np.array([image in facts.test_colours for image in images], dtype=bool)
    known = [facts.test_colours[image] for image in images if image in facts.test_colours]
    shares = np.array(known, dtype=np.float64).reshape(-1, len(COLOURS))
    labels = colour_scores.chosen(shares)
    baselines = {name: guess.expected_f(labels) for name, guess in guesses.items() if known}
    return _Labels(present, shares, baselines)


def _score(prediction: Prediction, labels: _Labels, needs_null: bool) -> Trial:
    trial = Trial(
        prediction.condition,
        prediction.images,
        len(labels.shares),
        labels.baselines,
        _why_missing(prediction),
    )
    if trial.missing is not None:
        return trial
    pairings: dict[str, np.ndarray] = {}  # by score: every prediction against every image
    if prediction.similarity is not None:
        trial.ranks = retrieval.ranks(prediction.similarity)
        trial.retrieved = retrieval.best_matches(prediction.similarity, RETRIEVALS_KEPT)
        pairings |= {f"top{k}": retrieval.within_top(prediction.similarity, k) for k in (1, 5)}
    if prediction.colours is not None:
        trial.colours = prediction.colours.copy()
        if trial.labelled_images:
            decoded, human = trial.colours[labels.present], colour_scores.chosen(labels.shares)
            pairings["colour_f"] = colour_scores.f_matrix(colour_scores.chosen(decoded), human)
            trial.image_f = np.diagonal(pairings["colour_f"]).copy()
            trial.scores |= {f"colour_f_{name}": f for name, f in labels.baselines.items()}
            trial.scores |= {
                "colour_f_as_published": colour_scores.f_as_published(decoded, labels.shares),
                "colour_auc": colour_scores.mean_auc(decoded, human),
            }
    for score, matrix in pairings.items():
        trial.scores[score] = float(np.diagonal(matrix).mean())
        trial.scores[f"{score}_chance"] = float(matrix.mean())
        if needs_null and score != "top5":
            trial.shuffled[score] = shuffled_scores(matrix)
    return trial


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

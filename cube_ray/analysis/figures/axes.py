"""A score along one axis of the study, such as accuracy by layer."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from cube_ray.analysis import wording
from cube_ray.analysis.arms import VARIANT_ORDER, Cell
from cube_ray.analysis.baselines import Baseline
from cube_ray.analysis.figures import style
from cube_ray.analysis.results import select

NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
FEW_VALUES = 5  # up to this many names, the protocols fit side by side
LONGEST_LABEL = 28  # characters; tables give labels in full
MOST_NAMES = 40
ROOM = 100  # characters across the figure
MARKERS = dict(zip(VARIANT_ORDER, "sDvo^P", strict=True))  # so that colour is not the only cue
SERIES = {"top1": style.VARIANTS, "colour_f": style.LOSSES}


def height_for(labels: Sequence[str], protocols: int) -> float:
    rows = protocols if _is_stacked(labels) else 1
    slanted = 0.04 * min(max(map(len, labels)), LONGEST_LABEL) if _numbers(labels) is None else 0
    return 1.1 + 2.0 * rows + slanted


def draw_axis(
    axis: str,
    values: Mapping[int, str],
    score: str,
    means: pd.DataFrame,
    participants: Mapping[Cell, np.ndarray],
    levels: Sequence[Baseline],
    canvas: Canvas,
) -> None:
    """`values` has the label of each arm that is shown."""
    labels, protocols = list(values.values()), list(means["protocol"].unique())
    variants = [each for each in VARIANT_ORDER if each in set(means["variant"])]
    numbers = _numbers(labels)
    if numbers is None:
        places, width = style.side_by_side(len(labels), len(variants))
    else:
        places, width = np.tile(_spaced(numbers), (len(variants), 1)), 0
    shape = (len(protocols), 1) if _is_stacked(labels) else (1, len(protocols))
    grid = canvas.subplots(*shape, squeeze=False, sharex=True)
    for axes, protocol in zip(grid.flat, protocols, strict=True):
        for variant, centres in zip(variants, places, strict=True):
            rows = select(means, protocol=protocol, variant=variant)
            rows = rows.assign(x=rows["arm"].map(dict(zip(values, centres, strict=True))))
            rows = rows.sort_values("x")
            people = np.array([participants[Cell(protocol, arm, variant)] for arm in rows["arm"]])
            if len(rows):
                _draw_series(axes, rows, people, score, variant, width)
        lines = style.draw_baselines(axes, levels)
        axes.set(title=style.PROTOCOLS[protocol], ylabel="Colour F-score", ylim=(0, None))
        if score == "top1":
            style.show_top1(axes)
    for axes in grid[-1]:
        is_log = numbers is not None and _is_logarithmic(numbers)
        axes.set_xlabel(_shortened(axis, 40) + (" (log scale)" if is_log else ""))
        if numbers is None:
            _name_values(axes, labels, ROOM // shape[1])
        else:
            _number_values(axes, labels, places[0], ROOM // shape[1])
    key = [
        Line2D([], [], label=SERIES[score][each][0], c=SERIES[score][each][1], marker=MARKERS[each])
        for each in variants
    ]
    key += [Line2D([], [], label="own chance", c=style.INK, lw=1, ls=(0, (1, 1))), *lines]
    canvas.legend(handles=key, loc="outside lower center", ncols=4, markerscale=0.7)


def _draw_series(
    axes: Axes, rows: pd.DataFrame, people: np.ndarray, score: str, variant: str, width: float
) -> None:
    """As a line if `width` is 0, and otherwise as points that each have that much room."""
    colour, x = SERIES[score][variant][1], rows["x"].to_numpy()
    chance: dict[str, Any] = {"color": colour, "lw": 1, "ls": (0, (1, 1))}
    if width:
        spread = width * np.linspace(-0.4, 0.4, people.shape[1] + 2)[1:-1]
        axes.scatter(x[:, None] + spread, people, 4, colour, alpha=0.6, lw=0, clip_on=False)
        axes.hlines(rows[f"{score}_chance"], x - width / 2, x + width / 2, **chance)
    else:
        axes.plot(x, people, color=colour, lw=0.4, alpha=0.35, marker=".", ms=1.5)
        axes.plot(x, rows[f"{score}_chance"], **chance)
    axes.vlines(x, rows[f"{score}_low"], rows[f"{score}_high"], colour, lw=1, zorder=3)
    (mean,) = axes.plot(x, rows[score], color=colour, lw=0 if width else 1.5, zorder=4)
    mean.set(marker=MARKERS[variant], ms=4, mec=style.INK, mew=0.4)
    style.mark_missing(axes, x[rows[score].isna()])


def _numbers(labels: Sequence[str]) -> np.ndarray | None:
    """The labels as numbers, if they are several different ones."""
    if not all(NUMBER.fullmatch(label) for label in labels):
        return None
    numbers = np.array(labels, dtype=np.float64)
    return numbers if len(set(numbers)) == len(labels) > 1 else None


def _is_stacked(labels: Sequence[str]) -> bool:
    return len(labels) > FEW_VALUES and _numbers(labels) is None


def _is_logarithmic(numbers: np.ndarray) -> bool:
    """Whether they span a factor of ten, and their logarithms are the more evenly spaced."""

    def smallest_gap(values: np.ndarray) -> float:
        return np.diff(np.sort(values)).min() / np.ptp(values)

    if not 0 < 10 * numbers.min() <= numbers.max():
        return False
    return smallest_gap(np.log(numbers)) > smallest_gap(numbers)


def _spaced(numbers: np.ndarray) -> np.ndarray:
    """Their places from 0 to 1."""
    places = np.log(numbers) if _is_logarithmic(numbers) else numbers
    return (places - places.min()) / np.ptp(places)


def _name_values(axes: Axes, labels: Sequence[str], room: int) -> None:
    step = -(-len(labels) // MOST_NAMES)
    style.name_groups(axes, [_shortened(label, LONGEST_LABEL) for label in labels], room, step)


def _number_values(axes: Axes, labels: Sequence[str], places: np.ndarray, room: int) -> None:
    """Label as many values as fit."""
    needed = (max(map(len, labels)) + 2) / (0.85 * room)
    shown: list[int] = []
    for value in np.argsort(places):
        if not shown or places[value] - places[shown[-1]] >= needed:
            shown.append(value)
    axes.set_xticks(places[shown], [labels[value] for value in shown])
    axes.set_xlim(-0.05, 1.05)


def _shortened(label: str, length: int) -> str:
    """Labels that start alike often differ at their end, so the middle goes."""
    text, half = wording.printable(label), length // 2
    return (
        text if len(text) <= length else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    )

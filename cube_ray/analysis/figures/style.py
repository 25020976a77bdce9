"""The look that all figures share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cube_ray.analysis import variants, wording
from cube_ray.analysis.baselines import Baseline

WIDTH = 7.2  # inches: two columns of a journal
DPI = 300

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, GREEN = "#0072b2", "#56b4e9", "#009e73"
ORANGE, VERMILION = "#e69f00", "#d55e00"
GREY, INK = "#a6a6a6", "#222222"
PROTOCOLS = {"intra": "Intra-participant", "inter": "Inter-participant"}
VARIANTS = {
    "image": ("image", BLUE),
    "image2": ("image + image", SKY),
    "grey": ("image + grey segments", GREY),
    "colour": ("image + colour segments", ORANGE),
    "joined": ("joined", GREEN),
}
LOSSES = {
    "colour": (variants.LOSSES["colour"], ORANGE),
    "no_contrastive": (variants.LOSSES["no_contrastive"], SKY),
}

_BASELINE_DASHES = {"ceiling": "-", "fixed": "--", "frequency": "-.", "uniform": ":"}


def draw_bars(
    axes: Axes, places: np.ndarray, width: float, rows: pd.DataFrame, key: str, colour: str
) -> None:
    """Bars of `rows[key]` with their intervals."""
    heights = rows[key].to_numpy()
    axes.bar(places, np.nan_to_num(heights), width * 0.92, color=colour)
    axes.vlines(places, rows[f"{key}_low"], rows[f"{key}_high"], color=INK, lw=0.8, zorder=4)
    mark_missing(axes, places[np.isnan(heights)])


def mark_missing(axes: Axes, places: np.ndarray) -> None:
    """A gap says that it is not a zero."""
    for place in places:
        where = axes.get_xaxis_transform()
        axes.text(place, 0.02, "missing", rotation=90, size=6, ha="center", transform=where)


def show_top1(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}")
    axes.set_ylabel("Top-1 accuracy (%)")


def side_by_side(groups: int, bars: int) -> tuple[np.ndarray, float]:
    """The places [bars, groups] of grouped bars, and their width."""
    width = 0.8 / max(bars, 2)
    return np.arange(groups) + width * (np.arange(bars)[:, None] - (bars - 1) / 2), width


def name_groups(axes: Axes, names: Sequence[str], room: int = 100, step: int = 1) -> None:
    """Label the x axis with each `step`th name, aslant if they need over `room` characters."""
    places, shown = range(0, len(names), step), names[::step]
    if len(shown) * (max(map(len, shown)) + 1) > room:
        axes.set_xticks(places, shown, rotation=35, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, shown)
    axes.set_xlim(-0.6, len(names) - 0.4)


def draw_baselines(axes: Axes, levels: Sequence[Baseline]) -> list[Line2D]:
    return [
        axes.axhline(
            level.f,
            color=INK,
            lw=0.7,
            ls=_BASELINE_DASHES[level.key],
            zorder=3,
            label=f"{level.label} ({wording.score(level.f)})",
        )
        for level in levels
    ]

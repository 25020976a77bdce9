"""Each participant's colour F-score, against the baselines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cube_ray.analysis.baselines import Baseline
from cube_ray.analysis.figures import style
from cube_ray.analysis.results import select
from cube_ray.analysis.statistics import ALPHA


def draw_colour(
    participants: pd.DataFrame,
    means: pd.DataFrame,
    variants: Sequence[str],
    levels: Sequence[Baseline],
    canvas: Canvas,
) -> None:
    protocols = participants["protocol"].unique()
    panels = canvas.subplots(len(protocols), squeeze=False, sharey=True)[:, 0]
    for axes, protocol in zip(panels, protocols, strict=True):
        rows = select(participants, protocol=protocol)
        places, width = style.side_by_side(len(rows) + 1, len(variants))
        for variant, centres in zip(variants, places, strict=True):
            _, fill = style.LOSSES[variant]
            mean = select(means, protocol=protocol, variant=variant)
            style.draw_bars(axes, centres[:-1], width, rows, variant, fill)
            style.draw_bars(axes, centres[-1:], width, mean, "colour_f", fill)
            chance = [*rows[f"{variant}_chance"], *mean["colour_f_chance"]]
            axes.hlines(chance, centres - width * 0.46, centres + width * 0.46, style.BLUE, lw=1.5)
        if "p_holm" in rows:
            _draw_stars(axes, rows["p_holm"].to_numpy())
        lines = style.draw_baselines(axes, levels)
        axes.axvline(len(rows) - 0.5, color=style.GREY, lw=0.5)
        style.name_groups(axes, [*rows["participant"], "Mean"])
        axes.set(title=style.PROTOCOLS[protocol], ylabel="Colour F-score")
    panels[0].set_ylim(0, panels[0].get_ylim()[1] * 1.08)
    key = [Patch(label=style.LOSSES[each][0], color=style.LOSSES[each][1]) for each in variants]
    chance_key = Line2D([], [], color=style.BLUE, lw=1.5, label="own chance")
    canvas.legend(handles=[*key, chance_key, *lines], loc="outside lower center", ncols=3)


def _draw_stars(axes: Axes, p_values: np.ndarray) -> None:
    for place in np.flatnonzero(p_values < ALPHA):
        where = axes.get_xaxis_transform()
        axes.text(float(place), 0.99, "*", size=11, ha="center", va="top", transform=where)

"""Scaled scores over time with their tests and onsets, and the unscaled colour score."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cube_ray.analysis import wording
from cube_ray.analysis.baselines import Baseline
from cube_ray.analysis.curves import Curve
from cube_ray.analysis.figures import style

LOOKS = {"colour": (style.ORANGE, "o"), "objects": (style.BLUE, "s")}
TESTS = {"significant": "p < .01", "significant_corrected": "corrected p < .05"}
_REMARK = {"size": 6.5, "style": "italic", "ha": "center", "va": "center"}


def draw_time_course(
    curves: Mapping[str, Curve],
    onsets: pd.DataFrame,
    levels: Sequence[Baseline],
    window_width: float,
    canvas: Canvas,
) -> None:
    heights = [2.4, 1.2, 1.7] if "colour" in curves else [2.4, 0.6]
    scaled, tests, *unscaled = canvas.subplots(len(heights), sharex=True, height_ratios=heights)
    for name, curve in curves.items():
        _draw_curve(scaled, curve.windows, "scaled", name, name)
    scaled.axhline(0, color=style.INK, lw=0.6)
    scaled.set_ylabel("Scaled score\n(chance 0, ceiling 1)")
    scaled.legend(loc="upper left", bbox_to_anchor=(1, 1))
    _draw_tests(tests, curves, onsets.set_index("curve"))
    for axes in unscaled:
        windows = curves["colour"].windows
        line = _draw_curve(axes, windows, "score", "colour", "decoded")
        ends = 1000 * windows["window_end"]
        chance = axes.plot(ends, windows["chance"], color=style.GREY, label="own chance")
        key = [line, *chance, *style.draw_baselines(axes, levels)]
        axes.legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), fontsize=7)
        axes.set(ylabel="Colour F-score", ylim=(0, None))
    _set_time_axis(canvas.axes, 1000 * curves["objects"].windows["window_end"], 1000 * window_width)


def _draw_curve(axes: Axes, windows: pd.DataFrame, key: str, name: str, label: str) -> Line2D:
    colour, marker = LOOKS[name]
    ends = 1000 * windows["window_end"]
    low, high = (windows[f"{key}_{edge}"].fillna(windows[key]) for edge in ("low", "high"))
    axes.fill_between(ends, low, high, color=colour, alpha=0.2, lw=0)
    return axes.plot(ends, windows[key], color=colour, marker=marker, ms=2.5, label=label)[0]


def _draw_tests(axes: Axes, curves: Mapping[str, Curve], onsets: pd.DataFrame) -> None:
    """A line for each test of each curve, and one for its onset."""
    labels: list[str] = []
    for name, curve in curves.items():
        colour, marker = LOOKS[name]
        ends = 1000 * curve.windows["window_end"]
        for test, label in TESTS.items():
            line = np.where(curve.windows[test], len(labels), np.nan)
            axes.plot(ends, line, color=colour, lw=2, marker=marker, ms=2.5)
            if reason := curve.why_untested(test):
                where = axes.get_yaxis_transform()
                axes.text(0.5, len(labels), reason, _REMARK, transform=where)
            labels.append(f"{name}: {label}")
        onset = onsets.loc[name]
        axes.hlines(
            len(labels), 1000 * onset["onset_low"], 1000 * onset["onset_high"], style.INK, lw=0.8
        )
        axes.plot(
            1000 * onset["onset"], len(labels), "D", color=colour, ms=4, mec=style.INK, mew=0.5
        )
        value = f"{wording.milliseconds(onset['onset'])} ms"
        if pd.isna(onset["onset"]):
            value = "unknown" if onset["undecided"] else "not found"
        labels.append(f"{name}: onset {value} ({onset['with_onset']:.0f} of {onset['n']:.0f})")
    axes.set_yticks(range(len(labels)), labels, size=7)
    axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.yaxis.tick_right()
    axes.tick_params(axis="y", length=0, pad=8)
    axes.grid(axis="y", color="#ebebeb", lw=0.5)
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)


def _set_time_axis(panels: Sequence[Axes], ends: pd.Series, knee: float) -> None:
    """Give the early windows, which are many and close together, half of the axis."""
    axes, last = panels[-1], ends.max()
    axes.set_xlabel("End of window (ms)")
    if not (ends.min() < knee < last / 2):
        return
    stretch = (last - knee) / knee
    axes.set_xscale(
        "function",
        functions=(
            lambda time: np.where(time < knee, (time - knee) * stretch, time - knee),
            lambda place: np.where(place < 0, place / stretch, place) + knee,
        ),
    )
    early = [time for time in MaxNLocator(5).tick_values(0, knee) if time < 0.95 * knee]
    rounded = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, last)
    late = [time for time in rounded if knee + 0.15 * (last - knee) < time <= last]
    axes.set_xticks([*early, knee, *late])
    axes.set_xlim(min(0, ends.min()), last * 1.02)
    axes.set_xlabel("End of window (ms); the shaded part is stretched")
    for each in panels:
        each.axvspan(min(0, ends.min()), knee, color="#f5f5f5", lw=0, zorder=0)

"""Top-1 accuracy for each encoder, and for each pair of encoders."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch, Rectangle

from cube_ray.analysis import wording
from cube_ray.analysis.figures import style
from cube_ray.analysis.figures.style import VARIANTS
from cube_ray.analysis.results import select

FEW_ENCODERS = 2  # up to this many, the protocols fit side by side


def draw_encoders(
    means: pd.DataFrame, scores: Mapping[tuple[str, str, str], pd.DataFrame], canvas: Canvas
) -> None:
    protocols, encoders, variants = (
        list(means[column].unique()) for column in ("protocol", "encoder", "variant")
    )
    shape = (1, len(protocols)) if len(encoders) <= FEW_ENCODERS else (len(protocols), 1)
    places, width = style.side_by_side(len(encoders), len(variants))
    for axes, protocol in zip(canvas.subplots(*shape, squeeze=False).flat, protocols, strict=True):
        for variant, centres in zip(variants, places, strict=True):
            rows = select(means, protocol=protocol, variant=variant)
            style.draw_bars(axes, centres, width, rows, "top1", VARIANTS[variant][1])
            dots = np.array([scores[protocol, encoder, variant]["top1"] for encoder in encoders])
            spread = width * np.linspace(-0.35, 0.35, dots.shape[1] + 2)[1:-1]
            area = 12 if len(encoders) <= FEW_ENCODERS else 3
            axes.scatter(
                centres[:, None] + spread, dots, area, "white", ec=style.INK, lw=0.35, zorder=3
            )
        axes.axhline(
            select(means, protocol=protocol)["top1_chance"].max(), c=style.INK, lw=0.7, ls=":"
        )
        style.name_groups(axes, encoders, room=110 // shape[1])
        style.show_top1(axes)
        axes.set(title=style.PROTOCOLS[protocol], ylim=(0, None))
    key = [Patch(label=VARIANTS[each][0], color=VARIANTS[each][1]) for each in variants]
    canvas.legend(handles=key, loc="outside lower center", ncols=len(key), columnspacing=1.5)


def draw_pairs(
    pairs: pd.DataFrame, encoders: Sequence[str], headline: tuple[str, str], canvas: Canvas
) -> None:
    protocols, variants = pairs["protocol"].unique(), pairs["variant"].unique()
    columns = [f"top1_{name}" for name in encoders]
    grid = canvas.subplots(len(protocols), len(variants), squeeze=False, sharex=True, sharey=True)
    for panels, protocol in zip(grid, protocols, strict=True):
        rows = select(pairs, protocol=protocol)
        scale = Normalize(100 * rows[columns].min().min(), 100 * rows[columns].max().max())
        for axes, variant in zip(panels, variants, strict=True):
            mesh = _draw_matrix(axes, select(rows, variant=variant)[columns].to_numpy(), scale)
            corner = (encoders.index(headline[1]) - 0.5, encoders.index(headline[0]) - 0.5)
            axes.add_patch(
                Rectangle(corner, 1, 1, fill=False, ec=style.VERMILION, lw=1.8, clip_on=False)
            )
            axes.set_title(f"{style.PROTOCOLS[protocol]}, {variant} segments", size=8)
            style.name_groups(axes, encoders, room=70 // len(variants))
            axes.set_yticks(range(len(encoders)), encoders)
            axes.set(xlim=(-0.5, len(encoders) - 0.5), ylim=(len(encoders) - 0.5, -0.5))
        canvas.colorbar(mesh, ax=panels, label="Top-1 accuracy (%)", pad=0.02)
    canvas.supylabel("Encoder of photographs", size=8)
    for axes in grid[-1]:
        axes.set_xlabel("Encoder of segments")


def _draw_matrix(axes: Axes, top1: np.ndarray, scale: Normalize) -> QuadMesh:
    places = np.arange(len(top1))
    mesh = axes.pcolormesh(places, places, 100 * top1, cmap="cividis", norm=scale)
    for (row, column), value in np.ndenumerate(top1):
        dark = not np.isnan(value) and scale(100 * value) < 0.55
        text = axes.text(column, row, wording.percent(value), ha="center", va="center", size=7)
        text.set(color="white" if dark else "black", in_layout=False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return mesh

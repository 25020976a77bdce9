"""A contact sheet of test images, their colours and what was retrieved for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from PIL import Image

from cube_ray.analysis.colour_scores import THRESHOLD, chosen
from cube_ray.analysis.figures import style
from cube_ray.colours import COLOURS

# Places are in inches, on one pair of axes: a pair for each picture would take seconds to draw.
ROW_HEIGHT = 0.86
SIDE = 0.62
PHOTOGRAPH, SEGMENTS, HUMAN, DECODED, RETRIEVED = 0.0, 0.66, 1.36, 2.56, 3.82
PITCH = 0.66
NAME_WIDTH, BAR_LENGTH = 0.5, 0.6
COLOURS_SHOWN = 5
PIXELS = round(SIDE * style.DPI)
SWATCHES = {"brown": "saddlebrown", "beige": "wheat", "yellow": "gold"}


@dataclass(frozen=True)
class Example:
    name: str
    photograph: np.ndarray | None
    segmented: np.ndarray | None
    human: np.ndarray
    decoded: np.ndarray
    rank: int | None
    retrieved: Sequence[np.ndarray | None]


def draw_examples(examples: Sequence[Example], canvas: Canvas) -> None:
    axes = canvas.subplots()
    headings = {
        PHOTOGRAPH: "Shown",
        SEGMENTS: "Segments",
        HUMAN: "Labelled colours",
        DECODED: "Decoded colours",
        RETRIEVED: "Retrieved, best first",
    }
    for left, heading in headings.items():
        axes.text(left, -0.22, heading, weight="bold", size=7.5)
    for row, example in enumerate(examples):
        top = row * ROW_HEIGHT
        axes.text(PHOTOGRAPH, top - 0.04, example.name, size=6.5, in_layout=False)
        _draw_picture(axes, PHOTOGRAPH, top, example.photograph)
        _draw_picture(axes, SEGMENTS, top, example.segmented)
        _draw_colours(axes, HUMAN, top, example.human)
        _draw_colours(axes, DECODED, top, example.decoded)
        if example.rank:
            axes.text(RETRIEVED, top - 0.04, f"rank {example.rank}", size=6.5)
        for place, picture in enumerate(example.retrieved):
            left = RETRIEVED + place * PITCH
            _draw_picture(axes, left, top, picture)
            if place + 1 == example.rank:
                axes.add_patch(Rectangle((left, top), SIDE, SIDE, fill=False, ec=style.GREEN, lw=3))
    axes.set(xlim=(0, 7.12), ylim=((len(examples) - 1) * ROW_HEIGHT + SIDE + 0.04, -0.34))
    axes.set_aspect("equal")
    axes.set_axis_off()


def _draw_picture(axes: Axes, left: float, top: float, pixels: np.ndarray | None) -> None:
    if pixels is None:
        axes.text(
            left + SIDE / 2, top + SIDE / 2, "not\navailable", size=6, ha="center", va="center"
        )
        return
    small = np.asarray(Image.fromarray(pixels).resize((PIXELS, PIXELS)))
    axes.imshow(small, extent=(left, left + SIDE, top + SIDE, top), interpolation="none")


def _draw_colours(axes: Axes, left: float, top: float, shares: np.ndarray) -> None:
    """The leading colours, each named, so that the swatches need not be told apart."""
    start, pitch = left + NAME_WIDTH, SIDE / COLOURS_SHOWN
    bars, fills = [], []
    for place, colour in enumerate(np.argsort(-shares, kind="stable")[:COLOURS_SHOWN]):
        name, middle = COLOURS[colour], top + (place + 0.5) * pitch
        weight = "bold" if chosen(shares)[colour] else "normal"
        axes.text(
            start - 0.03,
            middle,
            name,
            size=6,
            weight=weight,
            ha="right",
            va="center",
            in_layout=False,
        )
        end, upper, lower = start + BAR_LENGTH * shares[colour], middle - 0.045, middle + 0.045
        bars.append([(start, upper), (end, upper), (end, lower), (start, lower)])
        fills.append(SWATCHES.get(name, name))
    axes.add_collection(PolyCollection(bars, facecolors=fills, edgecolors=style.INK, lw=0.3))
    axes.vlines(start + BAR_LENGTH * THRESHOLD, top, top + SIDE, style.INK, lw=0.5, ls=":")

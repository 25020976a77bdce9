"""A figure as PNG and SVG, the same on every run and whatever the user's matplotlib settings."""

import io
import textwrap
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Canvas

from cube_ray.analysis.exhibits import SIMULATED, Figure
from cube_ray.analysis.figures.style import DPI, VERMILION, WIDTH

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # or every drawing measures all tick labels again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "cube-ray",  # the same ids every time
}


def figure_files(figure: Figure) -> dict[str, bytes]:
    with matplotlib.style.context(["default", _STYLE]):
        scope = textwrap.wrap(figure.scope, 100, max_lines=4)
        canvas = Canvas((WIDTH, figure.height + 0.12 * len(scope)), layout="constrained")
        FigureCanvasAgg(canvas)
        figure.draw(canvas)
        _stamp(canvas, "\n".join(scope), figure.simulated)
        # Lay out once, not twice for each format.
        if engine := canvas.get_layout_engine():
            engine.execute(canvas)
        canvas.set_layout_engine(None)
        png, svg = io.BytesIO(), io.BytesIO()
        title = {"Title": figure.heading}
        canvas.savefig(png, format="png", dpi=DPI, metadata=title, pil_kwargs={"compress_level": 3})
        canvas.savefig(svg, format="svg", dpi=DPI, metadata=title | {"Date": None})
    return {
        f"figures/{figure.name}.png": png.getvalue(),
        f"figures/{figure.name}.svg": svg.getvalue(),
    }


def _stamp(canvas: Canvas, scope: str, simulated: bool) -> None:
    """A figure travels without its caption. Only a suptitle is given room by the layout."""
    warning: dict[str, Any] = {"ha": "right", "color": VERMILION, "weight": "bold", "size": 9}
    if scope:
        canvas.suptitle(scope, x=0.005, ha="left", size=7)
        if simulated:
            canvas.text(0.995, 1 - 0.04 / canvas.get_figheight(), SIMULATED, va="top", **warning)
    elif simulated:
        canvas.suptitle(SIMULATED, x=0.995, **warning)

"""The look of every figure, and how one is saved.

with figure_style():
    figure = new_figure("Mean Grad-CAM", manifest.marks, height=3)
    figure.subplots().imshow(...)
    save_figure(figure, run.figures, "gradcam_mean_full", stamp=fits_stamp(manifest, "full"))
"""

import textwrap
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from alzray.report.cells import marked, one_line
from alzray.report.explanations import FORMATS, STAMP
from alzray.report.saving import figure_bytes
from alzray.runs.store import Store

# Okabe and Ito's colours, which the colour-blind can tell apart. Lines and markers differ in shape as well.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
GREY = "#666666"
PALE = "#BBBBBB"
MARKERS = ("o", "s", "^", "D", "v", "P")
DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 1)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
PAGE_WIDTH = 7.2  # inches: two journal columns

_SETTINGS: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # fixed, since finding room for a title takes longer than drawing the axes
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#E5E5E5",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "image.cmap": "viridis",
    "text.parse_math": False,  # a $ in a user's name is a $
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
}


def figure_style() -> AbstractContextManager[None]:
    """Both draw and save inside this. It sets a user's own matplotlibrc aside."""
    return matplotlib.style.context(["default", _SETTINGS])


def new_figure(title: str, marks: Sequence[str], height: float, width: float = PAGE_WIDTH) -> Figure:
    """Sizes are in inches. The title carries the run's marks, because figures get passed around alone."""
    figure = Figure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    figure.suptitle(textwrap.fill(one_line(marked(title, marks)), int(width * 14.5)), x=0.01, ha="left")
    return figure


def save_figure(figure: Figure, folder: Store, name: str, stamp: str = "") -> None:
    """Writes `name`.png and `name`.pdf. With a stamp from `fits_stamp`, the report knows when they are out of date."""
    for suffix, content in figure_bytes(figure, FORMATS, _SETTINGS, {STAMP: stamp}).items():
        (folder / f"{name}.{suffix}").write(content)


def rendering(figure: Figure) -> Callable[[], dict[str, bytes]]:
    """What makes its files, by format, in this process or in another."""
    return partial(figure_bytes, figure, FORMATS, _SETTINGS, {STAMP: ""})


def wrapped(label: str, width: int, lines: int = 3) -> str:
    """A user's name, made to fit beside an axis. A long one loses its middle, since its end may hold a note."""
    text = one_line(label)
    if ", " in text:  # a factorial's settings, each of which stays with its value
        text = text.replace(": ", ":\N{NO-BREAK SPACE}")
    parts = textwrap.wrap(text, width)
    return "\n".join(parts if len(parts) <= lines else [parts[0] + " …", *parts[1 - lines :]])

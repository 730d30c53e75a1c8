"""The colours and the parts that the figures of the report and of `alzray explain` share."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from alzray.report.cells import marked, one_line

PAGE_WIDTH = 7.2  # inches: two journal columns
# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
SKY = "#56B4E9"
GREY = "#666666"
PALE = "#BBBBBB"
# For lines that share a panel. They differ in shape as well as in colour.
LINE_STYLES = cycler(
    color=[BLUE, VERMILION, "#009E73", "#E69F00", "#CC79A7", SKY],
    marker=list("os^DvP"),
    dashes=[[], [5, 1.5], [5, 1.5, 1, 1.5], [2.5, 1], [8, 2], [3, 1, 1, 1, 1, 1]],
)
BENCHMARK_STYLE: dict[str, Any] = {"color": "black", "linestyle": ":", "marker": "x"}


def add_title(figure: Figure, title: str, marks: Sequence[str]) -> None:
    """Adds the title with the run's marks, since figures get passed around alone."""
    figure.suptitle(textwrap.fill(one_line(marked(title, marks)), int(figure.get_figwidth() * 14.5)), x=0.01, ha="left")


def add_rows(figure: Figure, labels: Sequence[str], count: int = 1) -> list[Axes]:
    """Adds panels side by side, whose rows run downwards from 0. Only the first names them."""
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
        axes.tick_params(axis="y", length=0)
        axes.locator_params("x", nbins=max(3, 9 - 2 * count), steps=[1, 2, 5, 10])
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(labels)), labels)
    return list(panels)


def annotate_rows(axes: Axes, texts: Iterable[str]) -> None:
    """Writes a text to the right of each row."""
    for row, text in enumerate(texts):
        axes.text(1.03, row, text, va="center", transform=axes.get_yaxis_transform())


def mark_zero(axes: Axes) -> None:
    axes.axvline(0, color="black", linewidth=0.6)


def wrapped(label: str, width: int, lines: int = 3) -> str:
    """Fits a user's name beside an axis. A long one loses its middle, since its end may hold a note."""
    text = one_line(label)
    if ", " in text:  # a factorial's settings, each of which stays with its value
        text = text.replace(": ", ":\N{NO-BREAK SPACE}")
    parts = textwrap.wrap(text, width)
    if len(parts) > lines:
        parts[: len(parts) - lines + 1] = [f"{parts[0]} …"]
    return "\n".join(parts)

"""The parts that the figures of the report and of `alzray explain` are laid out with."""

import textwrap
from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alzray.report.cells import marked, one_line

PAGE_WIDTH = 7.2  # inches: two journal columns


def new_figure(title: str, marks: Sequence[str], height: float, width: float = PAGE_WIDTH) -> Figure:
    """Makes a figure of a size in inches. The title carries the run's marks, since figures get passed around alone."""
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(textwrap.fill(one_line(marked(title, marks)), int(width * 14.5)), x=0.01, ha="left")
    return figure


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

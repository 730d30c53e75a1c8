"""Draws maps on slices and volumes, and the attention over a bag."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from alzray.explain.tiles import SliceView, Tile
from alzray.report.figures.style import BLUE, LINE_STYLES, PAGE_WIDTH, wrapped

HEAT = "inferno"
SIGNED = "bwr"
MOST_TICKS = 30

TileRow = tuple[str, Sequence[Tile]]


def heat_grid(rows: Sequence[TileRow], scale: str, *, signed: bool = False) -> Figure:
    """Draws named rows of maps. They have equally many tiles, of the same shapes."""
    widths, heights = np.transpose([tile.size for tile in rows[0][1]])
    longest = 3.6 if len(widths) == 1 else 1.8  # of a tile's sides, in inches
    inches = min(longest / max(*widths, *heights), (PAGE_WIDTH - 1.2) / sum(widths))  # for a unit of its size
    widths = widths * inches
    height = max(heights) * inches
    figure = Figure((max(5, sum(widths) + 1.2), len(rows) * (max(0.7, height) + 0.2) + 0.45), layout="constrained")
    grid = figure.subplots(len(rows), len(widths), squeeze=False, width_ratios=widths)
    for panels, (name, tiles) in zip(grid, rows, strict=True):
        panels[0].set_ylabel(wrapped(name, max(11, int(height * 13))))
        for axes, tile, width in zip(panels, tiles, widths, strict=True):
            _draw_anatomy(axes, tile)
            _draw_heat(axes, tile, signed)
            axes.set_title(wrapped(tile.heading, int(width * 16)))
    lowest, colours = (-1, SIGNED) if signed else (0, HEAT)
    key = ScalarMappable(Normalize(lowest, 1), colours)
    ticks = np.linspace(lowest, 1, 3)
    figure.colorbar(key, ax=grid, label=scale, ticks=ticks, shrink=0.85, pad=0.02, aspect=10 + 8 * len(rows))
    return figure


def attention_lines(means: Mapping[str, np.ndarray], view: SliceView) -> Figure:
    """Draws the slices' shares of the attention, as a line for each group of subjects."""
    figure = Figure((5.4, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(LINE_STYLES)
    for group, shares in means.items():
        axes.plot(100 * shares, label=wrapped(group, 20))
    _label_slices(axes, view, max(map(len, means.values())))
    figure.legend(loc="outside right center")
    return figure


def attention_bars(shares: np.ndarray, view: SliceView, tiles: Sequence[Tile]) -> Figure:
    """Draws one subject's shares of the attention, below some of their slices."""
    figure = Figure((5.4, 3.6), layout="constrained")
    places = figure.add_gridspec(2, len(tiles), height_ratios=[1, 1.4])
    for column, tile in enumerate(tiles):
        _draw_anatomy(figure.add_subplot(places[0, column], title=tile.heading), tile)
    axes = figure.add_subplot(places[1, :])
    axes.bar(range(len(shares)), 100 * shares, color=BLUE)
    _label_slices(axes, view, len(shares))
    return figure


def _label_slices(axes: Axes, view: SliceView, count: int) -> None:
    places = range(0, count, count // (MOST_TICKS + 1) + 1)
    labels = [view.heading(place).removeprefix("Slice ") for place in places]
    axes.set_xticks(places, labels, rotation=0 if "".join(labels).isdigit() else 90)
    axes.set(xlabel="Slice", ylabel="Share of the attention", ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.grid(axis="y")


def _draw_anatomy(axes: Axes, tile: Tile) -> None:
    axes.imshow(tile.anatomy, "gray", vmin=0)
    outline = [withStroke(linewidth=1.5, foreground="black")]
    for letter, place, side in zip(tile.edges, (0.02, 0.98), ("left", "right"), strict=True):
        axes.text(
            place, 0.97, letter, c="white", size=7, ha=side, va="top", path_effects=outline, transform=axes.transAxes
        )
    axes.set(xticks=[], yticks=[], frame_on=False, box_aspect=tile.size[1] / tile.size[0])


def _draw_heat(axes: Axes, tile: Tile, signed: bool) -> None:
    heat = tile.heat
    if signed:  # the colour's strength is its opacity, so that the anatomy shows where a weight is small
        axes.imshow(np.sign(heat), SIGNED, vmin=-1, vmax=1, alpha=abs(heat), interpolation="nearest")
        return
    axes.imshow(heat, HEAT, vmin=0, vmax=1, alpha=0.55)
    if not heat.max() > 0:
        why_empty = "too few\nsubjects" if np.isnan(heat).any() else "no\nevidence"
        axes.text(
            0.5, 0.5, why_empty, size=7, ha="center", va="center", backgroundcolor="#FFFC", transform=axes.transAxes
        )

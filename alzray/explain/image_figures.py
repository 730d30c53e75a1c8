"""Maps on slices and volumes, and the attention over a bag."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter

from alzray.explain.figures import FigureText, figure_with_notes
from alzray.explain.tiles import Tile
from alzray.report.style import BLUE, MARKERS, PAGE_WIDTH, wrapped

HEAT = "inferno"
SIGNED = "bwr"
MOST_TICKS = 30

TileRow = tuple[str, Sequence[Tile]]


def heat_grid(rows: Sequence[TileRow], scale: str, figure_text: FigureText, *, signed: bool = False) -> Figure:
    """The rows have equally many tiles, of the same shapes."""
    first = rows[0][1]
    widths = np.array([tile.width for tile in first])
    tallest = max(tile.height for tile in first)
    longest = 3.6 if len(first) == 1 else 1.8  # of a tile's sides, in inches
    inches = min(longest / max(widths.max(), tallest), (PAGE_WIDTH - 1.2) / widths.sum())  # for a unit of its size
    headed = [index == 0 or _headings(tiles) != _headings(first) for index, (_, tiles) in enumerate(rows)]
    height = len(rows) * max(0.7, tallest * inches) + 0.45 + 0.2 * sum(headed)
    figure = figure_with_notes(figure_text, height, max(5.0, widths.sum() * inches + 1.2))
    grid = figure.subplots(len(rows), len(first), squeeze=False, width_ratios=list(widths))
    for panels, (name, tiles) in zip(grid, rows, strict=True):
        panels[0].set_ylabel(wrapped(name, max(11, int(tallest * inches * 13))))
        for axes, tile in zip(panels, tiles, strict=True):
            _draw_anatomy(axes, tile)
            _draw_heat(axes, tile, signed)
            if any(headed[1:]) or axes in grid[0]:
                axes.set_title(wrapped(tile.heading, int(tile.width * inches * 16)))
    colours = ScalarMappable(Normalize(-1 if signed else 0, 1), SIGNED if signed else HEAT)
    ticks = [-1, 0, 1] if signed else [0, 0.5, 1]
    figure.colorbar(colours, ax=grid, label=scale, ticks=ticks, shrink=0.85, pad=0.02, aspect=10 + 8 * len(rows))
    return figure


def attention_lines(means: Mapping[str, np.ndarray], names: Sequence[str], figure_text: FigureText) -> Figure:
    """A line for each group of subjects."""
    figure = figure_with_notes(figure_text, 2.6, 5.4)
    axes = figure.subplots()
    for index, (group, shares) in enumerate(means.items()):
        axes.plot(shares, marker=MARKERS[index % len(MARKERS)], label=wrapped(group, 20))
    _label_slices(axes, names)
    figure.legend(loc="outside right center")
    return figure


def attention_bars(shares: np.ndarray, names: Sequence[str], tiles: Sequence[Tile], figure_text: FigureText) -> Figure:
    figure = figure_with_notes(figure_text, 3.6, 5.4)
    places = figure.add_gridspec(2, len(tiles), height_ratios=[1, 1.4])
    for column, tile in enumerate(tiles):
        axes = figure.add_subplot(places[0, column])
        _draw_anatomy(axes, tile)
        axes.set_title(tile.heading)
    axes = figure.add_subplot(places[1, :])
    axes.bar(range(len(shares)), shares, color=BLUE)
    _label_slices(axes, names)
    return figure


def _label_slices(axes: Axes, names: Sequence[str]) -> None:
    places = range(0, len(names), len(names) // (MOST_TICKS + 1) + 1)
    labels = [names[place].removeprefix("Slice ") for place in places]
    axes.set_xticks(places, labels, rotation=0 if all(map(str.isdigit, labels)) else 90)
    axes.set(xlabel="Slice", ylabel="Share of the attention", ylim=(0, None))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.grid(axis="y")


def _draw_anatomy(axes: Axes, tile: Tile) -> None:
    axes.imshow(tile.anatomy, cmap="gray", vmin=0, interpolation="bilinear", aspect=tile.aspect)
    outline = [withStroke(linewidth=1.5, foreground="black")]
    for letter, place, side in zip(tile.edges, (0.02, 0.98), ("left", "right"), strict=True):
        look = {"color": "white", "size": 7, "ha": side, "va": "top", "path_effects": outline}
        axes.text(place, 0.97, letter, look, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def _draw_heat(axes: Axes, tile: Tile, signed: bool) -> None:
    heat = np.zeros_like(tile.anatomy) if tile.heat is None else tile.heat
    if signed:  # the colour's strength is its opacity, so that the anatomy shows where a weight is small
        axes.imshow(np.sign(heat), cmap=SIGNED, vmin=-1, vmax=1, alpha=np.abs(heat), aspect=tile.aspect)
        return
    axes.imshow(heat, cmap=HEAT, vmin=0, vmax=1, alpha=0.55, interpolation="bilinear", aspect=tile.aspect)
    if not heat.any():
        text = "too few\nsubjects" if tile.heat is None else "no\nevidence"
        box = {"color": "white", "alpha": 0.8}
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", size=7, bbox=box)


def _headings(tiles: Sequence[Tile]) -> list[str]:
    return [tile.heading for tile in tiles]

"""What the figures share: which models they show, and how rows and panels are laid out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alzray.report.results import Results
from alzray.report.style import COLOURS, wrapped
from alzray.tasks.metric_info import METRIC_INFO

MOST_ROWS = 40
LABEL_WIDTH = 38  # characters


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    caption: str


def featured(results: Results) -> list[str]:
    """As many models as can be told apart: the leading one, then by their place in the sweep file."""
    names = dict.fromkeys([results.lead, "image_only", *results.of_kind("model")])
    return [name for name in names if name and (name, results.main_split) in results.scores][: len(COLOURS)]


def left_out(results: Results) -> str:
    """A sentence for the caption of a figure of the featured models."""
    models = [name for name in results.complete(results.main_split) if results.variants[name].kind == "model"]
    if len(models) <= len(COLOURS):
        return ""
    return f" Shown are {len(COLOURS)} of {len(models)} models, chosen by their place in the sweep and not by score."


def which_way(results: Results) -> str:
    """For an axis of differences."""
    return f"{'Above' if METRIC_INFO[results.metric].higher_is_better else 'Below'} zero, the row is better"


def row_labels(labels: Sequence[str]) -> tuple[list[str], float]:
    """Wrapped labels, and the inches that their rows need."""
    texts = ["\n".join(wrapped(line, LABEL_WIDTH) for line in label.split("\n")) for label in labels]
    return texts, len(texts) * (0.07 + 0.12 * max(text.count("\n") + 1 for text in texts))


def name_rows(panels: Sequence[Axes], labels: Sequence[str]) -> None:
    """Rows run downwards from 0, and only the first panel names them."""
    for axes in panels:
        axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
    panels[0].set_yticks(range(len(labels)), labels)


def grid_shape(panels: int, most_columns: int) -> tuple[int, int]:
    rows = math.ceil(panels / most_columns)
    return rows, math.ceil(panels / rows)


def add_panels(figure: Figure, panels: int, most_columns: int) -> list[Axes]:
    grid = figure.add_gridspec(*grid_shape(panels, most_columns), hspace=0.08, wspace=0.05)
    return [figure.add_subplot(grid[index]) for index in range(panels)]

"""SHAP values: the summary of many subjects, and one subject's steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from alzray.explain.figures import FigureText, figure_with_notes
from alzray.explain.shap_summary import Direction
from alzray.explain.shapley import Attribution
from alzray.report.cells import signed
from alzray.report.style import BLUE, GREY, PAGE_WIDTH, PALE, VERMILION, wrapped

MOST_COLUMNS = 15
LOW = {"marker": "v", "color": BLUE, "linestyle": "", "markersize": 5}
HIGH = {"marker": "^", "color": VERMILION, "linestyle": "", "markersize": 5}


def shap_summary(
    importance: pd.DataFrame, directions: Sequence[Direction], quantities: Sequence[str], figure_text: FigureText
) -> Figure:
    """How much each column counts, and for each output which way it pushes.

    Args:
        importance: A row per column, the weightiest first, and a column per output.
        directions: For the first of those rows.
        quantities: What each output is.
        figure_text: The title and notes.
    """
    shown = importance.head(len(directions))
    if len(shown) < len(importance):
        note = f"Shown are the first {len(shown)} of {len(importance)} columns."
        figure_text = replace(figure_text, notes=[*figure_text.notes, note])
    outputs = [1] if len(quantities) == 2 else list(range(len(quantities)))  # what one class gains, the other loses
    figure = figure_with_notes(figure_text, 1.5 + 0.24 * len(shown), 5.4 if len(outputs) == 1 else PAGE_WIDTH)
    sizes, *panels = figure.subplots(1, 1 + len(outputs), sharey=True)
    sizes.barh(range(len(shown)), shown[outputs].mean(axis=1), 0.6, color=GREY)
    sizes.set_yticks(range(len(shown)), list(map(_column_label, shown.index, directions)))
    sizes.set(title="Size", xlabel="Mean absolute\nSHAP value", ylim=(len(shown) - 0.4, -0.6))
    for axes, output in zip(panels, outputs, strict=True):
        _draw_directions(axes, directions, output)
        axes.set(title=wrapped(quantities[output], 20 if len(outputs) > 1 else 32), xlabel="Mean\nSHAP value")
        axes.sharex(panels[0])
    for axes in (sizes, *panels):
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=3)
        axes.grid(axis="x")
    marks = [Line2D([], [], **look) for look in (LOW, HIGH)]  # type: ignore[arg-type]
    figure.legend(marks, ["Low\nvalues", "High\nvalues"], title="Subjects\nwith", loc="outside right center")
    return figure


def _draw_directions(axes: Axes, directions: Sequence[Direction], output: int) -> None:
    axes.axvline(0, color="black", linewidth=0.6)
    for row, direction in enumerate(directions):
        groups = [
            (means[output], look) for means, look in ((direction.low, LOW), (direction.high, HIGH)) if means is not None
        ]
        axes.plot([mean for mean, _ in groups], [row] * len(groups), color=PALE)
        for mean, look in groups:
            axes.plot(mean, row, **look)  # type: ignore[arg-type]
    axes.margins(x=0.1)


def _column_label(name: str, direction: Direction) -> str:
    if not direction.categories:
        return wrapped(name, 28, 2)
    marked = (f"{mark} {wrapped(category, 12, 2)}" for mark, category in zip("▼▲", direction.categories, strict=False))
    return wrapped(f"{name} ({', '.join(marked)})", 28, 2)


def waterfall(attribution: Attribution, output: int, quantity: str, figure_text: FigureText) -> Figure:
    """From the background's prediction to the subject's, the largest step first."""
    steps = attribution.values[output].sort_values(key=abs, ascending=False, kind="stable")
    own = attribution.subject.values.iloc[0]
    labels = [f"{wrapped(name, 28, 2)} = {_value_text(own[name])}" for name in steps.index[:MOST_COLUMNS]]
    sizes = steps.tolist()
    if len(sizes) > MOST_COLUMNS:
        labels.append(f"{len(sizes) - MOST_COLUMNS} more")
        sizes[MOST_COLUMNS:] = [sum(sizes[MOST_COLUMNS:])]
    base = attribution.base[output]
    prediction = attribution.prediction[output]
    edges = base + np.cumsum([0, *sizes])

    figure = figure_with_notes(figure_text, 1.3 + 0.25 * len(sizes), 5.4)
    axes = figure.subplots()
    axes.use_sticky_edges = False
    axes.barh(range(len(sizes)), sizes, 0.6, edges[:-1], color=[VERMILION if size > 0 else BLUE for size in sizes])
    axes.axvline(base, color=GREY, linestyle=":", linewidth=0.8, label=f"With the background's values: {base:.3f}")
    axes.axvline(prediction, color="black", linewidth=0.8, label=f"With this subject's: {prediction:.3f}")
    axes.set_yticks(range(len(sizes)), labels)
    axes.set(xlabel=wrapped(quantity, 55, 2), ylim=(len(sizes) - 0.4, -1.4))
    size_axis = axes.secondary_yaxis("right")
    size_axis.set_yticks(range(len(sizes)), [signed(size) for size in sizes])
    size_axis.spines[:].set_visible(False)
    for labelled in (axes, size_axis):
        labelled.tick_params(axis="y", length=0)
    axes.legend(loc="upper center", ncols=2, fontsize=7, frameon=True, edgecolor="white", framealpha=1, borderaxespad=0)
    return figure


def _value_text(value: object) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:.6g}" if isinstance(value, float) else wrapped(str(value), 20, 2)

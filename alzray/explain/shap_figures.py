"""Draws SHAP values: the summary of many subjects, and one subject's steps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from alzray.explain.figures import FigureText
from alzray.explain.shap_summary import Direction
from alzray.explain.shapley import Attribution
from alzray.report.cells import signed
from alzray.report.figures.layout import PAGE_WIDTH, add_rows, annotate_rows, mark_zero, wrapped
from alzray.report.figures.style import BLUE, GREY, PALE, VERMILION

MOST_COLUMNS = 15


def shap_summary(
    importance: pd.DataFrame, directions: Sequence[Direction], quantities: Sequence[str], text: FigureText
) -> Figure:
    """Draws how much each column counts, and for each output which way it pushes.

    Args:
        importance: A row per column, the weightiest first, and a column per output.
        directions: For the first of those rows.
        quantities: What each output is.
        text: The title and notes.
    """
    shown = importance.head(len(directions))
    rows = range(len(shown))
    note = ""
    if len(shown) < len(importance):
        note = f"Shown are the first {len(shown)} of {len(importance)} columns."
    outputs = list(shown)
    width, letters = PAGE_WIDTH, 20
    if len(outputs) <= 2:
        outputs = outputs[-1:]  # what one class gains, the other loses
        width, letters = 5.4, 32
    figure = text.figure(1.5 + 0.24 * len(shown), width, note)
    sizes, *panels = add_rows(figure, list(map(_column_label, shown.index, directions)), 1 + len(outputs))
    sizes.barh(rows, shown[outputs].mean(axis=1), 0.6, color=GREY)
    sizes.set(title="Size", xlabel="Mean absolute\nSHAP value")
    for axes, output in zip(panels, outputs, strict=True):
        low, high = np.transpose([(one.low[output], one.high[output]) for one in directions])
        mark_zero(axes)
        axes.hlines(rows, low, high, PALE)
        keys = axes.plot(low, rows, "v", color=BLUE, ms=5) + axes.plot(high, rows, "^", color=VERMILION, ms=5)
        axes.set(title=wrapped(quantities[output], letters), xlabel="Mean\nSHAP value", xmargin=0.1)
        axes.sharex(panels[0])
    figure.legend(keys, ["Low\nvalues", "High\nvalues"], title="Subjects\nwith", loc="outside right center")
    return figure


def _column_label(name: str, direction: Direction) -> str:
    marked = [f"{mark} {wrapped(category, 12, 2)}" for mark, category in zip("▼▲", direction.categories, strict=False)]
    if marked:
        name += f" ({', '.join(marked)})"
    return wrapped(name, 28, 2)


def waterfall(attribution: Attribution, output: int, quantity: str, text: FigureText) -> Figure:
    """Draws the steps from the background's prediction to the subject's, the largest first."""
    steps = attribution.values[output].sort_values(key=abs, ascending=False, kind="stable")
    own = attribution.subject.values.iloc[0]
    labels = [f"{wrapped(name, 28, 2)} = {_value_text(own[name])}" for name in steps.index]
    sizes = steps.tolist()
    if len(sizes) > MOST_COLUMNS:
        labels[MOST_COLUMNS:] = [f"{len(sizes) - MOST_COLUMNS} more"]
        sizes[MOST_COLUMNS:] = [sum(sizes[MOST_COLUMNS:])]
    base = attribution.base[output]
    prediction = attribution.prediction[output]
    starts = np.cumsum([base, *sizes[:-1]])

    figure = text.figure(1.3 + 0.25 * len(sizes))
    (axes,) = add_rows(figure, labels)
    axes.use_sticky_edges = False
    axes.barh(range(len(sizes)), sizes, 0.6, starts, color=[VERMILION if size > 0 else BLUE for size in sizes])
    axes.axvline(base, color=GREY, linestyle=":", linewidth=0.8, label=f"With the background's values: {base:.3f}")
    axes.axvline(prediction, color="black", linewidth=0.8, label=f"With this subject's: {prediction:.3f}")
    axes.set_xlabel(wrapped(quantity, 55, 2))
    annotate_rows(axes, map(signed, sizes))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=7)
    return figure


def _value_text(value: object) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float):
        return f"{value:.6g}"
    return wrapped(str(value), 20, 2)

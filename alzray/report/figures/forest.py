"""Draws forest plots: the tables' paired differences, and a factorial's effects."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from alzray.evaluation.design import Family
from alzray.report import footnotes
from alzray.report.cells import one_line
from alzray.report.figures.drawing import LABEL_WIDTH, MOST_ROWS, Drawing
from alzray.report.figures.layout import mark_zero
from alzray.report.figures.shown import complete_comparisons, leading_effects
from alzray.report.figures.style import BLUE, GREY, VERMILION
from alzray.report.rows import common_reference, table_rows

# By the kind of row: its colour, its marker, and its name in the legend.
STYLES = {"baseline": (GREY, "o", "Baseline"), "interaction": (VERMILION, "D", "Interaction")}
PLAIN = (BLUE, "o", "")


def differences(drawing: Drawing) -> None:
    """Draws each table's rows against their reference, below its title, with a panel for each split."""
    results = drawing.results
    minor = set(results.of_kind("baseline")) - {results.benchmark}  # far off, so they would squeeze the others
    pairs = complete_comparisons(results.comparisons)
    pairs = pairs[pairs.effect.isna() & pairs.split.isin(results.own_splits) & ~pairs.variant.isin(minor)]
    compared = set(zip(pairs.variant, pairs.against, strict=True))
    labels: list[str] = []
    headings = {}
    rows = []
    for name, table in results.manifest.tables.items():
        lines = [
            row for row in table_rows(results, table, drawing.split) if (row["variant"], row["reference"]) in compared
        ]
        if not lines or (labels and all(line["variant"] == results.benchmark for line in lines)):
            continue  # its models have not run, and an earlier table has the baseline
        common = common_reference(lines)
        title = (table.title or name).rstrip(".")
        headings[len(labels)] = f"{title}, against {common}" if common else title
        labels.append("")
        for line in lines:
            rows.append((len(labels), line["variant"], line["reference"], line["kind"]))
            labels.append(line["name"])
            if not common:
                labels[-1] += f"\nagainst {line['against_label']}"
    if not rows:
        return
    points = pd.DataFrame(rows, columns=["row", "variant", "against", "kind"]).merge(pairs)
    axes = _draw_forest(drawing, labels, points, results.own_splits)
    for row, heading in headings.items():
        if row < MOST_ROWS:
            # The band reaches far beyond the last panel, so as to cross the whole figure.
            axes.axhspan(row - 0.45, row + 0.45, -20, 2, fc="#EEEEEE", clip_on=False, in_layout=False, zorder=3)
            text = textwrap.shorten(one_line(heading), 115, placeholder=" …")
            axes.annotate(text, (0.01, row), xycoords=("figure fraction", "data"), va="center", in_layout=False)


def effects(drawing: Drawing) -> None:
    """Draws the main effects, and below them the interactions."""
    rows = leading_effects(complete_comparisons(drawing.results.comparisons))
    rows = rows[rows.split == drawing.split]
    if rows.empty:
        return
    labels = [one.label if len(one.label) <= LABEL_WIDTH else one.label.replace(" × ", "\n× ") for one in rows.effect]
    if len({setting for effect in rows.effect for setting in effect.settings}) > 2:
        drawing.notes.append("Interactions of three factors or more are shown where clear.")
    kinds = np.where(rows.family == Family.MAIN_EFFECTS, "main", "interaction")
    _draw_forest(drawing, labels, rows.assign(row=range(len(rows)), kind=kinds), [drawing.split])


def _draw_forest(drawing: Drawing, labels: list[str], points: pd.DataFrame, splits: Sequence[str]) -> Axes:
    """Draws comparisons, each in its `row` and in the style of its `kind`. Returns the last panel."""
    points = points[points.row < MOST_ROWS]
    for row in set(points.row[points.other_inputs]):
        labels[row] += " †"
    panels = drawing.add_rows(drawing.first(labels, "rows"), len(splits))
    panels[0].plot([], "o-", color=BLUE, label="Clear after Holm's adjustment")
    panels[0].plot([], "o-", color=BLUE, markerfacecolor="white", label="Not clear")
    for axes, split in zip(panels, splits, strict=True):
        axes.sharex(panels[0])
        mark_zero(axes)
        for kind, own in points[points.split == split].groupby("kind"):
            colour, marker, label = STYLES.get(kind, PLAIN)
            fills = np.where(own.is_clear, colour, "white")
            axes.hlines(own.row, own.low, own.high, colour, label=label)
            axes.scatter(own.difference, own.row, 20, fills, marker=marker, edgecolors=colour, zorder=3)
        axes.set(title=footnotes.split_name(drawing.results, split), xlabel=drawing.words.xlabel)
        axes.spines.left.set_visible(False)
    if points.other_inputs.any():
        axes.plot([], " ", label="† Different inputs")
    drawing.add_legend()
    return axes

"""Draws forest plots: the tables' paired differences, and a factorial's effects."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.transforms import blended_transform_factory

from alzray.report import footnotes
from alzray.report.cells import one_line
from alzray.report.comparison import OTHER_INPUTS, comparisons_of
from alzray.report.effects import leading_effects
from alzray.report.figures.drawing import LABEL_WIDTH, Drawing
from alzray.report.figures.layout import mark_zero
from alzray.report.figures.style import BLUE, GREY, VERMILION
from alzray.report.lines import common_reference, labels_in, lines_of
from alzray.report.results import with_note

# By the kind of row: its colour, its marker, and its name in the legend.
STYLES = {"baseline": (GREY, "o", "Baseline"), "interaction": (VERMILION, "D", "Interaction")}
PLAIN = (BLUE, "o", "")


def differences(drawing: Drawing) -> None:
    """Draws each table's rows against their reference, below its title, with a panel for each split."""
    results = drawing.results
    splits = results.own_splits
    labels: list[str] = []
    headings = {}
    points = []
    minor = set(results.of_kind("baseline")) - {results.benchmark}  # far off, so they would squeeze the others
    for name, table in results.manifest.tables.items():
        lines = lines_of(results, table)
        shown = labels_in(results, lines)
        by_line = zip(lines, *(comparisons_of(results, lines, split) for split in splits), strict=True)
        compared = [(line, pairs) for line, *pairs in by_line if any(pairs) and line.variant not in minor]
        if not compared or (labels and all(line.variant == results.benchmark for line, _ in compared)):
            continue  # its models have not run, and an earlier table has the baseline
        common = common_reference([line for line, _ in compared], shown)
        title = (table.title or name).rstrip(".")
        headings[len(labels)] = f"{title}, against {common}" if common else title
        labels.append("")
        for line, pairs in compared:
            against = "" if common else f"\nagainst {shown[line.against]}"
            mark = f" {OTHER_INPUTS}" if any(pair and pair.inputs for pair in pairs) else ""
            place = {"row": len(labels), "kind": results.variants[line.variant].kind}
            points += [
                pair.fields() | place | {"split": pair.split, "is_clear": pair.is_clear} for pair in pairs if pair
            ]
            labels.append(with_note(line.label, results.note(line.variant, splits[0])) + mark + against)
    if not labels:
        return
    labels = drawing.first(labels, "rows")
    axes = _draw_forest(drawing, labels, pd.DataFrame(points), splits)
    across = blended_transform_factory(drawing.figure.transFigure, axes.transData)
    for row, heading in headings.items():
        if row < len(labels):
            band = Rectangle((0.005, row - 0.45), 0.99, 0.9, facecolor="#EEEEEE", transform=across, in_layout=False)
            drawing.figure.add_artist(band)
            text = textwrap.shorten(one_line(heading), 115, placeholder=" …")
            drawing.figure.text(0.01, row, text, va="center", transform=across, in_layout=False)


def effects(drawing: Drawing) -> None:
    """Draws the main effects, and below them the interactions."""
    tested = [(one.effect, one.test) for one in leading_effects(drawing.results) if one.test]
    if not tested:
        return
    labels = []
    points = []
    for row, (effect, test) in enumerate(tested):
        label = effect.label if len(effect.label) <= LABEL_WIDTH else effect.label.replace(" × ", "\n× ")
        labels.append(label + (f" {OTHER_INPUTS}" if test.inputs else ""))
        kind = "main" if effect.is_main else "interaction"
        points.append(test.fields() | {"row": row, "kind": kind, "split": test.split, "is_clear": test.is_clear})
    if len({setting for effect, _ in tested for setting in effect.settings}) > 2:
        drawing.notes.append("Interactions of three factors or more are shown where clear.")
    _draw_forest(drawing, drawing.first(labels, "rows"), pd.DataFrame(points), [drawing.split])


def _draw_forest(drawing: Drawing, labels: Sequence[str], points: pd.DataFrame, splits: Sequence[str]) -> Axes:
    """Draws comparisons, each in its `row` and in the style of its `kind`. Returns the last panel."""
    points = points[points.row < len(labels)]
    panels = drawing.add_rows(labels, len(splits))
    panels[0].plot([], "o-", color=BLUE, label="Clear after Holm's adjustment")
    panels[0].plot([], "o-", color=BLUE, markerfacecolor="white", label="Not clear")
    for axes, split in zip(panels, splits, strict=True):
        axes.sharex(panels[0])
        mark_zero(axes)
        for kind, own in points[points.split == split].groupby("kind"):
            colour, marker, label = STYLES.get(kind, PLAIN)
            fills = np.where(own.is_clear, colour, "white")
            axes.hlines(own.row, own.difference_low, own.difference_high, colour, linewidth=1.1, label=label)
            axes.scatter(own.difference, own.row, 20, fills, marker=marker, edgecolors=colour, linewidths=1, zorder=3)
        axes.set(title=footnotes.split_name(drawing.results, split), xlabel=drawing.words.xlabel)
        axes.spines.left.set_visible(False)
    if any(points.inputs):
        axes.plot([], " ", label=f"{OTHER_INPUTS} Different inputs")
    drawing.add_legend()
    return axes

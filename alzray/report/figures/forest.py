"""Draws forest plots: the tables' paired differences, and a factorial's effects."""

import textwrap

from alzray.report.answers.questions import common_reference
from alzray.report.cells import Row, one_line, where
from alzray.report.figures.drawing import LABEL_WIDTH, Drawing
from alzray.report.figures.style import BLUE, GREY, VERMILION, mark_zero
from alzray.report.split import ScoredSplit

# By the kind of row: its colour, its marker, and its name in the legend.
STYLES = {"baseline": (GREY, "o", "Baseline"), "interaction": (VERMILION, "D", "Interaction")}
PLAIN = (BLUE, "o", "")

Line = tuple[str, list[Row]]  # a label, and its comparison in each split that has it. A heading has none


def differences(drawing: Drawing) -> None:
    """Draws each table's rows against their reference, below its title, with a panel for each split."""
    results = drawing.results
    minor = set(results.of_kind("baseline")) - {results.benchmark}  # far off, so they would squeeze the others
    pairs = [row for split in results.own_splits for row in split.pairs.values()]
    lines: list[Line] = []
    for name, table in results.manifest.tables.items():
        rows = [row for row in drawing.split.table_rows(table) if "verdict" in row and row["variant"] not in minor]
        if not rows or (lines and all(row["kind"] == "baseline" for row in rows)):
            continue  # its models have not run, and an earlier table has the baseline
        common = common_reference(rows)
        title = (table.title or name).rstrip(".")
        lines.append((f"{title}, against {common}" if common else title, []))
        for row in rows:
            label = row["name"] if common else f"{row['name']}\nagainst {row['against_label']}"
            lines.append((label, where(pairs, variant=row["variant"], against=row["against"])))
    _draw_forest(drawing, lines, results.own_splits)


def effects(drawing: Drawing) -> None:
    """Draws the main effects, and below them the interactions."""
    lines = []
    for row in drawing.split.leading_effects:
        label = row["label"]
        if len(label) > LABEL_WIDTH:
            label = label.replace(" × ", "\n× ")
        if row["order"] > 1:
            row["kind"] = "interaction"
        lines.append((label, [row]))
    _draw_forest(drawing, lines, [drawing.split])


def _draw_forest(drawing: Drawing, lines: list[Line], splits: list[ScoredSplit]) -> None:
    """Draws each comparison as a point with its interval, in its split's panel."""
    if not lines:
        return
    lines = drawing.first(lines, "rows")
    labels = []
    for label, rows in lines:
        if not rows:
            label = ""
        elif rows[0]["inputs"]:
            label += " †"
        labels.append(label)
    panels = drawing.add_rows(labels, len(splits))
    panels[0].plot([], "o-", color=BLUE, label="Clear after Holm's adjustment")
    panels[0].plot([], "o-", color=BLUE, markerfacecolor="white", label="Not clear")
    for axes, split in zip(panels, splits, strict=True):
        axes.sharex(panels[0])
        axes.set(title=split.title, xlabel=drawing.words.xlabel)
        axes.spines.left.set_visible(False)
        mark_zero(axes)
        for place, (_, rows) in enumerate(lines):
            for row in where(rows, split=split.name):
                colour, marker, key = STYLES.get(row["kind"], PLAIN)
                axes.plot([row["low"], row["high"]], [place, place], color=colour, label=key)
                fill = colour if row["is_clear"] else "white"
                axes.plot(row["difference"], place, marker, color=colour, markerfacecolor=fill)
    axes = panels[-1]
    for place, (heading, rows) in enumerate(lines):
        if not rows:
            # The band reaches far beyond the last panel, so as to cross the whole figure.
            axes.axhspan(place - 0.45, place + 0.45, -20, 2, fc="#EEEEEE", clip_on=False, in_layout=False, zorder=3)
            text = textwrap.shorten(one_line(heading), 115, placeholder=" …")
            axes.annotate(text, (0.01, place), xycoords=("figure fraction", "data"), va="center", in_layout=False)
    if "†" in "".join(labels):
        axes.plot([], " ", label="† Different inputs")
    drawing.add_legend()

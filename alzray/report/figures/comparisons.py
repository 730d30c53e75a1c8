"""Figures with a row per variant: metric bars, the forest plot and the controls."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import blended_transform_factory

from alzray.config.sweep import Metric
from alzray.report import footnotes
from alzray.report.cells import number, one_line
from alzray.report.comparison import OTHER_INPUTS, Comparison, comparisons_of
from alzray.report.controls import HONEST, chance_scores, control_label, controls_frame
from alzray.report.figures.drawing import MOST_ROWS, Drawing, name_rows, row_labels, which_way
from alzray.report.lines import common_reference, labels_in, lines_of
from alzray.report.results import Results, with_note
from alzray.report.style import BLUE, GREY, PALE, SKY, VERMILION, new_figure
from alzray.tasks.metric_info import METRIC_INFO

LOWEST_SHOWN = -1  # one diverged model's R² would squeeze the others
WHISKERS = {"ecolor": "black", "elinewidth": 0.7}


def metric_bars(results: Results) -> Drawing | None:
    split = results.main_split
    complete = results.complete(split)
    if not complete:
        return None
    models, baselines = ([n for n in results.of_kind(kind) if n in complete] for kind in ("model", "baseline"))
    names = models[:MOST_ROWS] + baselines
    labels, height = row_labels([results.label(name, split) for name in names])
    title = footnotes.table_heading(results, split)
    figure = new_figure(title, results.manifest.marks, height + 1.05)
    metrics = [metric for metric in results.task.metrics if metric != "balanced_accuracy"]  # which equals recall
    panels = figure.subplots(1, len(metrics))
    colours = [PALE if name in baselines else SKY for name in names]
    for axes, metric in zip(panels, metrics, strict=True):
        values = [complete[name].mean(metric) for name in names]
        spreads = [complete[name].spread(metric) for name in names] if split == "cv" else None
        axes.barh(range(len(names)), values, 0.7, xerr=spreads, color=colours, error_kw=WHISKERS)
        _score_axis(axes, results, metric)
    name_rows(panels, labels)
    keys = [Patch(color=SKY, label="Model"), Patch(color=PALE, label="Baseline")]
    figure.legend(handles=keys, loc="outside lower right", ncols=2)
    cut = f" Only the first {MOST_ROWS} models are shown." if len(models) > MOST_ROWS else ""
    macro = " All but accuracy are macro averages." if results.classes else ""
    return Drawing(figure, f"Every complete variant. {title}.{macro}{cut}")


def _score_axis(axes: Axes, results: Results, metric: Metric) -> None:
    """Call it once the bars are drawn."""
    info = METRIC_INFO[metric]
    axes.set_title(results.heading(metric) + ("" if info.higher_is_better else ", lower is better"))
    if (info.low, info.high) == (0, 1):
        axes.set_xlim(0, 1)
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
        return
    low, high = axes.get_xlim()
    axes.set_xlim(max(min(low, 0), LOWEST_SHOWN), high if math.isinf(info.high) else info.high)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.axvline(0, color="black", linewidth=0.6)


def differences(results: Results) -> Drawing | None:
    """A forest plot: each table's rows against their reference, a panel for each split."""
    splits = results.own_splits
    labels = []
    headings = []
    rows: list[list[Comparison | None]] = []
    minor = set(results.of_kind("baseline")) - {results.benchmark}  # far off, so they would squeeze the others
    for name, table in results.manifest.tables.items():
        lines = lines_of(results, table)
        shown = labels_in(results, lines)
        by_line = zip(lines, *(comparisons_of(results, lines, split) for split in splits), strict=True)
        compared = [(line, pairs) for line, *pairs in by_line if any(pairs) and line.variant not in minor]
        if not compared or (rows and all(results.variants[line.variant].kind == "baseline" for line, _ in compared)):
            continue  # its models have not run, and an earlier table has the baseline
        common = common_reference([line for line, _ in compared], shown)
        headings.append(len(rows))
        title = (table.title or name).rstrip(".")
        labels.append(f"{title}, against {common}" if common else title)
        rows.append([None] * len(splits))
        for line, pairs in compared:
            against = "" if common else f"\nagainst {shown[line.against]}"
            mark = f" {OTHER_INPUTS}" if any(pair and pair.inputs for pair in pairs) else ""
            labels.append(with_note(line.label, results.note(line.variant, splits[0])) + mark + against)
            rows.append(pairs)
    if not rows:
        return None
    cut = f" Only the first {MOST_ROWS} rows are shown." if len(rows) > MOST_ROWS else ""
    rows = rows[:MOST_ROWS]
    labels = labels[:MOST_ROWS]
    ticks, height = row_labels(["" if row in headings else label for row, label in enumerate(labels)])
    metric = footnotes.metric_word(results)
    figure = new_figure(f"Paired differences in {metric}, with 95% intervals", results.manifest.marks, height + 1.4)
    panels = figure.subplots(1, len(splits), sharex=True, squeeze=False)[0]
    for axes, split, column in zip(panels, splits, zip(*rows, strict=True), strict=True):
        placed = [(row, pair) for row, pair in enumerate(column) if pair]
        places = [row for row, _ in placed]
        values = [pair.result.difference for _, pair in placed]
        low, high = np.reshape([(pair.result.low, pair.result.high) for _, pair in placed], (-1, 2)).T
        colours = [GREY if results.variants[pair.variant].kind == "baseline" else BLUE for _, pair in placed]
        fills = [colour if pair.is_clear else "white" for colour, (_, pair) in zip(colours, placed, strict=True)]
        axes.axvline(0, color="black", linewidth=0.6)
        axes.hlines(places, low, high, colours, linewidth=1.1)
        axes.scatter(values, places, 20, facecolors=fills, edgecolors=colours, linewidths=1, zorder=3)
        across = f"Row minus reference, {results.heading(results.metric)}\n{which_way(results)}"
        axes.set(title=footnotes.split_name(results, split), xlabel=across)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.spines.left.set_visible(False)
    name_rows(panels, ticks)
    for row in (row for row in headings if row < len(rows)):
        band: dict[str, Any] = {"facecolor": "#EEEEEE", "edgecolor": "none"}
        place = blended_transform_factory(figure.transFigure, panels[0].transData)
        figure.add_artist(Rectangle((0.005, row - 0.45), 0.99, 0.9, transform=place, in_layout=False, **band))
        figure.text(
            0.01,
            row,
            textwrap.shorten(one_line(labels[row]), 115, placeholder=" …"),
            transform=place,
            va="center",
            in_layout=False,
        )
    keys = [
        Line2D([], [], color=BLUE, marker="o", label="Clear after Holm's adjustment"),
        Line2D([], [], color=BLUE, marker="o", markerfacecolor="white", label="Not clear"),
    ]
    if any(pair and results.variants[pair.variant].kind == "baseline" for row in rows for pair in row):
        keys.append(Line2D([], [], color=GREY, label="Baseline"))
    if any(pair and pair.inputs for row in rows for pair in row):
        keys.append(Line2D([], [], linestyle="", label=f"{OTHER_INPUTS} Different inputs"))
    figure.legend(handles=keys, loc="outside lower right", ncols=len(keys))
    caption = (
        f"Each row minus its reference, in {metric}. The intervals are not adjusted, so one can miss zero although "
        f"its difference is not clear after Holm's adjustment.{cut}"
    )
    return Drawing(figure, caption)


def controls(results: Results) -> Drawing | None:
    rows = controls_frame(results).query("state == 'complete'")
    if (rows.mistake == HONEST).all():
        return None
    alone = (rows.mistake == HONEST).sum() == 1 and rows.mistake.is_unique  # so the mistake can name the row
    labels, height = row_labels(
        [
            with_note(f"With {row['mistake']}", row["note"])
            if alone and row["mistake"] != HONEST
            else control_label(row)
            for row in rows.to_dict("records")
        ]
    )
    figure = new_figure("Controls: what each mistake would have claimed", results.manifest.marks, 1.3 * height + 1.1)
    panels = figure.subplots(1, 2)
    looks: dict[bool, dict[str, Any]] = {
        True: {"facecolor": SKY},
        False: {"facecolor": "#F5CFB0", "edgecolor": VERMILION, "hatch": "///"},
    }
    for axes, (metric, chance) in zip(panels, chance_scores(results).items(), strict=True):
        for place, row in enumerate(rows.to_dict("records")):
            axes.barh(place, row[metric], 0.65, linewidth=0, **looks[row["mistake"] == HONEST])
            text = number(row[metric], results.digits(metric))
            axes.text(1.04, place, text, va="center", transform=axes.get_yaxis_transform())
        axes.hlines(range(len(rows)), rows[f"{metric}_low"], rows[f"{metric}_high"], "black", linewidth=0.8)
        axes.axvline(chance, color="black", linewidth=0.8, linestyle="--")
        _score_axis(axes, results, metric)
    name_rows(panels, labels)
    keys = [
        Patch(label="Honest", linewidth=0, **looks[True]),
        Patch(label="Deliberate mistake", linewidth=0, **looks[False]),
        Line2D([], [], color="black", linewidth=0.8, label="95% interval"),
        Line2D([], [], color="black", linewidth=0.8, linestyle="--", label="Chance"),
    ]
    figure.legend(handles=keys, loc="outside lower right", ncols=4)
    caption = "The honest model beside its controls. Those that split slices at random are scored by slice."
    return Drawing(figure, f"{caption} {footnotes.split_name(results, results.main_split)}.")

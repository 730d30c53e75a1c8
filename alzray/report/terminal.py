"""The few columns that matter, in 80 characters."""

from collections.abc import Iterator, Sequence

import pandas as pd
from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from alzray.config.sweep import Metric
from alzray.report import effects, footnotes
from alzray.report.cells import ABSENT, Panel, marked, mean_and_sd, number, one_line, p_text, signed, span
from alzray.report.comparison import OTHER_INPUTS
from alzray.report.controls import control_label, controls_table
from alzray.report.findings import what_the_mri_adds
from alzray.report.leaderboard import leaderboard
from alzray.report.limits import what_limits, why_these_seeds
from alzray.report.lines import TableRow, lines_of
from alzray.report.results import Results, with_note
from alzray.report.sheet import ReportTable
from alzray.report.tables import external_table, extra_heading, extra_text, split_frame
from alzray.report.training import what_to_change, what_was_cut_short
from alzray.report.tuning import untuned, what_tuning_found
from alzray.tasks.metric_info import METRIC_INFO

LEADERS = 10
NUMBER_WIDTH = len("+0.000 to +0.000")


def show_tables(results: Results, console: Console) -> None:
    for title, panel in _panels(results):
        console.print()
        console.print(Text(one_line(marked(title, results.manifest.marks)), style="bold"))
        console.print(_grid(panel))
        console.print(Text(one_line(panel.heading), style="dim"))
    if results.fused:
        console.print(Text("\n" + one_line(marked(" ".join(what_the_mri_adds(results)), results.manifest.marks))))
    for part in (why_these_seeds, what_limits, what_tuning_found, what_to_change, what_was_cut_short, untuned):
        for paragraph in part(results):
            console.print(Text("\n" + one_line(paragraph)))


def _panels(results: Results) -> Iterator[tuple[str, Panel]]:
    shown = set()
    for name, table in results.manifest.tables.items():
        lines = lines_of(results, table)
        shown |= {line.variant for line in lines}
        yield table.title or name, _sweep_panel(results, lines, table.extras[:1])
    if others := [name for name in results.of_kind("model") if name not in shown]:
        lines = [TableRow(name, results.variants[name].label, against=None) for name in others]
        yield "Variants in no table", _sweep_panel(results, lines, extras=())
    if leading := effects.leading_effects(results):
        legend = [f"{footnotes.mean_heading(results, results.main_split)}, in {footnotes.directed_metric(results)}."]
        legend += [effects.MEANING, *effects.effect_notes(results)]
        yield effects.TITLE, effects.effects_panel(leading, " ".join(legend), results.digits())
    if sheet := external_table(results):
        yield sheet.title, _external_panel(results, sheet.data)
    if sheet := controls_table(results):
        yield sheet.title, _controls_panel(results, sheet)
    if sheet := leaderboard(results):
        yield sheet.title, _leaderboard_panel(sheet)


def _external_panel(results: Results, frame: pd.DataFrame) -> Panel:
    metric = results.metric
    second = _second_metric(results)
    rows = [
        [
            with_note(row["label"], row["note"]),
            number(row[metric], results.digits()) if row["state"] == "complete" else row["state"],
            span(row[f"{metric}_low"], row[f"{metric}_high"], results.digits()),
            number(row[second], results.digits(second)),
        ]
        for row in frame.to_dict("records")
    ]
    columns = ["Model", results.heading(metric), "95% interval", METRIC_INFO[second].short]
    legend = [f"{footnotes.mean_heading(results, 'external')}.", *footnotes.small_classes(results, ["external"])]
    return Panel(" ".join(legend), columns, rows)


def _controls_panel(results: Results, sheet: ReportTable) -> Panel:
    first, _, last = results.task.main_metrics
    rows = [
        [
            control_label(row),
            row["mistake"],
            number(row[last], results.digits(last)),
            number(row[first], results.digits(first)) if row["state"] == "complete" else row["state"],
        ]
        for row in sheet.data.to_dict("records")
    ]
    columns = ["Model", "Mistake", METRIC_INFO[last].short, METRIC_INFO[first].short]
    return Panel(f"{sheet.notes[0]} Those that split slices are scored by slice.", columns, rows)


def _leaderboard_panel(sheet: ReportTable) -> Panel:
    """The settings share one column, so that any number of them fits."""
    whole = sheet.panels[0]
    rows = [[row[0], ", ".join(row[1:-3]), *row[-3:]] for row in whole.rows[:LEADERS]]
    legend = f"{whole.heading}. The first {len(rows)} of {len(whole.rows)} candidates. {sheet.notes[-1]}"
    return Panel(legend, ["Rank", ", ".join(whole.columns[1:-3]), *whole.columns[-3:]], rows)


def _second_metric(results: Results) -> Metric:
    if results.classes:
        return "accuracy" if results.metric == "balanced_accuracy" else "balanced_accuracy"
    return "r2" if results.metric == "mae" else "mae"


def _sweep_panel(results: Results, lines: Sequence[TableRow], extras: Sequence[str]) -> Panel:
    metric = results.metric
    main, *others = results.own_splits
    frame = split_frame(results, lines, main, extras)
    second = _second_metric(results)
    digits = results.digits()
    columns = {
        "Model": [with_note(label, note) for label, note in zip(frame.label, frame.note, strict=True)],
        results.heading(metric): [
            mean_and_sd(row[metric], row[f"{metric}_sd"], digits) if row["state"] == "complete" else row["state"]
            for row in frame.to_dict("records")
        ],
    }
    columns |= {extra_heading(results, extra): [extra_text(extra, value) for value in frame[extra]] for extra in extras}
    if not extras:
        columns[METRIC_INFO[second].short] = [number(value, results.digits(second)) for value in frame[second]]
    legend = f"{footnotes.table_heading(results, main)}."
    if not METRIC_INFO[metric].higher_is_better:
        legend += f" A lower {METRIC_INFO[metric].word} is better."
    if references := list(frame.against.dropna().unique()):
        clear = frame.verdict.isin(["better", "worse"])
        marks = [OTHER_INPUTS if inputs else " " for inputs in frame.inputs]
        columns["Diff."] = [signed(gap, digits) + mark for gap, mark in zip(frame.difference, marks, strict=True)]
        columns["p"] = [p_text(p) + ("*" if is_clear else " ") for p, is_clear in zip(frame.p_holm, clear, strict=True)]
        against = results.variants[references[0]].label if len(references) == 1 else "each row's own reference"
        legend += f" Diff. is against {against}; p is Holm-adjusted, and only * marks a clear difference."
        legend = " ".join([legend, *footnotes.other_inputs(results, frame)])
    for split in others:
        scores = [(line.variant, results.predictions.get((line.variant, split))) for line in lines]
        missing = {name: ABSENT if results.state(name, main) != "complete" else "incomplete" for name, _ in scores}
        columns["Test"] = [number(own.mean(metric), digits) if own else missing[name] for name, own in scores]
        legend += f" {footnotes.mean_heading(results, split)}; that column is {footnotes.metric_word(results)}."
    legend = " ".join([legend, *footnotes.small_classes(results, results.own_splits)])
    return Panel(legend, list(columns), list(zip(*columns.values(), strict=True)))


def _grid(panel: Panel) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, (name, numeric) in enumerate(zip(panel.columns, panel.numeric, strict=True)):
        # Only the names wrap, and they fold: a number is never cut short.
        width = max((len(row[index]) for row in panel.rows), default=0)
        is_number = numeric and width <= NUMBER_WIDTH
        justify: JustifyMethod = "right" if is_number else "left"
        grid.add_column(Text(one_line(name)), justify=justify, min_width=width if is_number else 0, overflow="fold")
    for row in panel.rows:
        grid.add_row(*(Text(one_line(cell) + (" " if cell.endswith(" ") else "")) for cell in row))
    return grid

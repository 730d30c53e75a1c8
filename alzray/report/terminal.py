"""The few columns that matter, in 80 characters."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from alzray.report import footnotes
from alzray.report.metrics import METRIC_NAMES
from alzray.report.results import Results, with_note
from alzray.report.sheet import ABSENT, Panel, marked, mean_and_sd, number, one_line, p_text, signed
from alzray.report.tables import EXTRAS, extra_text, lines_of, split_frame
from alzray.runs.folder import RunFolder


def show_tables(run: RunFolder, console: Console) -> None:
    results = Results(run)
    for title, panel in _panels(results):
        console.print()
        console.print(Text(one_line(marked(title, results.manifest.marks)), style="bold"))
        console.print(_grid(panel))
        console.print(Text(one_line(panel.heading), style="dim"))


def _panels(results: Results) -> Iterator[tuple[str, Panel]]:
    for name, table in results.manifest.tables.items():
        yield table.title or name, _sweep_panel(results, name)


def _sweep_panel(results: Results, name: str) -> Panel:
    table, metric = results.manifest.tables[name], results.metric
    lines, extras = lines_of(results, table), table.extras[:1]
    main, *others = results.own_splits
    frame = split_frame(results, lines, main, extras)
    second = "accuracy" if metric == "balanced_accuracy" else "balanced_accuracy"
    columns = {
        "Model": [with_note(label, note) for label, note in zip(frame.label, frame.note, strict=True)],
        METRIC_NAMES[metric]: [
            mean_and_sd(row[metric], row[f"{metric}_sd"]) if row["state"] == "complete" else row["state"]
            for row in frame.to_dict("records")
        ],
    }
    columns |= {EXTRAS[extra][0]: [extra_text(extra, value) for value in frame[extra]] for extra in extras}
    if not extras:
        columns["Acc." if second == "accuracy" else "Bal. acc."] = list(map(number, frame[second]))
    legend = f"{footnotes.table_heading(results, main)}."
    if references := list(frame.against.dropna().unique()):
        clear = frame.verdict.isin(["better", "worse"])
        columns["Diff."] = list(map(signed, frame.difference))
        columns["p"] = [p_text(p) + ("*" if is_clear else " ") for p, is_clear in zip(frame.p_holm, clear, strict=True)]
        against = results.variants[references[0]].label if len(references) == 1 else "each row's own reference"
        legend += f" Diff. is against {against}; p is Holm-adjusted, and only * marks a clear difference."
    for split in others:
        scores = [(line.variant, results.scores.get((line.variant, split))) for line in lines]
        missing = {name: ABSENT if results.state(name, main) != "complete" else "incomplete" for name, _ in scores}
        columns["Test"] = [number(own.pooled(metric)) if own else missing[name] for name, own in scores]
        legend += f" {footnotes.pooled_heading(results, split)} {footnotes.metric_word(results)}."
    if results.manifest.task.small:
        legend += f" {footnotes.scoring(results)[-1]}"
    return Panel(legend, list(columns), list(zip(*columns.values(), strict=True)))


def _grid(panel: Panel) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, (name, numeric) in enumerate(zip(panel.columns, panel.numeric, strict=True)):
        # Only the names wrap, and they fold: a figure is never cut short.
        width = max((len(row[index]) for row in panel.rows), default=0) if numeric else None
        justify = "right" if numeric else "left"
        grid.add_column(Text(one_line(name)), justify=justify, min_width=width, overflow="fold")  # type: ignore[arg-type]
    for row in panel.rows:
        grid.add_row(*(Text(one_line(cell) + " " * cell.endswith(" ")) for cell in row))
    return grid

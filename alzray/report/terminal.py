"""The few columns that matter, in 80 characters."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from alzray.report.answers.findings import findings
from alzray.report.cells import ABSENT, Panel, Rows, marked, one_line
from alzray.report.results import Results
from alzray.report.split import OTHER_INPUTS
from alzray.report.tables import comparisons, controls
from alzray.report.tables.leaderboard import leaderboard
from alzray.report.tables.variants import add_extras, tested_score
from alzray.tasks.metric_info import METRIC_INFO

LEADERS = 10
NUMBER_WIDTH = len("+0.000 to +0.000")


def show_tables(results: Results, console: Console) -> None:
    """Prints each table with its legend below it, and then the findings that a user can act on."""
    marks = results.manifest.marks
    for title, panel, legend in _tables(results):
        if panel.rows:
            console.print(f"\n{one_line(marked(title, marks))}", style="bold")
            console.print(_grid(panel))
            console.print(" ".join(legend), style="dim")
    found = findings(results)
    of_mri = [marked(text, marks) for text in found["what_the_mri_adds"] if results.fused]
    for paragraph in of_mri + found["in_the_terminal"]:
        console.print(f"\n{paragraph}")


def _tables(results: Results) -> Iterator[tuple[str, Panel, list[str]]]:
    """Each table's title, panel and legend."""
    split = results.main
    metrics = results.task.main_metrics
    short = {metric: {f"{metric}_text": METRIC_INFO[metric].short} for metric in metrics}
    # A second score, which says more than how the subjects rank.
    second = next((short[one] for one in metrics if one != results.metric and not METRIC_INFO[one].by_rank), {})

    listed = set()
    for name, table in results.manifest.tables.items():
        rows = split.table_rows(table)
        listed |= {row["variant"] for row in rows}
        yield table.title or name, *_variants(results, rows, add_extras(results, rows, table.extras[:1]) or second)
    rows = [dict(split.variants[name]) for name in results.models if name not in listed]
    yield "Variants in no table", *_variants(results, rows, second)

    rows = [row for row in split.effects if row["order"] < 3 or row["is_clear"]]
    yield comparisons.EFFECTS_TITLE, Panel.select(rows, comparisons.EFFECT), results.notes("effects_legend", rows)

    if results.manifest.external:
        rows = results.splits[-1].table_rows(results.external_table)
        title = f"External validation on {results.manifest.external.name}"
        yield title, Panel.select(rows, tested_score(results) | second), results.notes("external_legend")

    shown = {"name": "Model", "mistake": "Mistake"} | short[metrics[-1]] | short[metrics[0]]
    yield controls.TITLE, Panel.select(controls.control_rows(results), shown), results.notes("controls_legend")

    sheet = leaderboard(results)
    for whole in sheet.panels:
        # The settings share one column, so that any number of them fits.
        columns, *leaders = (
            [row[0], ", ".join(row[1:-3]), *row[-3:]] for row in (whole.columns, *whole.rows[:LEADERS])
        )
        legend = [f"{whole.heading}. The first {len(leaders)} of {len(whole.rows)} candidates.", sheet.notes[-1]]
        yield sheet.title, Panel("", columns, leaders), legend


def _variants(results: Results, rows: Rows, further: dict[str, str]) -> tuple[Panel, list[str]]:
    """A sweep's table on the main split, with one further column and with the test's score, and its legend."""
    shown = {"name": "Model", f"{results.metric}_with_sd": results.heading()} | further
    references = list({results.labels[row["against"]] for row in rows if "against" in row})
    if references:
        shown |= {"difference_text": "Diff.", "p_text": "p"}
        for row in rows:  # a space where there is no mark, so that the digits line up
            row["difference_text"] = row.get("difference_text", ABSENT) + (OTHER_INPUTS if row["inputs"] else " ")
            row["p_text"] = row.get("p_text", ABSENT) + ("*" if row.get("is_clear") else " ")
    for test in results.own_splits[1:]:
        shown["test"] = "Test"
        for row in rows:
            if "shortfall" not in row:
                tested = test.variants[row["variant"]]
                row["test"] = tested.get(f"{results.metric}_text", tested["state"])
    return Panel.select(rows, shown), results.notes("variants_legend", rows, references)


def _grid(panel: Panel) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for numeric, (name, *cells) in zip(panel.numeric, panel.by_column, strict=True):
        # Only the names wrap, and they fold: a number is never cut short.
        width = max(map(len, cells))
        if numeric and width <= NUMBER_WIDTH:
            grid.add_column(one_line(name), justify="right", min_width=width, overflow="fold")
        else:
            grid.add_column(one_line(name), overflow="fold")
    for row in panel.rows:
        grid.add_row(*(one_line(cell) + (" " if cell.endswith(" ") else "") for cell in row))
    return grid

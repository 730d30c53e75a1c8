"""The few columns that matter, in 80 characters."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from alzray.config.sweep import TableSettings
from alzray.report import comparisons, controls, footnotes
from alzray.report.cells import ABSENT, Panel, Row, marked, one_line
from alzray.report.findings import findings
from alzray.report.leaderboard import leaderboard
from alzray.report.prose import paragraphs
from alzray.report.results import Results
from alzray.report.rows import OTHER_INPUTS, effect_rows, table_rows, variant_rows, where
from alzray.report.tables import add_extras
from alzray.tasks.metric_info import METRIC_INFO

LEADERS = 10
NUMBER_WIDTH = len("+0.000 to +0.000")


def show_tables(results: Results, console: Console) -> None:
    """Prints each table with its legend below it, and then the findings that a user can act on."""
    marks = results.manifest.marks
    for title, panel in _panels(results):
        console.print()
        console.print(Text(one_line(marked(title, marks)), style="bold"))
        console.print(_grid(panel))
        console.print(Text(" ".join(paragraphs(panel.heading)), style="dim"))
    found = findings(results)
    of_mri = [marked(text, marks) for text in found["what_the_mri_adds"] if results.fused]
    for paragraph in of_mri + found["in_the_terminal"]:
        console.print(Text(f"\n{paragraph}"))


def _panels(results: Results) -> Iterator[tuple[str, Panel]]:
    """Each table's title and panel. A panel's heading is its legend."""
    text = footnotes.words_on(results, "notes")
    metric = results.metric
    # A second score, which says more than how the subjects rank.
    second = next(one for one in results.task.main_metrics if one != metric and not METRIC_INFO[one].by_rank)
    second_column = {f"{second}_text": METRIC_INFO[second].short}

    unlisted = results.of_kind("model")
    for name, table in results.manifest.tables.items():
        rows = table_rows(results, table, results.main_split)
        yield (
            table.title or name,
            _variants(results, rows, add_extras(results, rows, table.extras[:1]) or second_column),
        )
        unlisted = [variant for variant in unlisted if variant not in [row.variant for row in table.rows]]
    if unlisted:
        rows = table_rows(results, TableSettings(rows=unlisted), results.main_split)[: len(unlisted)]
        yield "Variants in no table", _variants(results, rows, second_column)

    rows = effect_rows(results, results.main_split)
    if rows:
        heading = f"{footnotes.mean_heading(results, results.main_split)}, in {footnotes.directed_metric(results)}."
        legend = heading + text.effects_meaning + text.effects_caveats(rows)
        leading = [row for row in rows if row["order"] < 3 or row["is_clear"]]
        yield comparisons.EFFECTS_TITLE, Panel.select(legend, leading, comparisons.EFFECT)
    if results.manifest.external:
        rows = table_rows(results, results.external_table, "external")
        shown = {"name": "Model", f"{metric}_text": results.heading(metric), f"{metric}_interval": "95% interval"}
        legend = f"{footnotes.mean_heading(results, 'external')}." + text.small_classes(["external"])
        yield (
            f"External validation on {results.manifest.external.name}",
            Panel.select(legend, rows, shown | second_column),
        )
    rows = controls.control_rows(results)
    if rows:
        first, *_, last = results.task.main_metrics
        shown = {"name": "Model", "mistake": "Mistake"} | {
            f"{one}_text": METRIC_INFO[one].short for one in (last, first)
        }
        yield (
            controls.TITLE,
            Panel.select(f"{text.controls_meaning} Those that split slices are scored by slice.", rows, shown),
        )
    sheet = leaderboard(results)
    if sheet:
        # The settings share one column, so that any number of them fits.
        (whole,) = sheet.panels
        columns, *leaders = (
            [row[0], ", ".join(row[1:-3]), *row[-3:]] for row in (whole.columns, *whole.rows[:LEADERS])
        )
        legend = f"{whole.heading}. The first {len(leaders)} of {len(whole.rows)} candidates. {sheet.notes[-1]}"
        yield sheet.title, Panel(legend, columns, leaders)


def _variants(results: Results, rows: list[Row], further: dict[str, str]) -> Panel:
    """A sweep's table on the main split, with one further column, and with the test's score."""
    metric = results.metric
    shown = {"name": "Model", f"{metric}_with_sd": results.heading(metric)} | further
    references = {results.labels[row["against"]] for row in rows if "against" in row}
    if references:
        shown |= {"difference_text": "Diff.", "p_text": "p"}
        for row in rows:  # a space where there is no mark, so that the digits line up
            row["difference_text"] = row.get("difference_text", ABSENT) + (OTHER_INPUTS if row["inputs"] else " ")
            row["p_text"] = row.get("p_text", ABSENT) + ("*" if row.get("is_clear") else " ")
    test_heading = ""
    if "test" in results.splits[1:]:
        test_heading = footnotes.mean_heading(results, "test")
        shown["test"] = "Test"
        tested = variant_rows(results, "test")
        for row in where(rows, state="complete"):
            row["test"] = tested[row["variant"]].get(f"{metric}_text", "incomplete")
    heading = footnotes.table_heading(results, results.main_split)
    legend = footnotes.words_on(results, "notes").in_the_terminal(rows, heading, references, test_heading)
    return Panel.select(legend, rows, shown)


def _grid(panel: Panel) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for numeric, (name, *cells) in zip(panel.numeric, panel.by_column, strict=True):
        # Only the names wrap, and they fold: a number is never cut short.
        width = max(map(len, cells), default=0)
        if numeric and width <= NUMBER_WIDTH:
            grid.add_column(Text(one_line(name)), justify="right", min_width=width, overflow="fold")
        else:
            grid.add_column(Text(one_line(name)), overflow="fold")
    for row in panel.rows:
        grid.add_row(*(Text(one_line(cell) + (" " if cell.endswith(" ") else "")) for cell in row))
    return grid

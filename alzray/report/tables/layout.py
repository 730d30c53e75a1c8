"""Makes a table from its rows, the columns of its CSV file, and the headings of those that are shown."""

from collections.abc import Iterable

from pandas import DataFrame

from alzray.config.sweep import Metric
from alzray.report.cells import Panel, Rows
from alzray.report.footnotes import notes
from alzray.report.formats.sheet import ReportTable
from alzray.report.results import Results
from alzray.report.rows import where

TEST = {
    "difference_text": "Difference",
    "interval_text": "95% interval",
    "p_text": "p (Holm)",
    "verdict_text": "Verdict",
}
TEST_VALUES = ["difference", "difference_low", "difference_high", "p", "p_holm", "verdict"]


def lay_out(
    results: Results, name: str, title: str, rows: Rows, values: list[str], shown: dict[str, str]
) -> ReportTable:
    """A table whose notes are the macro `name` of `templates/notes.jinja`."""
    return ReportTable(title, data_of(rows, values), panels_of(results, rows, shown), notes(results, name, rows))


def panels_of(results: Results, rows: Rows, shown: dict[str, str]) -> list[Panel]:
    """Shows each row under its `panel`, unless that is None."""
    headings = dict.fromkeys(row["panel"] for row in rows if row["panel"])
    return [Panel.select(where(rows, panel=heading), shown, heading, results.digits()) for heading in headings]


def data_of(rows: Rows, values: list[str]) -> DataFrame:
    """The columns of a CSV file. A count of subjects stays whole beside a missing one."""
    data = DataFrame(rows, columns=values)
    return data.astype({"subjects": "Int64"}) if {"state", "subjects"} <= set(values) else data


def score_headings(results: Results, metrics: Iterable[Metric], form: str) -> dict[str, str]:
    """The headings of some scores, by their entry in a row. `form` is one of the endings of `rows.score_cells`."""
    return {f"{metric}_{form}": results.heading(metric) for metric in metrics}


def with_ends(*scores: str) -> list[str]:
    """The columns of some scores and their intervals."""
    return [name + end for name in scores for end in ("", "_low", "_high")]

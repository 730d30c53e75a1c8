"""The rows of a run's tables, and what each is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from alzray.config.sweep import RowSettings, TableSettings
from alzray.report.results import Results


@dataclass(frozen=True)
class TableRow:
    """A table's row, with the table's defaults filled in."""

    variant: str
    label: str
    against: str | None


def lines_of(results: Results, table: TableSettings) -> list[TableRow]:
    named = {row.variant for row in table.rows}
    rows = [*table.rows, *(RowSettings(variant=name) for name in results.of_kind("baseline") if name not in named)]
    ordinary = set(results.ordinary)
    return [
        TableRow(row.variant, row.label or results.variants[row.variant].label, row.against or table.against)
        for row in rows
        if row.variant in ordinary
    ]


def labels_in(results: Results, lines: list[TableRow]) -> dict[str, str]:
    """Every variant's label, as a table with these lines gives it."""
    return {name: record.label for name, record in results.variants.items()} | {n.variant: n.label for n in lines}


def common_reference(lines: Sequence[TableRow], labels: Mapping[str, str]) -> str:
    """Words that follow "against", and hold for all these compared lines. Empty if each needs its own."""
    references = [labels[line.against or ""] for line in lines]
    if len(set(references)) == 1:
        return references[0]
    if lines and all(line.against == above.variant for above, line in pairwise(lines)):
        return f"{references[0]}, and then the row above"
    return ""


def external_layout(results: Results) -> TableSettings:
    """Every variant, against the first reference that was scored on the external cohort."""
    references = [
        *(table.against for table in results.manifest.tables.values()),
        "clinical_only",
        results.best_constant,
    ]
    against = next((name for name in references if (name, "external") in results.predictions), None)
    return TableSettings(rows=tuple(RowSettings(variant=name) for name in results.ordinary), against=against)

"""What a reading used of a study's files, and what it left out. Both are worked out from its result."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from alzray.cohort.cohort import LeftOut
from alzray.cohort.names import column_key, grouped, natural
from alzray.cohort.selection import ANOTHER_VERSION, usable
from alzray.cohort.study import Column, Study
from alzray.cohort.tables.table import SourceColumn, SourceRow
from alzray.errors import InputError


class Usage:
    """The tables' columns that gave some scan a value, and the impossible values that were passed over."""

    def __init__(self, study: Study, scans: pd.DataFrame, columns: Iterable[Column]) -> None:
        settings = study.settings
        self.columns: set[SourceColumn] = set()
        self._impossible: set[tuple[SourceColumn, SourceRow]] = set()
        for_selection = [study.diagnosis_columns, *study.also_read, *zip(settings.keep)]
        for_selection += [column.headers for column in study.demographics]
        as_features = [column.headers for column in columns] + [[settings.site or ""]]
        for scan in scans.itertuples():
            self.columns.update(cell.column for cell in (scan.label_cell, scan.cause_cell) if cell)
            for names in for_selection if scan.left_out else for_selection + as_features:
                self._look(scan.record.places(names))
            for row in scan.later:
                self._look(([row], name) for name in (*study.tables.ratings, *study.diagnosis_columns))
        self.tables = {column.table for column in self.columns}
        self.impossible = Counter(column.name for column, _ in self._impossible)

    def _look(self, places: Iterable[tuple[Sequence[SourceRow], str]]) -> None:
        """Follow the search for one value, up to the column that has it."""
        for rows, name in places:
            for row in rows:
                column = row.table.contents.get(column_key(name))
                if column and row.cell(name):
                    self.columns.add(column)
                    return
                if column and column.stated(row):
                    self._impossible.add((column, row))


def account(study: Study, scans: pd.DataFrame) -> tuple[LeftOut, ...]:
    """Every row and image that no usable scan draws on, under the first reason that applies."""
    fates: dict[Any, tuple[str, str]] = {}  # each row's and image's reason, and its name
    for scan in usable(scans).itertuples():
        fates |= dict.fromkeys([*scan.record.all_rows, *scan.images], ("", ""))
    for later in usable(scans).later:
        for row in later:
            fates.setdefault(row, ("a later visit, which gives no input", _place(row)))
    for scan in sorted(scans.sort_index().itertuples(), key=lambda scan: natural(scan.name)):
        detail = f": {scan.problem}" if scan.problem else ""
        for row in scan.record.all_rows:
            fates.setdefault(row, (scan.left_out, scan.name + detail))
        for image in scan.images:
            fates.setdefault(image, (scan.left_out, f"{image}{detail}"))
        fates |= {image: (ANOTHER_VERSION, str(image)) for image in scan.other_images}
    for table in study.tables.all:
        for row in table.rows:
            fates.setdefault(
                row, ("repeats another row" if row in study.repeats else "belongs to no scan", _place(row))
            )
    for image in study.files.images:
        fates.setdefault(image, ("not the image of any scan", str(image)))
    for image in study.files.found.images:
        fates.setdefault(image, ("does not fit `files`", str(image)))

    names = grouped(((isinstance(item, SourceRow), reason), name) for item, (reason, name) in fates.items() if reason)
    groups = [LeftOut("rows" if is_row else "images", reason, tuple(own)) for (is_row, reason), own in names.items()]
    return tuple(sorted(groups, key=lambda group: (group.what != "rows", -len(group.names), group.reason)))


def _place(row: SourceRow) -> str:
    return f"{row.table.path.name}, line {row.line}"


def some_usable(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """The usable scans. Raises InputError, with the reasons, if there is none."""
    if len(usable(scans)):
        return usable(scans)
    reasons = "; ".join(
        f"{len(group.names)} {group.what}: {group.reason} (such as {group.names[0]})"
        for group in account(study, scans)[:8]
    )
    raise InputError(
        f"{study.files.source.path}: no scan can be used. {reasons}. Check that the table's names are those of the "
        "image files or folders, and the cohort file's label and filters."
    )

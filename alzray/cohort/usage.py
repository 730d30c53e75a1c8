"""Which of a study's tables and columns a reading used, and notes on the others. They name no subject."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from alzray.cohort.names import column_key, first_few, grouped
from alzray.cohort.selection import usable
from alzray.cohort.study import Column, Study
from alzray.cohort.tables.ranges import IDENTIFIERS
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.cohort.visits.times import is_date_part

_TABLES_SHOWN = 6
_COLUMNS_SHOWN = 20


class Usage:
    """The tables and columns that gave some scan a value, and the impossible values that were passed over."""

    def __init__(self, study: Study, scans: pd.DataFrame, features: Iterable[Column]) -> None:
        settings = study.settings
        self.study = study
        self._columns = {cell.column for cell in (*scans.label_cell, *scans.cause_cell) if cell}
        self._impossible: set[tuple[str, SourceRow]] = set()
        self._joined = {row.table for record in usable(scans).record for row in record.all_rows}
        for_selection = [study.diagnosis_columns, *study.also_read, *([name] for name in settings.keep)]
        for_selection += [column.headers for column in study.demographics]
        as_features = [column.headers for column in features] + [[settings.site or ""]]
        for scan in scans.itertuples():
            if scan.diagnosis or scan.unlabelled:  # nothing is read of a scan that is excluded or has no image
                for names in for_selection if scan.left_out else for_selection + as_features:
                    self._look(scan.record.places(names))
            if scan.later and not scan.left_out:
                # A later CDR counts only against a first one.
                ratings = study.tables.ratings if scan.record.cell(*study.tables.ratings) else ()
                for row in scan.later:
                    self._look(([row], name) for name in (*ratings, *study.diagnosis_columns))
        self.tables = {column.table for column in self._columns}

    def _look(self, places: Iterable[tuple[Sequence[SourceRow], str]]) -> None:
        """Follow the search for one value, up to the column that has it."""
        for rows, name in places:
            for row in rows:
                column = row.table.contents.get(column_key(name))
                if column and row.cell(name):
                    self._columns.add(column)
                    return
                if column and column.stated(row):
                    self._impossible.add((column.name, row))

    def notes(self, feature_names: Iterable[str]) -> Iterator[str]:
        """Tell the user of the values that are read as missing, and of the tables and columns that add nothing."""
        for column, count in sorted(Counter(column for column, _ in self._impossible).items()):
            yield f"{column} cannot be what the table gives, so {count:,} of its values are read as missing."
        failed = self.study.tables.failed_segmentations
        if failed:
            yield f"In {failed:,} rows, measures failed their quality control and are read as missing."
        yield from self._idle_tables()

        used = {column_key(column.name) for column in self._columns}.union(map(column_key, feature_names))
        joined_by = self.study.joined_by
        adding = {
            table.columns: table for table in self.study.tables.all if table in joined_by and table in self.tables
        }
        for table in adding.values():
            keys = {column_key(joined_by[table]), *(key for key, kind in table.ranges.items() if kind is IDENTIFIERS)}
            idle = [name for name in table.all_names if column_key(name) not in used | keys and not is_date_part(name)]
            if idle:
                yield (
                    f"Nothing uses these columns of {self._name_of(table)}: {first_few(idle, _COLUMNS_SHOWN)}. "
                    "List those that you want under `features`."
                )

    def _idle_tables(self) -> Iterator[str]:
        tables = self.study.tables
        # Many files of one name, a file for each scan, are spoken of together.
        for stack in grouped((table.columns, table) for table in tables.optional).values():
            idle = set(stack) - self.tables
            if not idle or len(stack) > max(len(idle), _TABLES_SHOWN):
                continue
            names = first_few(sorted(set(map(self._name_of, idle))), _TABLES_SHOWN)
            if idle & self._joined:
                yield f"{names} adds nothing: no value of it is used. List the columns that you want under `features`."
            else:
                yield f"{names} adds nothing: none of its rows belongs to a scan that is used."
        if self.tables.isdisjoint(tables.regions) and any(path.suffix == ".stats" for path in tables.files.listed):
            yield (
                "The aseg.stats files add nothing: their folders name no scan, or `features` lists none of their "
                "regions."
            )
        elif not tables.regions and tables.files.found.aseg_stats:
            yield "There are aseg.stats files among the images. To use their volumes, list their folder under `table`."

    def _name_of(self, table: SourceTable) -> str:
        """Name a table by its pattern in the cohort file, since one subject's file may be named after them."""
        patterns = (Path(written).name or "*" for written in self.study.settings.table)
        name = next(filter(table.path.match, patterns), table.path.name)
        for subject in self.study.scans.subject:
            if len(subject) > 2:  # a shorter ID is found in any name
                name = name.replace(subject, "*")
        return name

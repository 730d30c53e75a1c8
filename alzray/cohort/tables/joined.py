"""All that a study's tables say about one scan."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from alzray.cohort.meanings import is_lasting
from alzray.cohort.names import column_key, tidy, value_key
from alzray.cohort.tables.table import MISSING, Cell, SourceRow
from alzray.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class RowGroup:
    """Rows of one table that are equally near a scan. They may fill each other's gaps, but not disagree."""

    rows: tuple[SourceRow, ...]
    only: frozenset[str] | None = None  # the keys of the columns that hold for this scan; None for all

    def cell(self, *names: str) -> Cell | None:
        for name in names:
            if self.only is not None and column_key(name) not in self.only:
                continue
            cells = [cell for row in self.rows if (cell := row.cell(name))]
            for other in cells[1:]:
                if other.key != cells[0].key:
                    raise _contradiction(cells[0].row, other.row, "one visit", other.position)
            if cells:
                return cells[0]
        return None


@dataclass(frozen=True)
class JoinedRows:
    """A scan's rows, from the most to the least relevant.

    Rows are compared only when a value is asked for, so a clash that touches no scan's values stops nothing.
    """

    groups: tuple[RowGroup, ...] = ()

    @classmethod
    def of(cls, rows: Iterable[SourceRow]) -> "JoinedRows":
        """Rows that are all about the same thing. Tables with the same columns are one table."""
        by_table: dict[tuple[str, ...], list[SourceRow]] = defaultdict(list)
        for row in rows:
            by_table[row.table.columns].append(row)
        return cls(tuple(RowGroup(tuple(by_table[columns])) for columns in sorted(by_table)))

    @classmethod
    def one_by_one(cls, rows: Iterable[SourceRow]) -> "JoinedRows":
        """Rows that may disagree, in an order that follows from their content."""
        ordered = sorted(rows, key=lambda row: (row.table.columns, sorted(row.texts)))
        return cls(tuple(RowGroup((row,)) for row in ordered))

    @classmethod
    def around(cls, day: float, dated: Iterable[tuple[float, SourceRow]], window: float) -> "JoinedRows":
        """The rows within the window, the nearest first."""
        by_day: dict[float, list[SourceRow]] = defaultdict(list)
        for when, row in dated:
            by_day[when].append(row)
        visits = nearest_first(day, by_day.items(), window)
        return cls(tuple(group for rows in visits for group in cls.of(rows).groups))

    def __add__(self, other: "JoinedRows") -> "JoinedRows":
        return JoinedRows(tuple(dict.fromkeys(self.groups + other.groups)))

    def __iter__(self) -> Iterator[SourceRow]:
        """The rows that hold for the scan in every column."""
        return (row for group in self.groups if group.only is None for row in group.rows)

    @property
    def all_rows(self) -> list[SourceRow]:
        return list(dict.fromkeys(row for group in self.groups for row in group.rows))

    def with_lasting(self, others: "JoinedRows") -> "JoinedRows":
        """With sex, education, genotype and the like from the subject's other visits, where these rows lack them."""
        groups = list(self.groups)
        found = {key for row in self for key in _lasting_keys(row)}
        for group in others.groups:
            if new := {key for row in group.rows for key in _lasting_keys(row)} - found:
                groups.append(RowGroup(group.rows, frozenset(new)))
                found |= new
        return JoinedRows(tuple(groups))

    def cells(self, *names: str) -> Iterator[Cell]:
        """The values of the first of these columns that each visit has, the most relevant first."""
        for group in self.groups:
            if cell := group.cell(*names):
                cell.row.table.is_used = True
                cell.row.table.used_columns.add(column_key(cell.column))
                yield cell

    def cell(self, *names: str) -> Cell | None:
        return next(self.cells(*names), None)

    def text(self, *names: str) -> str:
        return cell.text if (cell := self.cell(*names)) else ""

    def number(self, *names: str) -> float | None:
        return cell.number() if (cell := self.cell(*names)) else None


def nearest_first(day: float, visits: Iterable[tuple[float, T]], window: float) -> list[T]:
    """The visits within the window, the nearest first; of two equally near, the earlier."""
    near = [(abs(when - day), when, visit) for when, visit in visits if abs(when - day) <= window]
    return [visit for *_, visit in sorted(near, key=lambda entry: entry[:2])]


def _lasting_keys(row: SourceRow) -> list[str]:
    return [key for key in row.table.columns if is_lasting(key) and row.cell(key)]


def only_row(rows: Sequence[SourceRow], what: str) -> SourceRow:
    """One of several rows that list the same scan. They must agree, or the result would depend on their order."""
    first, *others = rows
    for row in others:
        for key in first.table.columns:
            values = {value_key(tidy(one.texts[one.table.positions[key][0]])) for one in (first, row)}
            if len(values) > 1 and not values <= MISSING and not re.fullmatch(r"unnamed:\d+|index", key):
                raise _contradiction(first, row, what, row.table.positions[key][0])
        row.table.repeats.add(row)
    return first


def _contradiction(first: SourceRow, second: SourceRow, what: str, position: int) -> InputError:
    column = second.table.header[position]
    one = tidy(first.texts[first.table.positions[column_key(column)][0]])
    other = tidy(second.texts[position])
    place = f"line {second.line}" if second.table is first.table else str(second)
    return InputError(
        f"{first} and {place} both describe {what}, but {column} is {one!r} in one and {other!r} in the other. "
        "Remove or correct one. If they are two visits, name the `scan:` and `visit:` columns."
    )

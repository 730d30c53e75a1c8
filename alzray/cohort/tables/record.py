"""All that a study's tables say about one scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from alzray.cohort.meanings import is_lasting
from alzray.cohort.names import column_key
from alzray.cohort.tables.table import Cell, HasCells, SourceRow, SourceTable
from alzray.errors import InputError

Rows = Sequence[SourceRow]


@dataclass(frozen=True)
class JoinedRows(HasCells):
    """A scan's rows, in groups from the most to the least relevant.

    A group's rows are of one table and one visit. They may fill each other's gaps, but not disagree. They are compared
    only when a value is asked for, so a clash that touches no scan's values stops nothing.
    """

    groups: Sequence[Rows] = ()
    far: Sequence[Rows] = ()  # the groups of other visits, which give only sex, education, genotype and the like

    @property
    def rows(self) -> list[SourceRow]:
        """Those that hold for the scan in every column."""
        return [row for rows in self.groups if rows not in self.far for row in rows]

    @property
    def all_rows(self) -> list[SourceRow]:
        return [row for rows in self.groups for row in rows]

    def places(self, names: Sequence[str | None]) -> Iterator[tuple[Rows, str | None]]:
        """Where a value that goes by these names is looked for, in order."""
        for rows in self.groups:
            for name in names:
                if rows[0].table.has(name) and (rows not in self.far or is_lasting(name)):
                    yield rows, name

    def cells(self, *names: str | None) -> Iterator[Cell]:
        """Each group's values in these columns."""
        for rows, name in self.places(names):
            cells = list(filter(None, (row.cell(name) for row in rows)))
            for other in cells[1:]:
                if other.key != cells[0].key:
                    raise contradiction(cells[0].row, other.row, "one visit", column_key(name))
            yield from cells[:1]

    def only_row_in(self, table: SourceTable) -> SourceRow | None:
        rows = [row for row in self.all_rows if row.table is table]
        return rows[0] if len(rows) == 1 and rows not in self.far else None

    def cell(self, *names: str | None) -> Cell | None:
        if len(self.groups) == 1 and len(self.groups[0]) == 1 and not self.far:  # the usual case, and much faster
            return self.groups[0][0].cell(*names)
        return next(self.cells(*names), None)


def contradiction(first: SourceRow, second: SourceRow, what: str, key: str) -> InputError:
    """The error for two rows that differ in the column with this key."""
    first, second = sorted((first, second), key=lambda row: row.line)
    place = f"line {second.line}" if second.table is first.table else second
    return InputError(
        f"{first} and {place} both describe {what}, but {second.table.contents[key].name} is {first.written(key)!r} in "
        f"one and {second.written(key)!r} in the other. Remove or correct one. If they are two visits, name the "
        "`scan:` and `visit:` columns."
    )

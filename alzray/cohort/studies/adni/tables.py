"""ADNI's tables, sorted by image, by visit and by subject."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from alzray.cohort.names import value_key
from alzray.cohort.tables.joined import JoinedRows, RowGroup
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.table import SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.codes import VisitCode, after_days, visit_code
from alzray.cohort.visits.times import VisitTime

SUBJECT = ("Subject", "Subject ID", "PTID", "ParticipantID", "RID")
IMAGE = ("Image Data ID", "Image ID", "LONIImage")  # in lists of scans
MEASURED_IMAGE = "IMAGEUID"  # in tables of what was measured from a scan, and in the older lists
DESCRIPTION = ("Description", "Series Description", "Image Description", "Sequence", "series_type")
DATE = ("Acq Date", "Study Date", "image_date", "Scan Date", "Series Date", "EXAMDATE", "VISDATE")
VISIT = ("Visit", "image_visit", "VISCODE2", "VISCODE")
DIAGNOSIS = ("DX", "DIAGNOSIS", "DXCURREN", "DXCHANGE")  # each study phase has its own
ENROLMENT = ("DX_bl", "Research Group", "Group", "entry_research_group")

_SEARCH_SCORES = ("Weight", "APOE A1", "Global CDR", *(f"{test} Total Score" for test in ("MMSE", "FAQ", "GDSCALE")))
_SUBJECT = re.compile(r"(?:\d{3}_s_)?(\d{1,6})", re.IGNORECASE)
_BASELINE = re.compile(r"(4_)?(sc|scmri|bl)|m0+|v0[123]|[12]|.*(screening|baseline).*", re.IGNORECASE)


def is_baseline(visit: str) -> bool:
    return bool(_BASELINE.fullmatch(visit))


def code_of(visit: str) -> VisitCode | None:
    """Screening and baseline are one visit, on day 0."""
    if not visit:
        return None
    return after_days(0) if is_baseline(visit) else visit_code(visit)


def lists_scans(table: SourceTable) -> bool:
    return table.has(*IMAGE) or (table.has(MEASURED_IMAGE) and table.has(*DESCRIPTION))


@dataclass
class _SubjectRows:
    dated: list[tuple[float, SourceRow]] = field(default_factory=list)
    coded: list[SourceRow] = field(default_factory=list)  # with the code of a visit, but no date
    undated: list[SourceRow] = field(default_factory=list)


class AdniTables:
    """The rows of the subjects who have scans. Others' are passed over, whatever is wrong with them."""

    def __init__(self, tables: Sequence[SourceTable], scanned: Collection[int], aliases: Sequence[str]) -> None:
        self.by_image: dict[str, list[SourceRow]] = defaultdict(list)
        self.subject_of: dict[SourceRow, int] = {}
        self._by_subject = {subject: _SubjectRows() for subject in scanned}
        for table in tables:
            table.limits_are_values = True
            table.has_visits = table.has(*IMAGE, MEASURED_IMAGE, *DATE, *VISIT)
            self._sort_rows(table, (*SUBJECT, *aliases))

    def _sort_rows(self, table: SourceTable, subject: Sequence[str]) -> None:
        if not table.has(*subject):
            other = find_key(table, lambda text: bool(re.fullmatch(r"\d{3}_S_\d+", text, re.IGNORECASE)))
            if not other and not table.has(*IMAGE, MEASURED_IMAGE):
                raise no_such_column("PTID", [table], "No other column names subjects such as 002_S_0295.")
            subject = [other] if other else []
        cells = {row: cell for row in table.rows if (cell := row.cell(*subject))}
        numbers = {row: int(found[1]) for row, cell in cells.items() if (found := _SUBJECT.fullmatch(cell.key))}
        if cells and not numbers:
            raise next(iter(cells.values())).error("which is not an ADNI subject such as 002_S_0295. Correct it.")
        self.subject_of.update(numbers)

        # A list of scans without scores says nothing about other scans.
        describes_visits = not lists_scans(table) or table.has(*_SEARCH_SCORES, *DIAGNOSIS)
        for row in table.rows:
            if image := row.text(*IMAGE, MEASURED_IMAGE):
                self.by_image["I" + value_key(image.lstrip("IiDd"))].append(row)
            own = self._by_subject.get(numbers.get(row, -1))
            if own is None or not describes_visits:
                continue
            if date := row.cell(*DATE):
                own.dated.append((date.day(), row))
            elif row.cell(*VISIT) or table.has(*DATE):
                own.coded.append(row)
            else:
                own.undated.append(row)

    def own_rows(self, image: str) -> JoinedRows:
        """An image's rows in the lists of scans, where it stands once for each format, and in tables of measures."""
        rows = self.by_image.get(image, [])
        return JoinedRows.of(row for row in rows if lists_scans(row.table) or not row.table.has(*DIAGNOSIS))

    def visits(self, subject: int) -> dict[SourceRow, VisitTime]:
        """A subject's rows that have a date or a visit's code, or should have."""
        rows = self._by_subject[subject]
        days: list[tuple[float | None, SourceRow]] = [*rows.dated, *((None, row) for row in rows.coded)]
        return {row: VisitTime(day, code_of(row.text(*VISIT))) for day, row in days}

    def record(self, subject: int, own: JoinedRows, day: float | None, window: float) -> JoinedRows:
        """The scan's own rows, the visits around it, and what is true of its subject at every visit."""
        rows = self._by_subject[subject]
        record = own
        if day is not None:
            record += _each_image_apart(JoinedRows.around(day, rows.dated, window))
        visit = next((codes for row in record if (codes := _visit_codes(row))), set())
        record += _each_image_apart(JoinedRows.of(row for row in rows.coded if visit & _visit_codes(row)))
        record += JoinedRows.of(rows.undated)
        others = _each_image_apart(JoinedRows.around(day or 0, rows.dated, math.inf)) + JoinedRows.of(rows.coded)
        return record.with_lasting(others)


def _visit_codes(row: SourceRow) -> set[str]:
    """Screening and baseline are one visit here: the scan is taken at the first, and many forms at the second."""
    codes = filter(None, (row.text(name).casefold() for name in VISIT))
    return {"bl" if is_baseline(code) else code for code in codes}


def _each_image_apart(rows: JoinedRows) -> JoinedRows:
    """Two images of one day may have different values. ADNIMERGE has a row for each visit, whatever its image."""
    groups: list[RowGroup] = []
    for group in rows.groups:
        table = group.rows[0].table
        if lists_scans(table) or (table.has(MEASURED_IMAGE) and not table.has(*DIAGNOSIS)):
            groups += JoinedRows.one_by_one(group.rows).groups
        else:
            groups.append(group)
    return JoinedRows(tuple(groups))

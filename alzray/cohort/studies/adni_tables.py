"""ADNI's tables → visits: whose each row is, of which image, and when."""

import re
from collections.abc import Sequence

from alzray.cohort.names import value_key
from alzray.cohort.study import Reach, Visit
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.record import Rows
from alzray.cohort.tables.table import HasCells, SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.codes import visit_code
from alzray.cohort.visits.times import VisitTime

SUBJECT = ("Subject", "Subject ID", "PTID", "ParticipantID", "RID")
IMAGE = ("Image Data ID", "Image ID", "LONIImage")  # in lists of scans
ANY_IMAGE = (*IMAGE, "IMAGEUID")  # which is in tables of what was measured from a scan, and in the older lists
DESCRIPTION = ("Description", "Series Description", "Image Description", "Sequence", "series_type")
DATE = ("Acq Date", "Study Date", "image_date", "Scan Date", "Series Date", "EXAMDATE", "VISDATE")
VISIT = ("Visit", "image_visit", "VISCODE2", "VISCODE")
DIAGNOSIS = ("DX", "DIAGNOSIS", "DXCURREN", "DXCHANGE")  # each study phase has its own
ENROLMENT = ("DX_bl", "Research Group", "Group", "entry_research_group")

_SEARCH_SCORES = ("Weight", "APOE A1", "Global CDR", "MMSE Total Score", "FAQ Total Score", "GDSCALE Total Score")
_SUBJECT = re.compile(r"(?:\d{3}_s_)?(\d{1,6})")
_BASELINE = re.compile(r"^((4_)?(sc|scmri|bl)|m0+|v0[123]|[12]|.*(screening|baseline).*)$")


def lists_scans(table: SourceTable) -> bool:
    return table.has(*IMAGE) or (table.has(*ANY_IMAGE) and table.has(*DESCRIPTION))


def image_in(row: SourceRow) -> str:
    """The name of the scan whose ID a row gives, if any."""
    image = row.text(*ANY_IMAGE)
    return image and "I" + value_key(image.lstrip("IiDd"))


def roster_ids(table: SourceTable, aliases: Sequence[str]) -> dict[SourceRow, int]:
    """The number of each row's subject, where it names one."""
    names = [*SUBJECT, *aliases]
    if not table.has(*names):
        names = list(filter(None, [find_key(table, re.compile(r"(?i)\d{3}_S_\d+").fullmatch)]))
    if not table.has(*names, *ANY_IMAGE):
        raise no_such_column("PTID", [table], "No other column names subjects such as 002_S_0295.")
    cells = filter(None, (row.cell(*names) for row in table.rows))
    matches = {cell: _SUBJECT.fullmatch(cell.key) for cell in cells}
    if matches and not any(matches.values()):
        raise next(iter(matches)).error("which is not an ADNI subject such as 002_S_0295. Correct it.")
    return {cell.row: int(found[1]) for cell, found in matches.items() if found}


def codes_of(row: HasCells) -> list[str]:
    """Screening and baseline are one visit, on day 0: the scan is taken at the first, and many forms at the second.

    The codes are matched as text. `y1` is not `m12`, since it counts from the start of a later phase.
    """
    return [_BASELINE.sub("bl", text.casefold()) for text in map(row.text, VISIT) if text]


def is_baseline(rows: Rows) -> bool:
    """Whether the first of these rows that has a visit's code is of screening or baseline."""
    return next((code for row in rows for code in codes_of(row)), "") == "bl"


def time_of(day: float | None, row: HasCells) -> VisitTime:
    return VisitTime(day, next(map(visit_code, codes_of(row)), None))


def visit_of(subject: str, row: SourceRow) -> Visit:
    table = row.table
    is_list = lists_scans(table)
    # ADNIMERGE has a row for each visit, whatever its image.
    visit = Visit(subject, row, scan=image_in(row) if is_list or not table.has(*DIAGNOSIS) else "", codes=codes_of(row))
    if is_list and not table.has(*_SEARCH_SCORES, *DIAGNOSIS):  # it says nothing about other scans
        return visit._replace(reach=Reach.NONE)
    if table.has(*DATE) or visit.codes:
        day = row.day(*DATE)
        return visit._replace(reach=Reach.DATE if day else Reach.VISIT, time=time_of(day, row))
    return visit

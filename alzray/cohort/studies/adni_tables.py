"""ADNI's tables → visits: whose each row is, of which image, and when."""

import re
from collections.abc import Iterator, Sequence

from alzray.cohort.names import value_key
from alzray.cohort.study import Reach, Visit
from alzray.cohort.tables.keys import find_key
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
BASELINE = re.compile(r"(?i)^((4_)?(sc|scmri|bl)|m0+|v0[123]|[12]|.*(screening|baseline).*)$")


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


def time_of(day: float | None, row: HasCells) -> VisitTime:
    """Screening and baseline are one visit, on day 0: the scan is taken at the first, and many forms at the second."""
    codes = [visit_code(BASELINE.sub("bl", text)) for text in map(row.text, VISIT) if text]
    return VisitTime(day, next(iter(codes), None), tuple(codes))


def visits_of(subject: str, rows: Sequence[SourceRow]) -> Iterator[Visit]:
    for row in rows:
        table = row.table
        is_list = lists_scans(table)
        # ADNIMERGE has a row for each visit, whatever its image.
        scan = image_in(row) if is_list or not table.has(*DIAGNOSIS) else ""
        if is_list and not table.has(*_SEARCH_SCORES, *DIAGNOSIS):  # it says nothing about other scans
            yield Visit(subject, row, Reach.NONE, scan=scan)
        elif table.has(*DATE) or row.cell(*VISIT):
            yield Visit(subject, row, Reach.VISIT, time_of(row.day(*DATE), row), scan)
        else:
            yield Visit(subject, row, scan=scan)

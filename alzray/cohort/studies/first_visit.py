"""For progression: a scan keeps the rows that were known at its time, and the later ones are set aside."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from alzray.cohort.studies.study import ListedScan
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.joined import JoinedRows, RowGroup
from alzray.cohort.tables.table import SourceRow
from alzray.cohort.visits.codes import Phase
from alzray.cohort.visits.times import VisitTime

Visits = Mapping[SourceRow, VisitTime]
Gaps = dict[SourceRow, float]  # days after the scan; NaN where they are not known


def set_later_visits_aside(
    files: StudyFiles,
    scan: ListedScan,
    time: VisitTime,
    visits: Visits,
    label_columns: Sequence[str],
    baseline: Collection[SourceRow] = (),
) -> None:
    """Call it once the scan's rows are joined, and before anything is read from them.

    Args:
        files: The study's.
        scan: Its `record` loses the later rows, which go to `later_visits`.
        time: The scan's.
        visits: All rows of its subject that belong to a visit, but for those that describe this very scan.
        label_columns: Beside the CDR, those that hold a diagnosis.
        baseline: Rows that the study counts as the first visit, although they may follow its scan.
    """
    gaps = _gaps(time, visits)
    start = _start(files, scan, gaps, label_columns, baseline)
    # A saved model may be given one visit with no time at all. In training, such a row might be a later one.
    later = {row for row, gap in gaps.items() if gap > start or (math.isnan(gap) and files.labelled)}
    groups = (tuple(row for row in group.rows if row not in later) for group in scan.record.groups if not group.only)
    record = JoinedRows(tuple(RowGroup(rows) for rows in groups if rows))
    scan.record = record.with_lasting(JoinedRows.one_by_one(row for row in visits if row not in later))
    scan.later_visits = {row: gaps[row] - start for row in visits if row in later}


def _gaps(time: VisitTime, visits: Visits) -> Gaps:
    gaps = {row: _days_between(time, visit) for row, visit in visits.items()}
    # A table that has only a visit's code takes its day from one that has both.
    timed = sorted((row for row in visits if not math.isnan(gaps[row])), key=gaps.__getitem__)
    by_code = {visits[row].code: gaps[row] for row in timed} | {time.code: 0}
    for row, visit in visits.items():
        if not math.isnan(gaps[row]) or visit.code is None:
            continue
        if visit.code in by_code:
            gaps[row] = by_code[visit.code]
        elif visit.precedes(time) or visit.code.phase is not Phase.LATER:
            gaps[row] = -math.inf
    return gaps


def _days_between(one: VisitTime, other: VisitTime) -> float:
    for start, end in ((one.date, other.date), (_elapsed(one), _elapsed(other))):
        if start is not None and end is not None:
            return end - start
    return math.nan


def _elapsed(time: VisitTime) -> float | None:
    """Screening counts as day 0."""
    return 0 if time.code and time.code.phase is Phase.SCREENING else time.elapsed


def _start(
    files: StudyFiles, scan: ListedScan, gaps: Gaps, label_columns: Sequence[str], baseline: Collection[SourceRow]
) -> float:
    """The day of the prediction: the scan's, or that of the subject's very first visit if it follows the scan."""
    window = files.settings.window
    at_scan = {row: 0.0 for row in scan.record if row not in gaps}
    # A row with an empty rating is a visit all the same, and so the next one is a later visit.
    forms = [
        _days_by_table({row: gap for row, gap in (at_scan | gaps).items() if row.table.has(*columns)})
        for columns in (files.rating_columns, label_columns)
    ]
    if not any(forms):  # a saved model's cohort needs no rating
        own_tables = {row.table.columns for row in at_scan}
        forms = [_days_by_table({row: gap for row, gap in gaps.items() if row.table.columns not in own_tables})]
    firsts = [min(days[0] for days in tables) for tables in forms if tables]
    # A first CDR that is nearer to the second diagnosis than to the first belongs to the second visit.
    halfway = min(((days[0] + days[1]) / 2 for tables in forms for days in tables if len(days) > 1), default=math.inf)
    candidates = [*(day for day in firsts if day < halfway), *(gaps[row] for row in baseline)]
    return max([0, *(day for day in candidates if day <= window)])


def _days_by_table(gaps: Gaps) -> list[list[float]]:
    """The known days of each table's rows, in order. Tables with the same columns are one."""
    days = defaultdict(set)
    for row, gap in gaps.items():
        if not math.isnan(gap):
            days[row.table.columns].add(gap)
    return [sorted(own) for own in days.values()]

"""For progression: which of a subject's rows come after the day on which the prediction is made."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from alzray.cohort.names import grouped
from alzray.cohort.study import Reach, ScanRow, Study, VisitRow
from alzray.cohort.tables.table import SourceRow
from alzray.cohort.visits.codes import Phase, after_days
from alzray.cohort.visits.times import UNKNOWN, VisitTime

Days = dict[SourceRow, float]  # after the scan


def later_rows(study: Study, scan: ScanRow, visits: Sequence[VisitRow]) -> Days:
    """The rows after the first visit, and their days after it.

    The first visit is on the day of the scan. If the first CDR or diagnosis follows the scan within the window, it is
    on that day.
    """
    times = {visit.row: visit.time for visit in visits if visit.time and visit.scan != scan.name}
    untimed = [visit for visit in visits if visit.row not in times]
    at_scan = {visit.row: 0.0 for visit in untimed if visit.scan == scan.name or visit.reach is Reach.ALL}
    days = _days_after(scan.time, times)
    firsts = _first_ratings(study, days, at_scan)
    if study.is_baseline:  # such a study's baseline visit counts as the first, although it follows the first scan
        firsts += [days[row] for row in times if study.is_baseline([row])]
    start = max([0, *(day for day in firsts if day <= study.settings.window)])
    # In whole days, so that the visit of month 24 is on day 730.
    later = {row: round(day - start, 2) // 1 for row, day in days.items() if start < day < UNKNOWN}
    if study.files.labelled:  # a row with no time might be a later one. A saved model may be given just such a visit.
        later |= {row: day for row, day in days.items() if day == UNKNOWN}
    return later


def _days_after(scanned: VisitTime, times: Mapping[SourceRow, VisitTime]) -> Days:
    """Each row's day. One that has only a visit's code takes the day of another row with that code."""
    days = {row: _screened_on_day_0(scanned).days_until(_screened_on_day_0(time)) for row, time in times.items()}
    by_code = {times[row].code: days[row] for row in sorted(days, key=days.__getitem__) if days[row] < UNKNOWN}
    by_code[scanned.code] = 0
    for row, time in times.items():
        if days[row] == UNKNOWN and time.code:
            if time.precedes(scanned) or time.code.phase is not Phase.LATER:
                days[row] = -math.inf
            days[row] = by_code.get(time.code, days[row])
    return days


def _screened_on_day_0(time: VisitTime) -> VisitTime:
    if time.code and time.code.phase is Phase.SCREENING:
        return replace(time, code=after_days(0))
    return time


def _first_ratings(study: Study, days: Days, at_scan: Days) -> list[float]:
    """The days of the first CDR and the first diagnosis. One that is nearer to the other's second visit is not first.

    A row counts if its table has the column, since a visit with an empty rating is a visit all the same.
    """
    days = {row: day for row, day in (at_scan | days).items() if day < UNKNOWN}
    kinds = [[row for row in days if row.table.has(*own)] for own in (study.tables.ratings, study.diagnosis_columns)]
    if not any(kinds):  # a saved model's cohort needs no rating, and its very first visit stands in
        own_tables = {row.table.columns for row in at_scan}
        kinds = [[row for row in days if row.table.columns not in own_tables]]
    by_table = grouped((row.table.columns, days[row]) for rows in kinds for row in rows)
    first_two = [sorted(set(own))[:2] for own in by_table.values()]
    halfway = min((sum(two) / 2 for two in first_two if len(two) == 2), default=math.inf)
    firsts = [min(days[row] for row in rows) for rows in kinds if rows]
    return [day for day in firsts if day < halfway]

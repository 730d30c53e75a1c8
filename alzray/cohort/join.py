"""The one join: each scan takes the rows of its subject that hold at its time."""

from collections.abc import Iterable, Sequence

import pandas as pd

from alzray.cohort.first_visit import later_rows
from alzray.cohort.meanings import is_lasting
from alzray.cohort.names import grouped
from alzray.cohort.study import Reach, ScanRow, Study, VisitRow
from alzray.cohort.tables.record import Record, Rows
from alzray.cohort.visits.times import UNKNOWN


def join(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """Add three columns to the scans.

    - `record`: its rows
    - `later`: for progression, the rows after it, which its record lacks, and how many days after, or `UNKNOWN`
    - `after_baseline`: it is of a later visit, even if the subject has no earlier scan
    """
    # Rows that are equally near are taken in the order of their content, so that their order in a file decides nothing.
    visits = sorted(study.visits.itertuples(), key=lambda visit: visit.row.content)
    by_subject = grouped((visit.subject, visit) for visit in visits)
    times = grouped(pair for frame in (scans, study.visits) for pair in zip(frame.subject, frame.time, strict=True))
    joined = []
    for scan in scans.itertuples():
        own = by_subject[scan.subject]
        later = {}
        if not scan.images:
            own = [visit for visit in own if visit.scan == scan.name]
        elif study.files.follows_up and not scan.left_out:
            later = later_rows(study, scan, own)
        record = _record(study, scan, [visit for visit in own if visit.row not in later])
        after_baseline = scan.time.is_after_baseline(filter(None, times[scan.subject]), study.settings.window)
        if study.is_after_baseline:
            after_baseline = study.is_after_baseline(record)
        joined.append((record, later, after_baseline))
    return scans.join(pd.DataFrame(joined, columns=["record", "later", "after_baseline"]))


def _record(study: Study, scan: ScanRow, visits: Sequence[VisitRow]) -> Record:
    """The scan's own rows, then those in the window, those with its visit's code, and those of its subject.

    Of the rows in the window the nearest comes first, and of two equally near the earlier.
    """
    own = [visit for visit in visits if visit.scan == scan.name]
    always = [visit for visit in visits if visit.reach is Reach.ALL]
    others = [visit for visit in visits if visit.time and visit.scan != scan.name and visit.reach is not Reach.ALL]
    gaps = {visit.row: scan.time.days_until(visit.time, by_elapsed=visit.reach is Reach.WINDOW) for visit in others}
    shared = [visit for visit in others if visit.reach is not Reach.NONE]
    nearest = sorted(shared, key=lambda visit: (abs(gaps[visit.row]), gaps[visit.row]))
    near = [visit for visit in nearest if abs(gaps[visit.row]) <= study.settings.window]
    codes = scan.time.codes or next(filter(None, (visit.time.codes for visit in near)), scan.time.codes)
    same = [visit for visit in shared if gaps[visit.row] == UNKNOWN and codes & visit.time.codes]

    def occasion(visit: VisitRow) -> object:
        """The same for the rows of a table that must agree. Those of two other scans need not."""
        if visit.row not in gaps:
            return visit.scan == scan.name
        if gaps[visit.row] == UNKNOWN:
            return visit.scan, visit.time.code
        return visit.scan, gaps[visit.row]

    def by_visit(visits: Iterable[VisitRow]) -> list[Rows]:
        return list(grouped(((visit.row.table.columns, occasion(visit)), visit.row) for visit in visits).values())

    groups = by_visit(sorted([*own, *near, *same, *always], key=lambda visit: visit.rank))
    far = {"nearest": nearest, "any": shared, "none": []}[study.lasting_from]
    if study.files.follows_up:  # any earlier row may give a lasting value
        far = others
    return Record(groups, _with_new_lasting(groups, by_visit(far)))


def _with_new_lasting(near: Sequence[Rows], far: Sequence[Rows]) -> list[Rows]:
    """The far visits that give a lasting value, such as sex, which none before them does."""
    found: set[str] = set()
    giving = []
    for rows in [*near, *far]:
        lacking = set(filter(is_lasting, rows[0].table.columns)) - found
        new = {key for key in lacking for row in rows if row.cell(key)}
        found |= new
        if new and rows not in near:
            giving.append(rows)
    return giving

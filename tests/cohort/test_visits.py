from pathlib import Path
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from alzray.cohort.join import join
from alzray.cohort.study import Reach, Scan, Study, Visit, frames
from alzray.cohort.tables.notation import parse_day, readings
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.cohort.visits.times import VisitTime

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
days = st.integers(-400, 400)


def joined_days(scan, visits, window):
    """The days of the visits that a scan is joined with, in order."""
    table = SourceTable(Path("visits.csv"), ["Day"])
    rows = [Visit("P", SourceRow(table, 0, [str(day)]), Reach.VISIT, VisitTime(day)) for day in visits]
    scans, visits = frames([Scan("P", "a", ["a.png"], VisitTime(scan))], rows)
    files = SimpleNamespace(lacks_image=lambda scan: False, follows_up=False, settings=SimpleNamespace(window=window))
    study = Study(SimpleNamespace(files=files), scans, visits, label=None)
    return [row.number("Day") for row in join(study, scans).record[0].rows]


@seeded
@given(scan=days, visits=st.lists(days, unique=True, max_size=8), window=st.integers(0, 300), shift=days)
def test_a_scan_gets_the_nearest_visit_in_the_window_whatever_the_order_and_the_calendar(scan, visits, window, shift):
    found = joined_days(scan, visits, window)
    searched = [day for gap in range(window + 1) for day in dict.fromkeys((scan - gap, scan + gap)) if day in visits]
    assert found == searched
    assert joined_days(scan + shift, [day + shift for day in reversed(visits)], window) == [d + shift for d in found]


@seeded
@given(st.dates().map(lambda day: day.replace(year=1960 + day.year % 20 * 4)))
def test_a_date_is_the_same_day_however_it_is_written(day):
    for form, day_first in (("%F", True), ("%m/%d/%Y", False), ("%d.%m.%Y %H:%M", True), ("%d-%b-%Y", False)):
        assert parse_day(day.strftime(form), day_first) == day.toordinal()


@seeded
@given(st.decimals(-(10**7), 10**7, places=2))
def test_a_number_is_the_same_in_either_notation(number):
    english = f"{number:,}"
    assert readings(english)["."] == readings(english.translate({44: 46, 46: 44}))[","] == float(number)

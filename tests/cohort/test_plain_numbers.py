"""Reading a column at once gives what reading each of its cells would."""

from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from alzray.cohort.tables.table import MISSING, SourceRow, SourceTable

TEXTS = ["", "NA", "-4", "-4.0", "-1", "0", "7", "007", "29", "95", "999", "1.344", "2.5", "-2.25", "1,344", "2,5"]
TEXTS += ["1.344.000", " 3", "90+", ">17", "1e3", "5%", "٣", "9" * 400]


def column_of(name, texts, **rules):
    table = SourceTable(Path("table.csv"), [name], **rules)
    table.rows = [SourceRow(table, line, [text]) for line, text in enumerate(texts)]
    (column,) = table.contents.values()
    return column


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(["score", "Age", "MMSE", "eTIV", "change", "CDR"]),
    st.lists(st.sampled_from(TEXTS), min_size=1, max_size=8),
    st.sampled_from([{}, {"missing": MISSING | {"-4", "999"}}, {"missing_in": {"score": {"7", "2.5"}}}]),
)
def test_a_number_that_is_read_with_its_column_is_its_cell_s(name, texts, rules):
    column = column_of(name, texts, **rules)
    for row, number in zip(column.table.rows, column.plain_numbers(column.table.rows), strict=True):
        assert np.isnan(number) or number == row.number(name)


def test_only_cells_that_need_a_closer_look_are_left():
    column = column_of("MMSE", ["29", "27.5", "95", "NA", "2 9"])
    np.testing.assert_equal(column.plain_numbers([*column.table.rows, None]), [29, 27.5, *[np.nan] * 4])
    thousands = column_of("eTIV", ["1.344", "1.200,5"])
    assert np.isnan(thousands.plain_numbers(thousands.table.rows)).all()

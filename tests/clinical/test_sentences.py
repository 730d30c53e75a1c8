import pandas as pd
import pytest

from alzray.clinical.table import Column
from alzray.cohort.cohort import Feature

AGE = Feature("A", "age")


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([62, 71, 74.9, 75, 88], ["60", "70", "70", "80", "90"]),
        ([0.681, 0.7432, 0.779], ["0.7", "0.75", "0.8"]),
        ([1344210, 1534210, 1710000], ["1400000", "1600000", "1800000"]),
        ([-0.2, -0.01, 0.25], ["-0.2", "0", "0.2"]),
        ([0, 0, 0, 1], ["0", "0", "0", "1"]),
        ([3, 5], ["4", "6"]),
    ],
)
def test_a_value_is_rounded_to_a_round_step_of_at_most_two_standard_deviations(values, written):
    column = Column.fit(AGE, pd.Series(values))
    assert column.phrases(pd.Series(values)) == [f"age: {text}." for text in written]


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (0.1 + 0.2, "0.3"),
        (0.743219, "0.7432"),
        (1344, "1344"),
        (1534210.4, "1534210"),
        (-0.0, "0"),
        (-2e-5, "-0.00002"),
    ],
)
def test_a_model_saved_in_format_2_keeps_its_four_significant_digits(value, written):
    assert Column(feature=AGE, fill=1.5).phrases(pd.Series([value])) == [f"age: {written}."]


def test_a_column_that_was_constant_in_training_is_constant_as_text_too():
    assert Column.fit(AGE, pd.Series([70.0, 70.0])).phrases(pd.Series([50.0, 90.0])) == ["age: 70."] * 2

"""XGBoost is an extra. Whatever needs it says how to get it."""

import sys

import pytest

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.table import TableInput
from alzray.models.estimator_file import load_estimator
from alzray.models.own import NO_CODE
from alzray.models.parts import find_part


@pytest.mark.parametrize(
    ("use", "named"),
    [
        (
            lambda: find_part("estimator", "xgboost"),
            "model.estimator: xgboost",
        ),
        (lambda: TableInput(Recipe(clinical={"select": 2}), None).stand_in(None), "clinical.select"),
        (lambda: load_estimator(b"", "xgboost", NO_CODE), "saved XGBoost model"),
    ],
)
def test_the_missing_extra_is_named(monkeypatch, use, named):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.delitem(sys.modules, "alzray.models.estimators.xgboost", raising=False)
    with pytest.raises(InputError, match=rf'{named}.*pip install "\.\[xgboost\]"'):
        use()

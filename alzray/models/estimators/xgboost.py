"""Gradient-boosted trees by XGBoost (Chen and Guestrin, 2016)."""

from alzray.errors import require_extra

require_extra("xgboost", "For `model.estimator: xgboost`", "xgboost")

from xgboost import XGBClassifier, XGBRegressor  # noqa: E402


def classifier() -> XGBClassifier:
    return XGBClassifier(n_jobs=1)  # fits run side by side, a core each


def regressor() -> XGBRegressor:
    # With XGBoost's default of 1, a regression's leaves describe single subjects.
    return XGBRegressor(n_jobs=1, min_child_weight=5)

"""Gradient-boosted trees by XGBoost (Chen and Guestrin, 2016)."""

from xgboost import XGBClassifier


def classifier() -> XGBClassifier:
    return XGBClassifier(n_jobs=1)  # fits run side by side, a core each

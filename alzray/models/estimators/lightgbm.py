"""Gradient-boosted trees by LightGBM (Ke and others, 2017)."""

from lightgbm import LGBMClassifier, LGBMRegressor


def classifier() -> LGBMClassifier:
    return LGBMClassifier(n_jobs=1, verbose=-1)  # fits run side by side, a core each


def regressor() -> LGBMRegressor:
    return LGBMRegressor(n_jobs=1, verbose=-1)

"""A random forest (Breiman, 2001)."""

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor


def classifier() -> RandomForestClassifier:
    # With scikit-learn's default of 1, leaves describe single subjects, and the forest could not be exported.
    return RandomForestClassifier(min_samples_leaf=5)


def regressor() -> RandomForestRegressor:
    return RandomForestRegressor(min_samples_leaf=5)

"""A random forest (Breiman, 2001)."""

from sklearn.ensemble import RandomForestClassifier


def classifier() -> RandomForestClassifier:
    # With scikit-learn's default of 1, leaves describe single subjects, and the forest could not be exported.
    return RandomForestClassifier(min_samples_leaf=5)

"""Least squares with an L2 penalty."""

from sklearn.linear_model import Ridge, RidgeClassifier


def classifier() -> RidgeClassifier:
    return RidgeClassifier()


def regressor() -> Ridge:
    return Ridge()

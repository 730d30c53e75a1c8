"""Least squares with an L2 penalty."""

from sklearn.linear_model import RidgeClassifier


def classifier() -> RidgeClassifier:
    return RidgeClassifier()

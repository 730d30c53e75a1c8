"""Logistic regression, or for a number linear regression, with an L2 penalty, as in the automatic baselines."""

from sklearn.linear_model import LogisticRegression, Ridge


def classifier() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)


def regressor() -> Ridge:
    return Ridge()

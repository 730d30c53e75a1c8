"""Logistic regression with an L2 penalty, as in the automatic baselines."""

from sklearn.linear_model import LogisticRegression


def classifier() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)

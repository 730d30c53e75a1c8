"""A support vector machine with an RBF kernel."""

from sklearn.svm import SVC


def classifier() -> SVC:
    return SVC()

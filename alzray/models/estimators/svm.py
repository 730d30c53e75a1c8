"""A support vector machine with an RBF kernel."""

from sklearn.svm import SVC, SVR


def classifier() -> SVC:
    return SVC()


def regressor() -> SVR:
    return SVR()

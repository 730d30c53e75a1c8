"""Least squares with an L2 penalty."""

from sklearn.linear_model import Ridge, RidgeClassifier

classifier = RidgeClassifier
regressor = Ridge

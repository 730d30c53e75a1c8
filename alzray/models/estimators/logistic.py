"""Logistic regression, or for a number linear regression, with an L2 penalty, as in the automatic baselines."""

from functools import partial

from sklearn.linear_model import LogisticRegression, Ridge

classifier = partial(LogisticRegression, max_iter=1000)
regressor = Ridge

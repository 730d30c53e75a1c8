"""A file per built-in estimator, named as in `model.estimator`. Its `classifier()` and `regressor()` build it."""

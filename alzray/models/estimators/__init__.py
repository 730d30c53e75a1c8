"""A file per built-in estimator. Its name is the value of `model.estimator`, and its `classifier()` builds it."""

"""A file per built-in estimator, named as in `model.estimator`.

Calling its `classifier`, `regressor` or `survival` builds it, for a task of that kind.

`further_options(options)` may name options that are not arguments of the classes, each with the name to pass it by.
"""

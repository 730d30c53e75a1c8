"""An estimator that tunes or calibrates itself splits its training rows. A subject's scans must stay on one side."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

from alzray.errors import InputError

FOLDS = 5


def params_named(estimator: Any, name: str) -> dict[str, Any]:
    """An estimator's parameter of this name, and those of the estimators inside it."""
    return {key: value for key, value in estimator.get_params().items() if key.rpartition("__")[2] == name}


@contextmanager
def folds_by_subject(estimator: Any, targets: np.ndarray, subjects: np.ndarray) -> Iterator[None]:
    """Surrounds `fit`. Where subjects have several scans, `cv` becomes as many folds of subjects."""
    splitters = params_named(estimator, "cv")
    own = {key: cv for key, cv in splitters.items() if _sees_every_row(key, estimator)}
    if len(set(subjects)) < len(subjects):
        settings = estimator.get_params()
        for key in settings:
            if key not in own and _splits_rows(key, settings):
                raise InputError(
                    f"`{key}` of {type(estimator).__name__} would put one subject's scans on both sides of a split. "
                    "Turn it off, or set `first_visit_only: true` in the cohort file."
                )
    elif np.bincount(targets).min() >= FOLDS and not any("Group" in type(cv).__name__ for cv in splitters.values()):
        own = {}  # any split of the rows is one of subjects
    for key, cv in own.items():
        count = cv if isinstance(cv, int) else getattr(cv, "n_splits", FOLDS)
        estimator.set_params(**{key: subject_folds(targets, subjects, count)})
    yield
    estimator.set_params(**own)  # a saved model does not need the rows' numbers


def subject_folds(targets: np.ndarray, subjects: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and to score, for each fold. A subject whose class changes is stratified by the rarer."""
    rows = pd.DataFrame({"subject": subjects, "target": targets, "frequency": np.bincount(targets)[targets]})
    each = rows.sort_values(["subject", "frequency"]).drop_duplicates("subject")
    splitter = StratifiedKFold(min(count, each["target"].value_counts().max()))
    with warnings.catch_warnings(action="ignore"):  # of a class that some folds lack
        scored = [np.isin(subjects, each["subject"].iloc[part]) for _, part in splitter.split(each, each["target"])]
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in scored]


def _sees_every_row(key: str, estimator: Any) -> bool:
    """Whether this setting is the estimator's own, or that of a pipeline's step."""
    step, nested, rest = key.partition("__")
    return not nested or (isinstance(estimator, Pipeline) and _sees_every_row(rest, estimator[step]))


def _splits_rows(key: str, settings: dict[str, Any]) -> bool:
    name = key.rpartition("__")[2]
    if name == "n_iter_no_change":  # this turns on early stopping, in a class that has no switch for it
        return bool(settings[key]) and key.removesuffix(name) + "early_stopping" not in settings
    return name == "cv" or (name in ("early_stopping", "probability") and settings[key] is True)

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


def has_inner_folds(estimator: Any) -> bool:
    return any(_is_cv(key) for key in estimator.get_params())


@contextmanager
def folds_by_subject(estimator: Any, targets: np.ndarray, subjects: np.ndarray) -> Iterator[None]:
    """Around `fit`. Where subjects have several scans, `cv` becomes as many folds of subjects."""
    settings = estimator.get_params()
    wants_groups = any("Group" in type(value).__name__ for key, value in settings.items() if _is_cv(key))
    if len(set(subjects)) == len(subjects) and np.bincount(targets).min() >= FOLDS and not wants_groups:
        yield  # any split of the rows is one of subjects
        return
    own = {key: value for key, value in settings.items() if _is_cv(key) and _sees_every_row(key, estimator)}
    ungrouped = [key for key, value in settings.items() if key not in own and _splits_rows(key, value, settings)]
    if ungrouped and len(set(subjects)) < len(subjects):
        raise InputError(
            f"`{ungrouped[0]}` of {type(estimator).__name__} would put one subject's scans on both sides of a split. "
            "Turn it off, or set `first_visit_only: true` in the cohort file."
        )
    estimator.set_params(**{key: subject_folds(targets, subjects, _count(value)) for key, value in own.items()})
    yield
    estimator.set_params(**own)  # a saved model does not need the rows' numbers


def subject_folds(targets: np.ndarray, subjects: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to train on and to score, for each fold. A subject whose class changes is stratified by the rarer."""
    rows = pd.DataFrame({"subject": subjects, "target": targets, "frequency": np.bincount(targets)[targets]})
    each = rows.sort_values(["subject", "frequency"]).drop_duplicates("subject")
    splitter = StratifiedKFold(min(count, each["target"].value_counts().max()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        scored = [np.isin(subjects, each["subject"].iloc[part]) for _, part in splitter.split(each, each["target"])]
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in scored]


def _is_cv(key: str) -> bool:
    return key.rpartition("__")[2] == "cv"


def _sees_every_row(key: str, estimator: Any) -> bool:
    """Whether this setting is the estimator's own, or that of a pipeline's step."""
    step, nested, rest = key.partition("__")
    return not nested or (isinstance(estimator, Pipeline) and _sees_every_row(rest, estimator[step]))


def _splits_rows(key: str, value: Any, settings: dict[str, Any]) -> bool:
    name = key.rpartition("__")[2]
    if name == "n_iter_no_change":  # this turns on early stopping, in a class that has no switch for it
        return bool(value) and key.removesuffix(name) + "early_stopping" not in settings
    return name == "cv" or (name in ("early_stopping", "probability") and value is True)


def _count(cv: Any) -> int:
    return cv if isinstance(cv, int) else getattr(cv, "n_splits", FOLDS)

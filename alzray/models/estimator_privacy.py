"""Whether a fitted estimator holds something of single training subjects, so that it must not be exported."""

import re
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from alzray.models.estimator import TrainingRows

# Where scikit-learn keeps rows, or a prediction for each. Behind a pipeline's scaler their values would not show it.
ROW_ATTRIBUTES = {
    "support_vectors_",
    "_fit_X",
    "X_",
    "X_fit_",
    "X_train_",
    "component_indices_",
    "oob_decision_function_",
    "oob_prediction_",
    "quantiles_",
    "_sample_weight",
}


def subjects_kept(estimator: Any, rows: TrainingRows) -> str:
    """What it holds and what to do about it, as the end of a sentence. Empty if nothing is found."""
    training = {row.tobytes() for row in rows.values.astype(np.float32) if row.any()}
    most_scans = np.bincount(rows.subjects).max()
    for name, part in _parts(estimator, "", {}):
        if name in ROW_ATTRIBUTES or _has_one_of(training, part, rows.values.shape[1]):
            return (
                f"stores training subjects' rows, in `{name}`. Use a model that stores none, such as logistic, "
                "sklearn.svm:LinearSVC or random_forest"
            )
        scans, option = _smallest_leaf(part, rows.values)
        if scans <= most_scans:
            return (
                "has a tree with a leaf that may describe a single subject. Raise "
                f"model.options.{option}, until every leaf has {most_scans + 1} scans or more"
            )
    return ""


def forget_sample_weights(estimator: Any) -> None:
    """Forests keep each training row's weight, and so its class, although predicting does not need it."""
    for _, part in list(_parts(estimator, "", {})):
        if type(part).__module__.startswith("sklearn.") and hasattr(part, "_sample_weight"):
            part._sample_weight = None


def _parts(value: Any, name: str, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    """Everything that an object holds, each with the name of the nearest attribute."""
    if id(value) in seen or value is None or isinstance(value, type | ModuleType | str | int | float):
        return
    seen[id(value)] = value  # kept, so that its id is not used again
    yield name, value
    if isinstance(value, Mapping):
        value = list(value.values())
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    if isinstance(value, list | tuple | set):
        for child in value:
            yield from _parts(child, name, seen)
    for attribute, child in getattr(value, "__dict__", {}).items():
        yield from _parts(child, attribute, seen)


def _has_one_of(training: set[bytes], part: Any, width: int) -> bool:
    if issparse(part):
        part = part.toarray()
    if isinstance(part, list | tuple) and all(isinstance(value, float) for value in part):
        part = np.array(part)
    if not isinstance(part, np.ndarray) or part.dtype.kind != "f" or width not in part.shape:
        return False
    rows = np.moveaxis(part, -1 - part.shape[::-1].index(width), -1).reshape(-1, width)
    with np.errstate(over="ignore"):
        return any(row.tobytes() in training for row in rows.astype(np.float32))


def _smallest_leaf(part: Any, values: np.ndarray) -> tuple[float, str]:
    """Its training scans, and the option that raises them. Types go by name, so that no library need be imported."""
    match type(part).__module__.partition(".")[0], type(part).__name__:
        case "sklearn", "Tree":
            return part.n_node_samples.min(), "min_samples_leaf"
        case "sklearn", "TreePredictor":
            return part.nodes["count"].min(), "min_samples_leaf"
        case "lightgbm", "Booster":
            counts = " ".join(re.findall("^leaf_count=(.*)", part.model_to_string(), re.MULTILINE)).split()
            return min(filter(None, map(int, counts)), default=np.inf), "min_child_samples"
        case "xgboost", "XGBClassifier" | "XGBRegressor" if getattr(part, "n_features_in_", 0) == values.shape[1]:
            leaves = pd.DataFrame(part.apply(values))  # its trees do not record their counts
            return leaves.melt().value_counts().min(), "min_child_weight"
    return np.inf, ""

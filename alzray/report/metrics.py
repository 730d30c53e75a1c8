"""Classification metrics, for one sample or for many weightings of it at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from alzray.plan.sweep import Metric

METRIC_NAMES: dict[Metric, str] = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
}
CALIBRATION_BINS = 10


def metric_value(metric: Metric, labels: np.ndarray, probabilities: np.ndarray, counted: Sequence[int]) -> float:
    """One metric. Macro figures average the `counted` classes that occur in `labels`; NaN where none can be had."""
    return float(weighted_metrics(labels, probabilities, counted, np.ones((len(labels), 1)))[metric][0])


def weighted_metrics(
    labels: np.ndarray, probabilities: np.ndarray, counted: Sequence[int], weights: np.ndarray
) -> dict[Metric, np.ndarray]:
    """Every metric, once for each column of `weights`, which has a row per label."""
    counts = confusion(labels, probabilities, weights)
    hits, truly, called = np.einsum("kkb->kb", counts), counts.sum(axis=1), counts.sum(axis=0)
    present = [k for k in counted if (labels == k).any()]

    def macro(per_class: np.ndarray) -> np.ndarray:
        return ratio(per_class.sum(axis=0), np.full(weights.shape[1], len(present)))

    recall = macro(ratio(hits, truly)[present])
    return {
        "accuracy": ratio(hits.sum(axis=0), truly.sum(axis=0)),
        "balanced_accuracy": recall,
        "precision": macro(np.nan_to_num(ratio(hits, called))[present]),
        "recall": recall,
        "f1": macro(ratio(2 * hits, truly + called)[present]),
        "auc": macro(np.array([auc(labels == k, probabilities[:, k], weights) for k in present])),
    }


def confusion(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Counts by true class, predicted class and column of `weights`."""
    classes = probabilities.shape[1]
    cell = labels * classes + probabilities.argmax(axis=1)
    return ((np.arange(classes**2)[:, None] == cell).astype(weights.dtype) @ weights).reshape(classes, classes, -1)


def auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, a tie counting half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]))
    np.cumsum(weights[negatives], axis=0, out=below[1:])
    beaten = below[np.searchsorted(scores[negatives], scores[positive], "left")]
    beaten += below[np.searchsorted(scores[negatives], scores[positive], "right")]
    own = weights[positive]
    return ratio(np.einsum("nb,nb->b", own, beaten) / 2, own.sum(axis=0) * below[-1])


def brier_score(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Half the squared error summed over classes: from 0 to 1, and the usual score when there are two."""
    return float(np.square(probabilities - np.eye(probabilities.shape[1])[labels]).sum(axis=1).mean() / 2)


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean gap between confidence in the predicted class and accuracy, in bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)

"""Classification metrics of many fits at once, and how much each prediction contributes to them."""

from collections.abc import Mapping, Sequence

import numpy as np

from alzray.tasks.metric_info import Metric

METRICS: tuple[Metric, ...] = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc")
SMALLEST_CLASS = 5
CALIBRATION_BINS = 10


def small_classes(sizes: Mapping[str, int]) -> tuple[str, ...]:
    """The classes with too few subjects for a score of their own."""
    return tuple(name for name, size in sizes.items() if size < SMALLEST_CLASS)


def counted_classes(sizes: Sequence[int] | np.ndarray) -> list[int]:
    """The classes that macro scores average, given the subjects per class of the scored cohort.

    Small classes stay out, unless fewer than two classes would be left.
    """
    large = [index for index, size in enumerate(sizes) if size >= SMALLEST_CLASS]
    return large if len(large) >= 2 else [index for index, size in enumerate(sizes) if size]


def score_fits(
    metric: str, fits: np.ndarray, targets: np.ndarray, predictions: np.ndarray, counted: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's score, and for each row how much lower its fit's score would be without it (the jackknife).

    `fits` numbers the fit that made each row, from 0. A fit that lacks a class has another chance level, so its
    macro scores are NaN, but for AUC, which needs only two classes.
    """
    predicted = predictions.argmax(axis=1)
    if metric == "accuracy":
        return quotient(fits, predicted == targets, np.ones(len(fits)))
    present = [k for k in counted if (targets == k).any()]
    scores = np.full((len(present), fits.max() + 1), np.nan)
    changes = np.zeros((len(present), len(fits)))
    for row, k in enumerate(present):
        truly = targets == k
        called = predicted == k
        if metric == "auc":
            scores[row], changes[row] = _auc(fits, truly, predictions[:, k])
        else:
            out_of = {"precision": called, "f1": np.mean([truly, called], axis=0)}.get(metric, truly)
            scores[row], changes[row] = quotient(fits, truly & called, out_of)
            scores[row, np.bincount(fits, truly) == 0] = np.nan
    classes = np.isfinite(scores).sum(axis=0)
    if metric != "auc":
        classes[classes < len(present)] = 0
    return ratio(np.nansum(scores, axis=0), classes), np.nan_to_num(ratio(changes.sum(axis=0), classes[fits]))


def quotient(fits: np.ndarray, above: np.ndarray, below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a score that is one sum over another. As in scikit-learn, 0 / 0 is 0."""
    top = np.bincount(fits, above)
    bottom = np.bincount(fits, below)
    scores = np.nan_to_num(ratio(top, bottom))
    without = np.nan_to_num(ratio(top[fits] - above, bottom[fits] - below))
    return scores, scores[fits] - without


def _auc(fits: np.ndarray, positive: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance that a positive outscores a negative of the same fit, a tie counting half."""
    positives = np.bincount(fits, positive)
    negatives = np.bincount(fits, ~positive)
    negatives_below, positives_below = count_below(fits, values, [~positive, positive])
    scores = ratio(np.bincount(fits, negatives_below * positive), positives * negatives)
    # DeLong's placements: the share of the other class that a row is ranked rightly against.
    placements = np.where(
        positive, ratio(negatives_below, negatives[fits]), 1 - ratio(positives_below, positives[fits])
    )
    peers = np.where(positive, positives[fits], negatives[fits]) - 1
    return scores, np.nan_to_num(ratio(placements - scores[fits], peers))


def count_below(groups: np.ndarray, values: np.ndarray, masks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each mask and row, how many masked rows of the row's group have a lower value. A tie counts half."""
    _, level = np.unique(values, return_inverse=True)
    _, place = np.unique(groups * len(values) + level, return_inverse=True)
    counts = []
    for mask in masks:
        tied = np.bincount(place, mask)
        per_group = np.bincount(groups, mask)
        counts.append((tied.cumsum() - tied / 2)[place] - (per_group.cumsum() - per_group)[groups])
    return counts


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts by true class and predicted class."""
    classes = probabilities.shape[1]
    return np.bincount(labels * classes + probabilities.argmax(axis=1), minlength=classes**2).reshape(classes, classes)


def brier_score(targets: np.ndarray, predictions: np.ndarray) -> float:
    """Half the squared error summed over classes: from 0 to 1, and the usual score when there are two."""
    return float(np.square(predictions - np.eye(predictions.shape[1])[targets]).sum(axis=1).mean() / 2)


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean gap between confidence in the predicted class and accuracy, in bins of equal width."""
    confidence = probabilities.max(axis=1)
    right = probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)

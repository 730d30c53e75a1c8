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
    level = np.unique_inverse(values).inverse_indices
    place = np.unique_inverse(fits * len(values) + level).inverse_indices  # rows in order of fit, and then of value

    def count(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of these rows each fit has, and how many of them lie below each row of their fit."""
        tied = np.bincount(place, rows)
        in_fit = np.bincount(fits, rows)
        return in_fit, (tied.cumsum() - tied / 2)[place] - (in_fit.cumsum() - in_fit)[fits]

    positives, positives_below = count(positive)
    negatives, negatives_below = count(~positive)
    scores = ratio(np.bincount(fits, negatives_below * positive), positives * negatives)
    # DeLong's placements: the share of the other class that a row is ranked rightly against.
    placements = np.where(
        positive, ratio(negatives_below, negatives[fits]), 1 - ratio(positives_below, positives[fits])
    )
    peers = np.where(positive, positives[fits], negatives[fits]) - 1
    return scores, np.nan_to_num(ratio(placements - scores[fits], peers))


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Counts by true class and predicted class."""
    one_hot = np.eye(probabilities.shape[1], dtype=int)
    return one_hot[labels].T @ one_hot[probabilities.argmax(axis=1)]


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

"""Regression metrics of many fits at once, and how much each prediction contributes to them."""

from collections.abc import Sequence

import numpy as np

from alzray.tasks.metrics import ratio

FEWEST_SUBJECTS = 3  # for R² and correlation
ROUNDING = 1e-10  # a sum of squares that has shrunk to this share of itself is zero


def score_fits(
    metric: str, fits: np.ndarray, targets: np.ndarray, predictions: np.ndarray, counted: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's score, and each row's jackknife, as in `metrics.score_fits`.

    R² and correlation are NaN for a fit whose targets do not vary. A constant prediction has a correlation of 0.
    """
    sizes = np.bincount(fits)
    predicted = predictions[:, 0]
    if metric == "mae":
        errors = np.abs(predicted - targets)
        scores = ratio(np.bincount(fits, errors), sizes)
        return scores, np.nan_to_num(ratio(errors - scores[fits], sizes[fits] - 1))

    true = _centred(fits, targets)
    spread, spread_without = _sums_of_squares(fits, true)
    if metric == "r2":
        squared = np.square(predicted - targets)
        residual = np.bincount(fits, squared)
        scores = 1 - ratio(residual, spread)
        without = 1 - ratio(residual[fits] - squared, spread_without)
    else:
        guess = _centred(fits, predicted)
        guessed, guessed_without = _sums_of_squares(fits, guess)
        together, together_without = _sums_of_products(fits, true, guess)
        scores = _correlation(together, spread, guessed)
        without = _correlation(together_without, spread_without, guessed_without)
    scores[sizes < FEWEST_SUBJECTS] = np.nan
    return scores, np.nan_to_num(scores[fits] - without)


def widening_in_folds(metric: str, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Least squares follow the mean. With skewed errors that is not where the absolute error is least, so a subject
    who is trained on moves the others' errors, the further the larger their own. Folds that are stratified hide it.
    """
    residuals = targets - predictions[:, 0]
    spread = np.abs(residuals).std()
    if metric != "mae" or not spread:
        return 1.0
    slope = -np.sign(residuals).mean()  # of the mean absolute error, as all predictions rise
    return max(1.0, float((np.abs(residuals) + slope * residuals).std() / spread))


def _centred(fits: np.ndarray, values: np.ndarray) -> np.ndarray:
    """One of a fit's own values is taken off first, so that equal values give exactly 0."""
    anchors = np.zeros(fits.max() + 1)
    anchors[fits] = values
    shifted = values - anchors[fits]
    return np.asarray(shifted - ratio(np.bincount(fits, shifted), np.bincount(fits))[fits])


def _sums_of_products(fits: np.ndarray, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of centred values: each fit's sum, and for each row what it would be without that row."""
    sizes = np.bincount(fits)[fits]
    sums = np.bincount(fits, one * other)
    return sums, sums[fits] - one * other * sizes / np.maximum(sizes - 1, 1)


def _sums_of_squares(fits: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums, without = _sums_of_products(fits, values, values)
    return sums, np.where(without > ROUNDING * sums[fits], without, 0)


def _correlation(together: np.ndarray, spread: np.ndarray, guessed: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(ratio(together, np.sqrt(spread * guessed))).clip(-1, 1)
    return np.where(spread > 0, values, np.nan)

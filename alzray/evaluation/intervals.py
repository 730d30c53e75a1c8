"""Estimates with their intervals and p-values."""

from collections.abc import Sequence
from math import isinf, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8


class Estimate(NamedTuple):
    """A value with its standard error, which is NaN where the data give none."""

    value: float
    error: float
    freedom: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(special.stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error

    @property
    def p(self) -> float:
        """Two-sided, against a true value of zero. A difference's error is never zero."""
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error))

    @property
    def detectable(self) -> float:
        """The smallest true value that the test would find with probability POWER."""
        return self.margin + float(special.stdtrit(self.freedom, POWER)) * self.error


def plain_t(values: np.ndarray) -> Estimate:
    """The papers' estimate, which takes the folds for independent samples."""
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else nan, nan, nan)
    return Estimate(float(values.mean()), sqrt(values.var(ddof=1) / len(values)), len(values) - 1)


def bounded_interval(estimate: Estimate, subjects: float) -> tuple[float, float]:
    """For a score between 0 and 1: Clopper–Pearson on as many trials as its error is worth (Korn and Graubard, 1998).

    Unlike value ± margin it does not collapse near 1, where a lucky sample shows almost no spread.
    """
    share = min(estimate.value, 1)
    trials = subjects
    if estimate.margin > 1e-9:
        trials = min(subjects, share * (1 - share) * (special.ndtri(1 - ALPHA / 2) / estimate.margin) ** 2)
    hits = share * trials
    low = special.betaincinv(hits, trials - hits + 1, ALPHA / 2) if hits > 0 else 0
    high = special.betaincinv(hits + 1, trials - hits, 1 - ALPHA / 2) if hits < trials else 1
    return low, high


def interval_within(estimate: Estimate, low: float, high: float) -> tuple[float, float]:
    """For any other score with an end. It is symmetric where that end is infinitely far: a logarithm, or Fisher's z."""
    value = estimate.value
    if not low < value < high:
        return value, value
    steps = np.array([-1, 1]) * estimate.margin
    if isinf(high - low):
        end = high if isinf(low) else low
        steps /= value - end
        # Beyond a factor of e it follows the tangent, or two or three sites would give an end in the millions.
        ends = end + (value - end) * np.exp(np.minimum(steps, 1)) * np.maximum(steps, 1)
    else:
        share = (value - low) / (high - low)
        slope = (high - low) * share * (1 - share)
        ends = low + (high - low) * special.expit(special.logit(share) + steps / slope)
    return ends[0], ends[1]


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment. A NaN is no test: it stays, and does not count."""
    p = np.array(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return p

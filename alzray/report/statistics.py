"""Intervals and paired tests. benchmarks/statistics_simulation.py measures how often they are wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8
RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard error, which is NaN where the data give none."""

    value: float
    error: float
    freedom: float

    @property
    def margin(self) -> float:
        return float(special.stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error

    @property
    def interval(self) -> tuple[float, float]:
        """For a difference between two figures from 0 to 1."""
        low, high = np.clip([self.value - self.margin, self.value + self.margin], -1, 1)
        return float(low), float(high)

    @property
    def p(self) -> float:
        """Two-sided, against a true value of zero."""
        if self.margin == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error))

    @property
    def detectable(self) -> float:
        """The smallest true value that the test would find with probability POWER."""
        return self.margin + float(special.stdtrit(self.freedom, POWER)) * self.error


def over_folds(values: np.ndarray, folds: int, corrected: bool = True) -> Estimate:
    """The mean of one value per seed and fold, with the variance of Nadeau and Bengio (2003).

    Folds share most of their training people, so the scored-to-trained ratio stays however many seeds there are.
    """
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan)
    factor = 1 / len(values) + (1 / (folds - 1) if corrected else 0)
    return Estimate(float(values.mean()), math.sqrt(factor * values.var(ddof=1)), len(values) - 1)


def over_resamples(by_seed: np.ndarray, resampled: np.ndarray, freedom: float) -> Estimate:
    """The mean over seeds. Its variance is that between resamples of the people, plus that between seeds."""
    between_seeds = by_seed.var(ddof=1) / len(by_seed) if len(by_seed) > 1 else 0
    return Estimate(float(by_seed.mean()), math.sqrt(resampled.var(ddof=1) + between_seeds), freedom)


def resample_weights(strata: np.ndarray) -> np.ndarray:
    """How often each person counts in each resample, drawn within their class.

    A class of n gives n - 1 draws, scaled up (Rao and Wu, 1988): n draws would understate a small class's variance.
    """
    generator = np.random.default_rng(0)
    weights = np.ones((len(strata), RESAMPLES))
    for stratum in np.unique(strata):
        members = strata == stratum
        if (n := members.sum()) > 1:
            draws = generator.integers(n, size=(n - 1, RESAMPLES)) * RESAMPLES + np.arange(RESAMPLES)
            weights[members] = np.bincount(draws.ravel(), minlength=n * RESAMPLES).reshape(n, -1) * n / (n - 1)
    return weights


def clopper_pearson(hits: float, trials: float) -> tuple[float, float]:
    low = special.betaincinv(hits, trials - hits + 1, ALPHA / 2) if hits > 0 else 0
    high = special.betaincinv(hits + 1, trials - hits, 1 - ALPHA / 2) if hits < trials else 1
    return float(low), float(high)


def bounded_interval(estimate: Estimate, people: float) -> tuple[float, float]:
    """For a figure between 0 and 1: Clopper–Pearson on as many trials as its error is worth (Korn and Graubard, 1998).

    Unlike value ± margin it does not collapse near 1, where a lucky sample shows almost no spread.
    """
    if math.isnan(estimate.margin):
        return math.nan, math.nan
    share = min(estimate.value, 1)
    trials = people
    if estimate.margin > 1e-9:
        trials = min(people, share * (1 - share) * (special.ndtri(1 - ALPHA / 2) / estimate.margin) ** 2)
    return clopper_pearson(share * trials, trials)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment. A NaN is no test: it stays, and does not count."""
    p = np.array(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return p

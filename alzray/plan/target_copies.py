"""Whether a column holds a regression's target again, or was made from it. It goes by their values."""

import numpy as np
import pandas as pd

FEWEST_SUBJECTS = 8
COPY = 0.999  # a correlation
NEAR_COPY = 0.95
FUNCTION_OF = 0.8  # Chatterjee's ξ, which two normal columns reach at a correlation of 0.98
SUBJECTS_PER_LEVEL = 3


def correlation(values: pd.Series, target: pd.Series) -> float:
    """The larger of Pearson's and Spearman's, without its sign. 0 where too little is known or varies."""
    column, labels = _known(values, target)
    if not _can_tell(column, labels):
        return 0.0
    pairs = ((column, labels), (pd.Series(column).rank(), pd.Series(labels).rank()))
    return float(max(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs))


def how_it_repeats(values: pd.Series, target: pd.Series) -> str:
    """As in "is a near copy of", with the evidence. Empty for a column that is a measurement of its own."""
    from scipy.stats import chatterjeexi  # here, since every worker imports this file and it takes half a second

    column, labels = _known(values, target)
    if not _can_tell(column, labels):
        return ""
    strength = correlation(values, target)
    if strength >= NEAR_COPY:
        return f"correlates at {strength:.3f} with"
    # A code such as 999 in a few rows would hide a copy from a correlation.
    equal = np.isclose(column, labels).mean()
    by_chance = np.unique(labels, return_counts=True)[1].max() / len(labels)
    if equal >= (1 + by_chance) / 2:
        return f"is for {equal:.0%} of the subjects equal to"
    order = np.random.default_rng(0).permutation(len(labels))  # equal targets must stand in no telling order
    if chatterjeexi(labels[order], column[order]).statistic >= FUNCTION_OF:
        return "follows, as a band or a formula would, from"
    return ""


def _known(values: pd.Series, target: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A category becomes its subjects' mean target. One that few have would fit their targets by chance."""
    if not pd.api.types.is_numeric_dtype(values):
        common = values.where(values.map(values.value_counts()) >= SUBJECTS_PER_LEVEL)
        values = common.map(target.groupby(common).mean()).astype(float)
    known = values.notna().to_numpy()
    return values.to_numpy(float)[known], target.to_numpy(float)[known]


def _can_tell(column: np.ndarray, labels: np.ndarray) -> bool:
    return len(column) >= FEWEST_SUBJECTS and bool(np.ptp(column) and np.ptp(labels))

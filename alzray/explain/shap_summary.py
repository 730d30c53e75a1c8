"""Many subjects' SHAP values, as means over groups. A dot for each subject would show their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from alzray.explain.shapley import Attribution
from alzray.report.results import SMALLEST_SHOWN


@dataclass(frozen=True, eq=False)
class Direction:
    """A column's mean SHAP values, for each output, in two groups of subjects. One that is too small has None."""

    low: np.ndarray | None
    high: np.ndarray | None
    categories: tuple[str, ...] = ()  # those of `low` and `high`, where the column holds no numbers


def mean_absolute(attributions: Sequence[Attribution]) -> pd.DataFrame:
    """A row per column, the weightiest first, and a column per output."""
    mean = pd.concat([one.values.abs() for one in attributions]).groupby(level=0).mean()
    return mean.loc[mean.sum(axis=1).sort_values(ascending=False, kind="stable").index]


def direction_of(column: str, attributions: Sequence[Attribution], *, is_category: bool) -> Direction:
    """Numbers are split as evenly as their ties allow. Of categories, the two commonest are taken."""
    values = pd.Series([one.subject.values[column].iloc[0] for one in attributions])
    effects = np.stack([one.values.loc[column].to_numpy() for one in attributions])

    def mean_of(group: pd.Series) -> np.ndarray | None:
        return effects[group.to_numpy(bool)].mean(axis=0) if group.sum() >= SMALLEST_SHOWN else None

    if is_category:
        counts = values.value_counts()
        names = sorted(counts.index[counts >= SMALLEST_SHOWN][:2])
        low, high, *_ = [*(mean_of(values == name) for name in names), None, None]
        return Direction(low, high, tuple(map(str, names)))
    known = values.dropna()
    cut = min(known, key=lambda value: abs((known <= value).mean() - 0.5), default=0)
    return Direction(mean_of(values <= cut), mean_of(values > cut))

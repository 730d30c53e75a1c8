"""Many subjects' SHAP values, as means over groups. A dot for each subject would show their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from alzray.explain.shapley import Attribution
from alzray.report.results import SMALLEST_SHOWN


@dataclass(frozen=True, eq=False)
class Direction:
    """A column's mean SHAP values, for each output, in two groups of subjects. One that is too small has NaN."""

    low: pd.Series
    high: pd.Series
    categories: tuple[str, ...] = ()  # those of `low` and `high`, where the column holds no numbers


def mean_absolute(attributions: Sequence[Attribution]) -> pd.DataFrame:
    """The mean absolute SHAP values: a row per column, the weightiest first, and a column per output."""
    mean = pd.concat([one.values.abs() for one in attributions]).groupby(level=0).mean()
    return mean.loc[mean.sum(axis=1).sort_values(ascending=False, kind="stable").index]


def direction_of(column: str, attributions: Sequence[Attribution], *, is_category: bool) -> Direction:
    """Splits the subjects by a column: numbers as evenly as their ties allow, categories into the two commonest."""
    values = pd.Series([one.subject.values[column].iloc[0] for one in attributions])
    effects = pd.DataFrame([one.values.loc[column] for one in attributions], values.index)

    def mean_of(group: pd.Series) -> pd.Series:
        return effects[group].sum(min_count=SMALLEST_SHOWN) / group.sum()

    if is_category:
        counts = values.value_counts()
        names = sorted(counts.index[counts >= SMALLEST_SHOWN][:2])
        return Direction(mean_of(values.isin(names[:1])), mean_of(values.isin(names[1:])), tuple(map(str, names)))
    known = values.dropna()
    cut = min(known, key=lambda value: abs((known <= value).mean() - 0.5), default=0)
    return Direction(mean_of(values <= cut), mean_of(values > cut))

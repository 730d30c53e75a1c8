"""How a variant chooses among its candidates, from the predictions of their inner fits."""

from collections.abc import Sequence

import numpy as np
from pandas import DataFrame

from alzray.evaluation.predictions import Predictions
from alzray.tasks.metric_info import METRIC_INFO, Metric
from alzray.tasks.task import Task


def best_candidate(scores: Sequence[float], metric: Metric) -> int:
    """The place of the best score. A tie goes to the first, and NaN loses."""
    gains = METRIC_INFO[metric].sign * np.array(scores)
    return int(np.nan_to_num(gains, nan=-np.inf).round(12).argmax())


def inner_score(rows: DataFrame, task: Task, counted: Sequence[int], metric: Metric) -> float | None:
    """A candidate's mean over its inner fits, which `seed` and `fold` tell apart. None if one of them diverged."""
    if rows[task.columns].isna().any(axis=None):
        return None
    return Predictions.of(rows, task, counted).mean(metric)

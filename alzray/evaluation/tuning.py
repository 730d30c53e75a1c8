"""How a variant chooses among its candidates, from the predictions of their inner fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from alzray.evaluation.predictions import Predictions
from alzray.tasks.metric_info import METRIC_INFO
from alzray.tasks.task import Task

if TYPE_CHECKING:
    from pandas import DataFrame

    from alzray.config.sweep import Metric


def best_candidate(scores: Sequence[float], metric: Metric) -> int:
    """The place of the best score. A tie goes to the first, and NaN loses."""
    gains = METRIC_INFO[metric].sign * np.array(scores)
    return int(np.nan_to_num(gains, nan=-np.inf).round(12).argmax())


def has_diverged(rows: DataFrame, task: Task) -> bool:
    """An inner fit that diverges predicts NaN."""
    return bool(rows[task.columns].isna().any(axis=None))


def inner_score(rows: DataFrame, task: Task, counted: Sequence[int], metric: Metric) -> float:
    """A candidate's mean over its inner fits, which `seed` and `fold` tell apart."""
    return Predictions.of(rows.assign(split="cv"), task, counted).mean(metric)


def squared_error(rows: DataFrame, task: Task) -> float:
    """The loss to choose by where the metric is undefined. For classes it is the Brier score."""
    return task.squared_error(task.targets(rows), rows[task.columns].to_numpy())

"""A linear model on the table: the automatic baselines, and the start of late fusion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature
from alzray.tasks.task import Task


def fit_linear(features: Sequence[Feature], train: pd.DataFrame, targets: np.ndarray, task: Task) -> TableTransform:
    """A transform that gives the task's outputs, such as each class's logit."""
    table = TableTransform.fit(features, train)
    weights, intercepts = task.fit_linear(table.transform(train), targets)
    return TableTransform(columns=table.columns, projection=weights, offsets=intercepts)


def constant_model(outputs: np.ndarray) -> TableTransform:
    """A transform that reads no feature, and gives these outputs."""
    return TableTransform(projection=[()] * len(outputs), offsets=outputs)

"""The automatic baselines: the majority class, and logistic regressions on the table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import softmax

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature

NEVER = -1e4  # the logit of a class that is never predicted


class LinearModel(BaseModel, frozen=True):
    table: TableTransform
    weights: tuple[tuple[float, ...], ...]  # (classes, numbers)
    intercepts: tuple[float, ...]

    @classmethod
    def learn(
        cls, features: Sequence[Feature], train: pd.DataFrame, targets: np.ndarray, classes: int
    ) -> "LinearModel":
        """Without features, it always answers with the largest class."""
        from sklearn.linear_model import LogisticRegression

        table = TableTransform.learn(features, train)
        numbers = table.numbers(train)
        weights, intercepts = np.zeros((classes, numbers.shape[1])), np.full(classes, NEVER)
        if features:
            fitted = LogisticRegression(max_iter=1000).fit(numbers, targets)
            intercepts[fitted.classes_] = 0
            modelled = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has a logit
            weights[modelled], intercepts[modelled] = fitted.coef_, fitted.intercept_
        else:
            intercepts[np.bincount(targets).argmax()] = 0
        return cls(table=table, weights=weights.tolist(), intercepts=intercepts.tolist())

    def logits(self, values: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.table.numbers(values) @ np.array(self.weights).T + self.intercepts)

    def probabilities(self, values: pd.DataFrame) -> np.ndarray:
        return np.asarray(softmax(self.logits(values), axis=1))

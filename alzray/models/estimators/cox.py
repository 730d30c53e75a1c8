"""Cox regression with an L2 penalty, as in the automatic baselines of a time to an event."""

from typing import Self

from numpy import ndarray
from sklearn.base import BaseEstimator

from alzray.tasks.hazards import cox_weights


class Cox(BaseEstimator):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, values: ndarray, targets: ndarray) -> Self:
        if not self.alpha >= 0:
            raise ValueError(f"alpha is {self.alpha}, and a penalty is 0 or more")
        self.coef_ = cox_weights(values, targets, self.alpha)
        return self

    def predict_log_hazard(self, values: ndarray) -> ndarray:
        return values @ self.coef_


survival = Cox

"""Regression: a number from the table, such as age or a test's score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.meanings import feature_called, measure_the_same
from alzray.errors import InputError, suggest
from alzray.tasks import regression_metrics
from alzray.tasks.task import Strata, Task

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

SETTING = "predict"
COLUMN = "prediction"
FEWEST_SUBJECTS = 10
MOST_STRATA = 5
SUBJECTS_PER_STRATUM = 10


@dataclass(frozen=True)
class Regression(Task):
    """A model's outputs and targets are in standard deviations from the mean of its own training set."""

    kind = "regression"
    loss_name = "Loss (standardised)"
    epoch_score_name = "R²"
    losses = ("mse", "mae")
    metrics = ("mae", "r2", "correlation")
    main_metrics = metrics
    constant_baselines = ("training_mean", "training_median")
    figures = ("predicted",)
    tables = ()

    column: str = ""
    column_unit: str = ""
    mean: float = 0
    scale: float | None = None  # None until `for_training` sets both
    asked_for: str = field(default="", compare=False)  # the sweep file's word, by which another cohort is read too

    @classmethod
    def request_for(cls, setting: Any) -> LabelRequest | None:
        column = setting.get(SETTING) if isinstance(setting, Mapping) else None
        return LabelRequest(column=column) if isinstance(column, str) else None

    @classmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self | None:
        if not (request := cls.request_for(setting)):
            return None
        if not (target := feature_called(request.column, cohort.features)):
            known = suggest(request.column, (feature.name for feature in cohort.features))
            raise InputError(f"{origin}: the task predicts {request.column!r}, which {cohort.name} lacks. {known}")
        if target.kind != "number":
            raise InputError(
                f"{origin}: the task predicts {target.name}, which holds categories and not numbers. To predict "
                "those, name the column as `label` in the cohort file, and group its classes in `task`."
            )
        task = cls(f"predict_{target.name}", target.name, target.unit, asked_for=request.column)
        labels = task.labelled(cohort).drop_duplicates("subject")["label"]
        if len(labels) < FEWEST_SUBJECTS or labels.nunique() < 2:
            raise InputError(
                f"{origin}: predicting {target.name} needs {FEWEST_SUBJECTS} subjects whose values are not all the "
                f"same. In {cohort.name}, {len(labels)} have a value, and {labels.nunique()} different ones occur."
            )
        return task

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(record["name"], record["column"], record["unit"], record.get("mean", 0), record.get("scale"))

    def record(self) -> dict[str, Any]:
        record = super().record() | {"column": self.column, "unit": self.unit}
        return record | {"mean": self.mean, "scale": self.scale} if self.scale else record

    @property
    def request(self) -> LabelRequest:
        return LabelRequest(column=self.column)

    @property
    def unit(self) -> str:
        return self.column_unit

    @property
    def description(self) -> str:
        return f"{self.column} ({self.unit})" if self.unit else self.column

    def labelled(self, cohort: Cohort) -> pd.DataFrame:
        target = feature_called(self.asked_for or self.column, cohort.features)
        if not target or target.kind != "number":
            raise InputError(f"{cohort.name} has no {self.column} in numbers. Add that column to its table.")
        if target.unit and self.unit and target.unit != self.unit:
            raise InputError(f"{cohort.name} has {target.name} as {target.unit}, and not as {self.unit}. Convert it.")
        return cohort.scans.assign(label=cohort.values[target.name].astype(float)).dropna(subset="label")

    def left_out(self, cohort: Cohort) -> dict[str, int]:
        return {f"no value of {self.column}": count for count in super().left_out(cohort).values()}

    def gives_label_away(self, feature: Feature) -> bool:
        names = filter(None, (self.column, self.asked_for))
        return feature.defines_label or any(measure_the_same(feature, name) for name in names)

    def for_training(self, labels: pd.Series) -> Self:
        values = labels.to_numpy(float)
        return replace(self, mean=float(values.mean()), scale=float(values.std()) if np.ptp(values) else 1.0)

    def targets(self, labels: pd.Series) -> np.ndarray:
        values = labels.to_numpy(float)
        return ((values - self.mean) / self.scale).astype(np.float32) if self.scale else values

    def strata(self, first_scans: pd.DataFrame) -> Strata:
        """Bands of equally many subjects. Finer ones would leave the seeds little to redraw."""
        count = min(MOST_STRATA, max(1, len(first_scans) // SUBJECTS_PER_STRATUM))
        bands = (first_scans["label"].rank() - 0.5) * count // len(first_scans)
        return {subject: (f"{band:.0f}",) for subject, band in zip(first_scans["subject"], bands, strict=True)}

    @property
    def columns(self) -> list[str]:
        return [COLUMN]

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Literal["sum", "mean"]) -> Tensor:
        losses = (outputs[:, 0] - targets).square()
        return losses.sum() if reduction == "sum" else losses.mean()

    def named_loss(self, name: str, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[:, 0] - targets).abs().sum() if name == "mae" else self.loss(outputs, targets, "sum")

    def constant_outputs(self, targets: np.ndarray) -> np.ndarray:
        return np.array([[targets.mean()], [np.median(targets)]])

    def sample_scores(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Their mean is R², against the training set's variance."""
        return 1 - (outputs[:, 0].float() - targets).square()

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.mean + (self.scale or 1) * outputs.double()

    def estimator_predictions(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + (self.scale or 1) * outputs

    def decisions(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def linear_model(self) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge()

    def fit_linear(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear regression, with the slight L2 penalty that lets columns repeat. Without features, the mean."""
        if not values.shape[1]:
            return np.zeros((1, 0)), np.array([targets.mean()], float)
        fitted = self.linear_model().fit(values, targets.astype(float))
        return fitted.coef_[None], np.array([fitted.intercept_])

    score_fits = staticmethod(regression_metrics.score_fits)
    widening_in_folds = staticmethod(regression_metrics.widening_in_folds)

    @staticmethod
    def apart_from_labels(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """What a straight line through the labels leaves of them."""
        centred = targets - targets.mean()
        slope = centred @ predictions / (centred @ centred or 1)
        return np.asarray(predictions - centred[:, None] * slope)

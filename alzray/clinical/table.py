"""Imputing, scaling and PCA, as plain values that a saved model can carry in JSON."""

import math
from collections.abc import Sequence
from itertools import islice
from statistics import multimode
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from alzray.cohort.cohort import Feature
from alzray.tasks.task import Task

# A sentence's numbers are rounded to at most this many standard deviations. Exact ones would identify their subject,
# whom a network then memorises.
STEP = 2
DIGITS = 4  # the significant ones in the sentences of models saved by 0.2.0


class Column(BaseModel, frozen=True):
    """How one feature is imputed, coded and scaled."""

    feature: Feature
    fill: float | str  # the training median or mode
    categories: tuple[str, ...] = ()
    mean: tuple[float, ...] = (0,)
    scale: tuple[float, ...] = (1,)
    decimals: int | None = None  # only in models saved by 0.1.0, whose sentences were rounded to it
    step: float | None = None  # a sentence has multiples of it

    @staticmethod
    def fit(feature: Feature, values: pd.Series) -> "Column":
        return fit_columns([feature], values.to_frame(feature.name))[0]

    def indicators(self, values: pd.Series) -> np.ndarray:
        """A category's, as (indicators, rows)."""
        imputed = self._imputed(values)
        indicators = imputed == np.array(self.categories)[:, None]
        if len(self.categories) == 2:
            # Two categories share one column, where a third would read as the first. It gets the training mean.
            return np.where(indicators.any(axis=0), indicators[1:], self.mean)
        return indicators

    def phrases(self, values: pd.Series) -> list[str]:
        """Each row's `name: value.`"""
        return [f"{self.feature.meaning}: {self._written(value)}." for value in self._imputed(values).tolist()]

    def _written(self, value: float | str) -> str:
        if self.decimals is None and not any(self.scale):
            value = self.fill
        if isinstance(value, str):
            return value
        if self.decimals is not None:
            return f"{round(value, self.decimals) + 0:.{max(self.decimals, 0)}f}"
        if self.step:
            return f"{math.floor(value / self.step + 0.5) * self.step:.12g}"
        digits = max(DIGITS, len(f"{abs(value):.0f}"))  # a whole number is never rounded
        return np.format_float_positional(value + 0.0, precision=digits, fractional=False, trim="-")

    def _imputed(self, values: pd.Series) -> np.ndarray:
        if self.categories:
            return values.to_numpy(object, na_value=self.fill).astype(str)
        return values.to_numpy(float, na_value=self.fill)


def fit_columns(features: Sequence[Feature], train: pd.DataFrame) -> tuple[Column, ...]:
    """Learns each column's fill, categories and scale from the training subjects' values."""
    numbers = train[[feature.name for feature in features if feature.kind == "number"]]
    medians = iter(np.ma.median(np.ma.masked_invalid(numbers.to_numpy(float)), axis=0).filled(0).tolist())
    unscaled = []
    for feature in features:
        if feature.kind == "number":
            unscaled.append(Column(feature=feature, fill=next(medians)))
        else:
            seen = train[feature.name].dropna().astype(str).tolist() or ["unknown"]
            unscaled.append(Column(feature=feature, fill=min(multimode(seen)), categories=sorted(set(seen))))
    raw = _expanded(unscaled, train)
    means = iter(raw.mean(axis=1).tolist())
    # What never varied in training has no learnt effect, so a scale of 0 silences it everywhere.
    scales = iter(np.where(np.ptp(raw, axis=1) > 0, raw.std(axis=1), 0).tolist())
    columns = []
    for column in unscaled:
        width = len(column.categories) if len(column.categories) > 2 else 1
        scale = tuple(islice(scales, width))
        step = _round_number_below(STEP * scale[0]) if scale[0] and not column.categories else None
        columns.append(column.model_copy(update={"mean": tuple(islice(means, width)), "scale": scale, "step": step}))
    return tuple(columns)


def _expanded(columns: Sequence[Column], values: pd.DataFrame) -> np.ndarray:
    """(numbers and indicators, rows). Numbers are imputed together, since a table may have thousands of columns."""
    numbers = [column for column in columns if not column.categories]
    given = values[[column.feature.name for column in numbers]].to_numpy(float)
    imputed = iter(np.where(np.isnan(given), [column.fill for column in numbers], given).T)
    rows = [one.indicators(values[one.feature.name]) if one.categories else next(imputed) for one in columns]
    return np.vstack([np.empty((0, len(values))), *rows])


def _round_number_below(limit: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(limit))
    return max(factor * power for factor in (0.5, 1, 2, 5) if factor * power <= limit)


class TableTransform(BaseModel, frozen=True):
    """Standardises the features, and may then project them."""

    columns: tuple[Column, ...] = ()
    projection: tuple[tuple[float, ...], ...] | None = None  # principal components, or a regression's weights
    offsets: tuple[float, ...] = (0,)

    @classmethod
    def fit(cls, features: Sequence[Feature], train: pd.DataFrame, pca: float | None = None) -> Self:
        transform = cls(columns=fit_columns(features, train))
        if not pca:
            return transform
        from sklearn.decomposition import PCA  # a worker that only applies the transform is spared the import

        components = PCA(pca, svd_solver="full").fit(transform.transform(train)).components_
        return cls(columns=transform.columns, projection=components.tolist())

    @classmethod
    def fit_linear(cls, features: Sequence[Feature], train: pd.DataFrame, targets: np.ndarray, task: Task) -> Self:
        """A linear model, which gives the task's outputs, such as each class's logit."""
        table = cls.fit(features, train)
        weights, intercepts = task.fit_linear(table.transform(train), targets)
        return cls(columns=table.columns, projection=weights, offsets=intercepts)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(column.feature for column in self.columns)

    def transform(self, values: pd.DataFrame) -> np.ndarray:
        means = [mean for column in self.columns for mean in column.mean]
        scales = [scale or np.inf for column in self.columns for scale in column.scale]
        numbers = np.ascontiguousarray((_expanded(self.columns, values).T - means) / scales)
        if self.projection is None:
            return numbers
        return numbers @ np.transpose(self.projection) + self.offsets

    def sentences(self, values: pd.DataFrame) -> list[tuple[str, ...]]:
        """For each row, a phrase `name: value.` per feature."""
        return list(zip(*(column.phrases(values[column.feature.name]) for column in self.columns), strict=True))

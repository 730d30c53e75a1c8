"""Imputing, scaling and PCA, as plain values that a saved model can carry in JSON."""

import math
from collections.abc import Sequence
from statistics import multimode
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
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

    @classmethod
    def fit(cls, feature: Feature, values: pd.Series) -> Self:
        """Learns a column's fill, categories and scale from the training subjects' values."""
        given = np.asarray(values)  # for each of many columns, pandas would take several times as long
        known = given[~pd.isna(given)]
        if feature.kind == "category":
            seen = known.astype(str).tolist() or ["unknown"]
            column = cls(feature=feature, fill=min(multimode(seen)), categories=sorted(set(seen)))
        else:
            column = cls(feature=feature, fill=np.median(known) if len(known) else 0)
        raw = column._expanded(given)
        # What never varied in training has no learnt effect, so a scale of 0 silences it everywhere.
        scale = np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), 0)
        learnt = dict(column, mean=raw.mean(axis=0).tolist(), scale=scale.tolist())
        if scale[0] and not column.categories:
            learnt["step"] = _round_number_below(STEP * scale[0])
        return cls(**learnt)

    def standardised(self, values: pd.Series) -> np.ndarray:
        """(rows, indicators) for a category, and (rows, 1) for a number."""
        standardised = (self._expanded(values) - self.mean) / [one or np.inf for one in self.scale]
        if len(self.categories) == 2:
            # Two categories share one column, where a third would read as the first. It gets the training mean.
            standardised[~np.isin(self._imputed(values), self.categories)] = 0
        return standardised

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

    def _imputed(self, values: ArrayLike) -> np.ndarray:
        given = np.asarray(values, object if self.categories else float)
        return np.where(pd.isna(given), self.fill, given).astype(str if self.categories else float)

    def _expanded(self, values: ArrayLike) -> np.ndarray:
        imputed = self._imputed(values)[:, None]
        indicated = self.categories[1:] if len(self.categories) == 2 else self.categories
        return (imputed == indicated).astype(float) if indicated else imputed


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
        transform = cls(columns=tuple(Column.fit(feature, train[feature.name]) for feature in features))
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
        blocks = [column.standardised(values[column.feature.name]) for column in self.columns]
        numbers = np.hstack([np.empty((len(values), 0)), *blocks])
        if self.projection is None:
            return numbers
        return numbers @ np.transpose(self.projection) + self.offsets

    def sentences(self, values: pd.DataFrame) -> list[tuple[str, ...]]:
        """For each row, a phrase `name: value.` per feature."""
        return list(zip(*(column.phrases(values[column.feature.name]) for column in self.columns), strict=True))

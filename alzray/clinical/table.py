"""Imputing, scaling and PCA, as plain values that a saved model can carry in JSON."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from alzray.cohort.cohort import Feature


class Column(BaseModel, frozen=True):
    feature: Feature
    fill: float | str  # the training median or mode
    categories: tuple[str, ...] = ()
    mean: tuple[float, ...] = (0,)
    scale: tuple[float, ...] = (1,)
    decimals: int = 0

    @classmethod
    def learn(cls, feature: Feature, values: pd.Series) -> "Column":
        known = values.dropna()
        if feature.kind == "category":
            seen = tuple(sorted(set(known.astype(str)))) or ("unknown",)
            mode = known.astype(str).mode()[0] if len(known) else seen[0]
            column = cls(feature=feature, fill=mode, categories=seen)
        else:
            spread = known.std() if known.nunique() > 1 else 1
            # One digit of the spread. With more, a sentence is a person's fingerprint, and is learnt by heart.
            decimals = -int(np.floor(np.log10(spread)))
            decimals = min(decimals, 0) if (known % 1 == 0).all() else decimals
            column = cls(feature=feature, fill=float(known.median()) if len(known) else 0, decimals=decimals)
        raw = column._expanded(values)
        # What never varied in training has no learnt effect, so a scale of 0 silences it everywhere.
        scale = np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), 0)
        return column.model_copy(update={"mean": tuple(raw.mean(axis=0).tolist()), "scale": tuple(scale.tolist())})

    def standardised(self, values: pd.Series) -> np.ndarray:
        scale = np.array(self.scale)
        return (self._expanded(values) - self.mean) / np.where(scale > 0, scale, np.inf)

    def phrases(self, values: pd.Series) -> list[str]:
        shown = self._imputed(values).tolist()
        if not self.categories:
            shown = [f"{round(value, self.decimals) + 0:.{max(self.decimals, 0)}f}" for value in shown]
        return [f"{self.feature.meaning}: {value}." for value in shown]

    def _imputed(self, values: pd.Series) -> np.ndarray:
        filled = values.astype(object).where(values.notna(), self.fill)
        return filled.to_numpy(dtype=str if self.categories else float)

    def _expanded(self, values: pd.Series) -> np.ndarray:
        imputed = self._imputed(values)[:, None]
        indicated = self.categories[1:] if len(self.categories) == 2 else self.categories
        return (imputed == np.array(indicated)).astype(float) if indicated else imputed


class TableTransform(BaseModel, frozen=True):
    columns: tuple[Column, ...] = ()
    projection: tuple[tuple[float, ...], ...] | None = None  # principal components, or a regression's weights
    offsets: tuple[float, ...] = (0,)

    @classmethod
    def learn(cls, features: Sequence[Feature], train: pd.DataFrame, pca: float | None = None) -> "TableTransform":
        transform = cls(columns=tuple(Column.learn(feature, train[feature.name]) for feature in features))
        if not pca:
            return transform
        from sklearn.decomposition import PCA  # a worker that only applies the transform is spared the import

        components = PCA(pca, svd_solver="full").fit(transform.numbers(train)).components_
        return cls(columns=transform.columns, projection=components.tolist())

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(column.feature for column in self.columns)

    def numbers(self, values: pd.DataFrame) -> np.ndarray:
        blocks = [column.standardised(values[column.feature.name]) for column in self.columns]
        numbers = np.hstack([np.empty((len(values), 0)), *blocks])
        return numbers if self.projection is None else numbers @ np.array(self.projection).T + self.offsets

    def sentences(self, values: pd.DataFrame) -> list[tuple[str, ...]]:
        """For each row, a phrase `name: value.` per feature."""
        return list(zip(*(column.phrases(values[column.feature.name]) for column in self.columns), strict=True))

"""The clinical values as a vector: selected by the vote, imputed, standardised and perhaps projected."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature
from alzray.errors import require_extra
from alzray.inputs.input import CLINICAL, Input
from alzray.inputs.samples import ScanData, TrainingSet


class TableInput(Input):
    """For a model that is offered no feature, it has no column."""

    name = CLINICAL
    is_default = True
    is_fitted = True

    def key(self) -> Any:
        return self.recipe.clinical.select, self.recipe.clinical.pca

    def fit(self, train: TrainingSet) -> Self:
        features = train.features
        if not features:
            return self
        votes = None
        select = self.recipe.clinical.select
        if select:
            votes = train.vote_shares.rename_axis("feature").reset_index(name="vote")
            votes["kept"] = votes.index < select
            features = tuple(one for one in features if one.name in train.vote_shares[:select])
        return replace(self, table=self.fit_table(features, train), votes=votes)

    def fit_table(self, features: tuple[Feature, ...], train: TrainingSet) -> TableTransform:
        return TableTransform.fit(features, train.data.values, self.recipe.clinical.pca)

    def transform(self, data: ScanData) -> np.ndarray:
        return self.table.transform(data.values).astype(np.float32)

    def stand_in(self, train: TrainingSet) -> np.ndarray:
        return self.table_without_vote(train).transform(train.data.values[:1]).astype(np.float32)

    def table_without_vote(self, train: TrainingSet) -> TableTransform:
        if self.recipe.clinical.select:  # the vote itself is held on a worker, which would find this out late
            require_extra("xgboost", "For the feature vote of `clinical.select`", "xgboost")
        return TableTransform.fit(train.features[: self.recipe.clinical.select], train.data.values)

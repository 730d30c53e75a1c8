"""The clinical values as a linear model's outputs, for `clinical.encoder: logistic`."""

import numpy as np

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature
from alzray.config.recipe import Recipe
from alzray.inputs.samples import TrainingSet
from alzray.inputs.table import TableInput


class LinearOutputsInput(TableInput):
    is_default = False

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return recipe.uses_clinical and recipe.clinical.encoder == "logistic"

    def fit_table(self, features: tuple[Feature, ...], train: TrainingSet) -> TableTransform:
        return TableTransform.fit_linear(features, train.data.values, train.targets, train.task)

    def stand_in(self, train: TrainingSet) -> np.ndarray:
        return np.zeros((1, train.task.outputs), np.float32)

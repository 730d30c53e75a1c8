"""A frozen part's outputs in place of a bag: (scans, slices, views, …). The cache is that of single slices."""

from typing import Any

import numpy as np
from torch import Tensor

from alzray.inputs.bag import as_bags
from alzray.inputs.frozen import FrozenCache, FrozenInput
from alzray.inputs.samples import ScanData


class FrozenBagInput(FrozenInput):
    per_slice = False

    @property
    def of_slices(self) -> FrozenInput:
        image = self.recipe.image.model_copy(update={"input": "slice"})
        return FrozenInput(self.recipe.model_copy(update={"image": image}), self.assets)

    def key(self) -> Any:
        return self.of_slices.key()

    def cache(self, data: ScanData) -> FrozenCache:
        return self.of_slices.cache(data)

    def transform(self, data: ScanData) -> np.ndarray:
        cache = self.cache(data)
        outputs = cache.outputs()
        # Where the network sees the images, it takes a black slice for padding.
        outputs[~cache.extractor.source.transform(data).any(axis=(1, 2))] = 0
        return as_bags(outputs, data)

    def shape(self, array: np.ndarray) -> tuple[int, ...]:
        return (array.shape[1], *super().shape(array))

    def decode(self, rows: Tensor) -> Tensor:
        return rows[:, :, 0]

    def for_training(self, rows: Tensor) -> Tensor:
        return super().for_training(rows.flatten(0, 1)).unflatten(0, rows.shape[:2])

"""Single slices, cropped and resized once. Each is a sample, and a scan's prediction is the mean of its slices'."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from PIL import Image
from torch import Tensor

from alzray.errors import InputError
from alzray.inputs.augmentation import augment
from alzray.inputs.input import IMAGES, Input
from alzray.inputs.samples import ScanData


class SliceInput(Input):
    name = IMAGES
    is_default = True
    per_slice = True

    def for_cohort(self, data: ScanData) -> Self:
        if not data.volumes:
            return self
        return replace(self, state=replace(self.state, cut_from=data.volumes.slice_origin))

    def check_cohort(self, data: ScanData) -> None:
        source = self.state.cut_from
        if source and data.volumes and (problem := source.mismatch(data.volumes.slice_origin)):
            raise InputError(problem)

    def key(self) -> Any:
        return self.recipe.image.model_dump(exclude={"given"})

    def transform(self, data: ScanData) -> np.ndarray:
        self.check_cohort(data)
        size = self.recipe.image.size
        left, top, right, bottom = (edge * data.pixels.shape[-1] for edge in self.recipe.image.crop or (0, 0, 1, 1))
        rows = data.slice_rows
        slices = np.empty((len(rows), size, size), dtype=np.uint8)
        for index, row in enumerate(rows):
            picture = Image.fromarray(np.asarray(data.pixels[row]))
            resized = picture.resize((size, size), Image.Resampling.BILINEAR, (left, top, right, bottom))
            slices[index] = np.asarray(resized)
        return slices

    def shape(self, array: np.ndarray) -> tuple[int, ...]:
        return (1, *array.shape[1:])

    def decode(self, rows: Tensor) -> Tensor:
        return rows[:, None] / 255

    def augment(self, batch: Tensor) -> Tensor:
        return augment(batch, self.recipe.augmentation)

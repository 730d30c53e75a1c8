"""A scan's volume on one grid: (1, X, Y, Z), whose axes run to the subject's right, front and top."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from alzray.cohort.images.cohort_volumes import Volumes
from alzray.cohort.images.grid import Grid
from alzray.cohort.images.layout import VolumeLayout
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.augmentation import augment_volumes
from alzray.inputs.input import IMAGES, Input
from alzray.inputs.samples import ScanData


class VolumeInput(Input):
    name = IMAGES

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return recipe.uses_volumes

    @property
    def layout(self) -> VolumeLayout:
        assert self.state.layout, "it comes from `for_cohort`, or from a saved model"
        return self.state.layout

    @property
    def grid(self) -> Grid:
        """Where the voxels lie: see its `affine` and `in_mni`."""
        return self.layout.grid

    def for_cohort(self, data: ScanData) -> Self:
        image = self.recipe.image
        layout = volumes_of(data).layout(image.resolution, image.crop)
        return replace(self, state=replace(self.state, layout=layout))

    def check_cohort(self, data: ScanData) -> None:
        volumes = volumes_of(data)
        if problem := self.layout.mismatch(volumes.grid, volumes.scale, volumes.has_skull):
            raise InputError(problem)

    def key(self) -> Any:
        return repr(self.layout)

    def transform(self, data: ScanData) -> np.ndarray:
        self.check_cohort(data)
        return volumes_of(data).rows(self.layout, data.scans.index.to_numpy())

    def shape(self, array: np.ndarray) -> tuple[int, ...]:
        return (1, *array.shape[1:])

    def decode(self, rows: Tensor) -> Tensor:
        return rows[:, None] / 255 if rows.dtype == torch.uint8 else rows[:, None].float()

    def augment(self, batch: Tensor) -> Tensor:
        return augment_volumes(batch, self.recipe.augmentation, self.grid.spacing)


def volumes_of(data: ScanData) -> Volumes:
    if data.volumes is None:
        raise InputError(
            "The model takes volumes, and some or all of this cohort's scans are slices. Point `images:` in the "
            "cohort file at 3-D scans, or use a model with `image.input: slice` or `bag`."
        )
    return data.volumes

"""A frozen part's outputs in place of the images, and their cache on disk."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alzray.cache import FEATURES, NOTE, cache_folder, is_intact, mark_used, write_cached, writing_cached
from alzray.digest import digest
from alzray.inputs.bag import as_bags
from alzray.inputs.input import IMAGES, Input, input_kinds
from alzray.inputs.samples import Samples, ScanData
from alzray.models.memory_format import set_memory_format
from alzray.models.starting_weights import Weights, make_backbone
from alzray.plan.code import backbone_module, code_digest

BATCH = 32
CPU = torch.device("cpu")

Scans = dict[str, np.ndarray]  # each scan's slices, or their outputs, by a digest of the slices


@dataclass(frozen=True, eq=False, kw_only=True)
class FrozenInput(Input):
    """Its array is (samples, views, …), or for bags (scans, slices, views, …). View 0 is the image as it is.

    No recipe asks for it by name. It takes the image input's place in training, and in a saved estimator.

    Args:
        weights: The backbone's.
        behaviour: A fingerprint of a user's backbone: of its code, its options and what it computes.
        device: Where a saved model computes the outputs. Without one, they come from the cache.
    """

    name = IMAGES

    weights: Weights
    behaviour: str = ""
    device: torch.device | None = None

    @cached_property
    def source(self) -> Input:
        return input_kinds(self.recipe)[0](self.recipe, state=self.state)

    @cached_property
    def per_slice(self) -> bool:  # type: ignore[override]
        return self.source.per_slice

    @cached_property
    def single(self) -> Input:
        """The input of the single images that the backbone takes, so that bags share the cache of slices."""
        if self.view_axis == 1:
            return self.source
        image = self.recipe.image.model_copy(update={"input": "slice"})
        return replace(self, recipe=self.recipe.model_copy(update={"image": image})).source

    @property
    def view_axis(self) -> int:
        return 2 if self.recipe.image.input == "bag" else 1

    def key(self) -> Any:
        return self.settings, self.view_axis, self.assets.weights

    @property
    def settings(self) -> Any:
        """What decides an image's outputs, beside the backbone's weights and our code."""
        recipe = self.recipe
        augmentation = recipe.augmentation.model_dump() if recipe.augmentation.view_count > 1 else None
        return recipe.model.backbone, recipe.model.freeze, self.behaviour, self.single.key(), augmentation

    def transform(self, data: ScanData) -> np.ndarray:
        if self.device:
            scans = list(self.by_scan(data))
            computed = self.run(dict(scans), self.device)
            outputs = np.concatenate([computed[name] for name, _ in scans])
        else:
            outputs = FrozenCache(self, data).outputs()
        if self.view_axis == 1:
            return outputs
        # Where the network sees the images, it takes a black slice for padding.
        outputs[~self.single.transform(data).any(axis=(1, 2))] = 0
        return as_bags(outputs, data)

    def shape(self, array: np.ndarray) -> tuple[int, ...]:
        """The images', from which the network is built."""
        return (*array.shape[1 : self.view_axis], 1, *self.sides)

    def decode(self, rows: Tensor) -> Tensor:
        return rows.select(self.view_axis, 0)

    def for_training(self, rows: Tensor) -> Tensor:
        """Draws one view of each image."""
        images = rows.flatten(0, self.view_axis - 1)
        count, views = images.shape[:2]
        if views == 1:
            return self.decode(rows)
        drawn = images[torch.arange(count, device=rows.device), torch.randint(views, (count,), device=rows.device)]
        return drawn.unflatten(0, rows.shape[: self.view_axis])

    def by_scan(self, data: ScanData) -> Iterator[tuple[str, np.ndarray]]:
        """Each scan's slices, or its volume as an array of one, with their digest."""
        owner = Samples.of(data.scans, per_slice=self.single.per_slice).owner
        for slices in np.split(self.single.transform(data), np.flatnonzero(np.diff(owner)) + 1):
            yield hashlib.sha256(slices.tobytes()).hexdigest()[:32], slices

    @torch.no_grad()
    def run(self, scans: Scans, device: torch.device = CPU) -> Scans:
        """Runs the frozen part, in any process. A scan's outputs depend on nothing but its own slices."""
        recipe = self.recipe
        outputs = {}
        with torch.random.fork_rng(devices=[]):
            backbone: Any = make_backbone(recipe, self.sides, self.weights, self.assets.own).to(device).eval()
            if device == CPU and recipe.model.stock_backbone:
                set_memory_format(backbone, torch.channels_last)
            for name, slices in scans.items():
                images = self.single.tensor(slices)
                torch.default_generator.manual_seed(int(name[:15], 16))
                views = [images, *(self.single.augment(images) for _ in range(1, recipe.augmentation.view_count))]
                batches = torch.stack(views, dim=1).flatten(0, 1).split(1 if recipe.uses_volumes else BATCH)
                computed = torch.cat([backbone.frozen_outputs(batch.to(device)).cpu() for batch in batches])
                outputs[name] = computed.unflatten(0, (len(images), -1)).contiguous().numpy()
        return outputs


class FrozenCache:
    """One frozen part's outputs for some scans: a file per scan, under the content of its slices."""

    def __init__(self, frozen: FrozenInput, data: ScanData) -> None:
        self.frozen = frozen
        self.data = data
        recipe = frozen.recipe
        weights = hashlib.sha256()
        for values in frozen.weights.values():
            weights.update(values.tobytes())
        code = code_digest([__name__, type(frozen.single).__module__, backbone_module(recipe.model.backbone)])
        self.folder = cache_folder(FEATURES, create=False) / digest(frozen.settings, weights.hexdigest(), code)

        size = frozen.state.layout.grid if frozen.state.layout else f"{recipe.image.size} px"
        self.description = f"{recipe.model.backbone}, frozen: {recipe.model.freeze}, {size}"
        if recipe.augmentation.view_count > 1:
            self.description += f", views: {recipe.augmentation.views}"

    def missing(self) -> Scans:
        return {name: slices for name, slices in self.frozen.by_scan(self.data) if not is_intact(self._file(name))}

    def save(self, outputs: Scans) -> None:
        cache_folder(FEATURES)
        for name, values in outputs.items():
            with writing_cached(self._file(name)) as file:
                np.save(file, values)
        write_cached(self.folder / NOTE, self.description.encode())

    def outputs(self) -> np.ndarray:
        """Those of every image, in order. What the cache lacks, or has damaged, is computed here."""
        missing = self.missing()
        if missing:
            self.save(self.frozen.run(missing))
        mark_used(self.folder)
        return np.concatenate([np.load(self._file(name)) for name, _ in self.frozen.by_scan(self.data)])

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.npy"

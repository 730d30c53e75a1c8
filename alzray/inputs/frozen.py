"""A frozen part's outputs in place of the images: (samples, views, …), where view 0 is the image as it is."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alzray.cache import FEATURES, NOTE, cache_folder, is_intact, mark_used, write_cached, writing_cached
from alzray.config.recipe import Recipe
from alzray.digest import digest
from alzray.inputs.input import IMAGES, Input, input_kinds
from alzray.inputs.samples import Samples, ScanData
from alzray.models.frozen import FrozenBackbone
from alzray.models.memory_format import set_memory_format
from alzray.models.starting_weights import Weights, make_backbone, starting_weights
from alzray.plan.code import backbone_module, code_digest

BATCH = 32
CPU = torch.device("cpu")

Scans = dict[str, np.ndarray]  # each scan's slices, or their outputs, by a digest of the slices


class FrozenInput(Input):
    """No recipe asks for it by name: `InputBuilder` puts it in the image input's place, for training alone."""

    name = IMAGES
    per_slice = True

    def key(self) -> Any:
        return _settings(self), self.assets.weights

    def transform(self, data: ScanData) -> np.ndarray:
        return self.cache(data).outputs()

    def cache(self, data: ScanData) -> "FrozenCache":
        recipe = self.recipe
        (source,) = (kind(recipe, state=self.state) for kind in input_kinds(recipe) if kind.name == IMAGES)
        weights = starting_weights(recipe.model.backbone, _sides(self), self.assets.weights)
        return FrozenCache(Extractor(source, weights), data)

    def shape(self, array: np.ndarray) -> tuple[int, ...]:
        """The images', from which the network is built."""
        return (1, *_sides(self))

    def decode(self, rows: Tensor) -> Tensor:
        return rows[:, 0]

    def for_training(self, rows: Tensor) -> Tensor:
        count, views = rows.shape[:2]
        if views == 1:
            return rows[:, 0]
        return rows[torch.arange(count, device=rows.device), torch.randint(views, (count,), device=rows.device)]


class FrozenVolumeInput(FrozenInput):
    per_slice = False


@dataclass(frozen=True, eq=False)
class Extractor:
    """Runs a frozen part, in any process. A scan's outputs depend on nothing but its own slices."""

    source: Input  # of the slices or volumes
    weights: Weights

    def run(self, scans: Scans, device: torch.device = CPU) -> Scans:
        recipe = self.source.recipe
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            backbone = make_backbone(recipe, _sides(self.source), self.weights)
            assert isinstance(backbone, FrozenBackbone)
            backbone.to(device).eval()
            if device.type == "cpu":
                set_memory_format(backbone, torch.channels_last)
            return {name: self._of_scan(backbone, name, slices, device) for name, slices in scans.items()}

    def by_scan(self, data: ScanData) -> list[np.ndarray]:
        """Each scan's slices, or its volume as an array of one."""
        owner = Samples.of(data.scans, per_slice=self.source.per_slice).owner
        return np.split(self.source.transform(data), np.flatnonzero(np.diff(owner)) + 1)

    def _of_scan(self, backbone: FrozenBackbone, name: str, slices: np.ndarray, device: torch.device) -> np.ndarray:
        images = self.source.decode(torch.tensor(slices))
        torch.default_generator.manual_seed(int(name[:15], 16))
        views = [images, *(self.source.augment(images) for _ in range(view_count(self.source.recipe) - 1))]
        batches = torch.stack(views, dim=1).flatten(0, 1).split(1 if self.source.recipe.uses_volumes else BATCH)
        outputs = torch.cat([backbone.frozen_outputs(batch.to(device)).cpu() for batch in batches])
        return outputs.unflatten(0, (len(images), len(views))).contiguous().numpy()


class FrozenCache:
    """One frozen part's outputs on disk: a file per scan, under the content of its slices."""

    def __init__(self, extractor: Extractor, data: ScanData) -> None:
        self.extractor = extractor
        self.data = data

    def missing(self) -> Scans:
        return {name: slices for name, slices in self._slices() if not is_intact(self._file(name))}

    def save(self, outputs: Mapping[str, np.ndarray]) -> None:
        cache_folder(FEATURES)
        for name, values in outputs.items():
            with writing_cached(self._file(name)) as file:
                np.save(file, values)
        write_cached(self._folder / NOTE, self.description.encode())

    def outputs(self) -> np.ndarray:
        """Of every slice, in order. What the cache lacks, or has damaged, is computed here."""
        if missing := self.missing():
            self.save(self.extractor.run(missing))
        mark_used(self._folder)
        return np.concatenate([np.load(self._file(name)) for name, _ in self._slices()])

    def _slices(self) -> Iterator[tuple[str, np.ndarray]]:
        for slices in self.extractor.by_scan(self.data):
            yield hashlib.sha256(slices.tobytes()).hexdigest()[:32], slices

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.npy"

    @cached_property
    def _folder(self) -> Path:
        source = self.extractor.source
        weights = hashlib.sha256()
        for values in self.extractor.weights.values():
            weights.update(values.tobytes())
        code = code_digest([__name__, type(source).__module__, backbone_module(source.recipe.model.backbone)])
        return cache_folder(FEATURES, create=False) / digest(_settings(source), weights.hexdigest(), code)

    @property
    def description(self) -> str:
        recipe = self.extractor.source.recipe
        views = view_count(recipe) - 1
        layout = self.extractor.source.state.layout
        size = layout.grid if layout else f"{recipe.image.size} px"
        text = f"{recipe.model.backbone}, frozen: {recipe.model.freeze}, {size}"
        return f"{text}, views: {views}" if views else text


def view_count(recipe: Recipe) -> int:
    augmentation = recipe.augmentation
    return 1 + (augmentation.views or 0) if augmentation.changes_images else 1


def _sides(images: Input) -> tuple[int, ...]:
    layout = images.state.layout
    return layout.grid.shape if layout else (images.recipe.image.size,) * 2


def _settings(images: Input) -> str:
    recipe = images.recipe
    image = repr(images.state.layout) if images.state.layout else recipe.image.model_dump(exclude={"given"})
    augmentation = recipe.augmentation.model_dump() if view_count(recipe) > 1 else None
    return json.dumps([recipe.model.backbone, recipe.model.freeze, image, augmentation])

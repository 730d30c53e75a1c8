"""A backbone whose first layers, or all, keep their weights and their batch-norm statistics."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import torch
from torch import Tensor, nn

from alzray.errors import InputError
from alzray.models.backbones import Backbone, Guide
from alzray.models.padding import real_mean

VARIANCE_FLOOR = 0.01  # of the features' mean variance, so that one which hardly varies is not blown up


class FrozenBackbone(Backbone):
    """Until `set_frozen_part_aside`, it takes images like any other backbone.

    Args:
        whole: The backbone, with its starting weights.
        freeze: The value of `model.freeze`.
        in_float32: Keep the frozen part out of bfloat16, so that it gives what a cache of its outputs holds.
    """

    dimensions = (2, 3)

    def __init__(self, whole: Backbone, freeze: str, *, in_float32: bool) -> None:
        super().__init__(whole.name, whole.sides)
        layers = list(whole.layers().items())
        count = _frozen_count(whole.name, list(whole.layers()), freeze)
        self.whole = whole
        self.width = whole.width
        # Plain dicts, so that the state dict names each weight once.
        self.frozen_layers = dict(layers[:count])
        self.trained_layers = dict(layers[count:])
        self.in_float32 = in_float32
        self.takes_images = True
        # Pooled features are far from centred, and a head alone would spend its first epochs on that.
        self.standardiser = None if self.trained_layers else RunningStandardiser(self.width)

        self.frozen_tensors = []
        for name in whole.state_dict():
            if any(f".{layer}." in f".{name}" for layer in self.trained_layers):
                break
            self.frozen_tensors.append(name)
        for name, weight in whole.named_parameters():
            weight.requires_grad_(name not in self.frozen_tensors)
        self.frozen_parameters = sum(weight.numel() for weight in whole.parameters() if not weight.requires_grad)
        self.train()

    def frozen_outputs(self, images: Tensor) -> Tensor:
        """What the rest needs of some images: a feature map or, with everything frozen, the pooled features."""
        features = self._frozen_features(images)
        return features if self.trained_layers else self._frozen_pool(features)

    def set_frozen_part_aside(self) -> dict[str, Tensor]:
        """From now on it takes `frozen_outputs` in place of images. Returns what its state dict then lacks."""
        self.takes_images = False
        state = self.whole.state_dict()
        for name in self.frozen_tensors:
            module, _, tensor = name.rpartition(".")
            setattr(self.whole.get_submodule(module), tensor, None)
        return {f"whole.{name}": state[name] for name in self.frozen_tensors}

    def forward_features(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        features = self._frozen_features(images) if self.takes_images else images
        return self.whole.run_layers(features, self.trained_layers, guide)

    def pool(self, features: Tensor) -> Tensor:
        return self.pool_slices(features, features.new_ones(len(features), dtype=torch.bool))

    def pool_slices(self, features: Tensor, real: Tensor) -> Tensor:
        if self.standardiser is None:
            return self.whole.pool(features)
        return self.standardiser(self._frozen_pool(features) if self.takes_images else features, real)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.whole.eval()
        for layer in self.trained_layers.values():
            layer.train(mode)
        return self

    def add_cbam(self, layers: Collection[str] | None = None) -> None:
        self.whole.add_cbam(self.trained_layers)
        self._refuse_if_all_is_frozen("CBAM")
        self.trained_layers = {name: self.whole.layers()[name] for name in self.trained_layers}

    def guided_pixels(self) -> int:
        pixels = self.whole.guided_pixels()
        self._refuse_if_all_is_frozen("MGCA")
        self.train(self.training)
        return pixels

    def _frozen_features(self, images: Tensor) -> Tensor:
        with self._precision(images):
            if not self.trained_layers:
                return self.whole.forward_features(images)
            return self.whole.run_layers(self.whole.stem(images), self.frozen_layers)

    def _frozen_pool(self, features: Tensor) -> Tensor:
        with self._precision(features):
            return self.whole.pool(features)

    def _precision(self, values: Tensor) -> AbstractContextManager[object]:
        if self.in_float32 and not values.is_meta:
            return torch.autocast(values.device.type, enabled=False)
        return nullcontext()

    def _refuse_if_all_is_frozen(self, part: str) -> None:
        if not self.trained_layers:
            raise InputError(f"{part} needs a layer that trains. Set model.freeze: {list(self.frozen_layers)[-2]}.")


class RunningStandardiser(nn.Module):
    """Each feature's mean and variance are those of all training batches so far."""

    batches: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, features: Tensor, real: Tensor) -> Tensor:
        features = features.float()
        if self.training:
            self.batches.add_(1)
            self.mean.add_((real_mean(features.detach(), real) - self.mean) / self.batches)
            variance = real_mean((features.detach() - self.mean).square(), real)
            self.variance.add_((variance - self.variance) / self.batches)
        return (features - self.mean) * (self.variance + VARIANCE_FLOOR * self.variance.mean() + 1e-12).rsqrt()


def _frozen_count(backbone: str, layers: list[str], freeze: str) -> int:
    if freeze == "all":
        return len(layers)
    if freeze == "most":
        return max(0, len(layers) - 1)
    if freeze not in layers:
        choices = ", ".join(["all", "most", *layers])
        raise InputError(f"model.freeze is {freeze!r}, and {backbone} can be frozen as one of: {choices}.")
    return layers.index(freeze) + 1

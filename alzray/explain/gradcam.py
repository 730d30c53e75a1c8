"""Grad-CAM (Selvaraju and others, 2017): where in a slice or a volume a network finds evidence for an outcome."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alzray.explain import NotApplicableError
from alzray.explain.subjects import ScoredSubject
from alzray.inference.predictor import LoadedNetwork
from alzray.models.network import MultimodalNetwork

FINE_ENOUGH = 7  # cells along the longest side: what the papers' networks end with at 224 px
BATCH = 16

Cells = tuple[int, ...]  # a map's sides


@dataclass(frozen=True, eq=False)
class GradCam:
    model: LoadedNetwork
    cells: Cells
    last_cells: Cells  # of the network's last feature map
    stage: str | None = None  # the backbone's module that gives the map, where the last one is too coarse

    @classmethod
    def of(cls, model: LoadedNetwork, example: ScoredSubject) -> "GradCam":
        recipe = model.recipe
        settings = recipe.model
        network = model.network
        if not recipe.uses_images:
            raise NotApplicableError("No Grad-CAM: the model has no image network.")
        if not all(_takes_two(getattr(network, name, None)) for name in ("forward_features", "forward_head")):
            raise NotApplicableError(
                f"No Grad-CAM: it needs {settings.network} to have forward_features(images, clinical), which returns "
                "a feature map, and forward_head(features, clinical), which returns the logits."
            )
        split: Any = network
        with torch.no_grad(), _outputs_of(_stages(network)) as outputs:
            features = split.forward_features(model.images_of(example.scan)[:1], model.clinical(example.values))
        last = _cells_of(_by_image(features, model), model)
        fine = [name for name, output in outputs.items() if max(_cells_of(output, model)) >= FINE_ENOUGH]
        if fine and 0 < max(last) < FINE_ENOUGH:
            return cls(model, _cells_of(outputs[fine[-1]], model), last, fine[-1])
        if max(last) > 1:
            return cls(model, last, last)
        if recipe.uses_volumes:
            found = "a map of a single cell. Lower image.resolution" if max(last) else "no map of channels × X × Y × Z"
        else:
            found = "a map of a single cell. Raise image.size" if max(last) else "no square map of channels × H × W"
        raise NotApplicableError(f"No Grad-CAM: {settings.network or settings.backbone} ends with {found}.")

    @property
    def resolution(self) -> str:
        text = f"The map has {_sides(self.cells)} cells, smoothed to the image, and shows nothing finer."
        if self.stage:
            stage = self.stage.rpartition("net.")[2].removeprefix("whole.")
            text += (
                f" The last layer has only {_sides(self.last_cells)}, so this is the stage “{stage}”, with each cell's "
                "own gradient (HiResCAM)."
            )
        return text

    def maps(self, subject: ScoredSubject, direction: np.ndarray) -> np.ndarray:
        """One for each slice, or for the volume, with the subject's highest value as 1.

        Args:
            subject: Whose scan is explained.
            direction: The weight of each of the network's outputs, as in `Outcome`.
        """
        images = self.model.images_of(subject.scan)
        clinical = self.model.clinical(subject.values)
        weights = torch.tensor(direction, dtype=torch.float32, device=images.device)
        parts = [
            self._evidence(part, clinical.repeat_interleave(len(part), 0), weights) for part in images.split(BATCH)
        ]
        maps = torch.cat(parts).cpu().numpy()
        for side in images.shape[-len(self.cells) :]:  # each product moves the axis that it has smoothed to the end
            maps = np.tensordot(maps, self._smoothing(maps.shape[1], side), axes=(1, 0))
        return maps / (maps.max() or 1)

    def _evidence(self, images: Tensor, clinical: Tensor, direction: Tensor) -> Tensor:
        network: Any = self.model.network
        if self.stage:
            with _outputs_of({self.stage: _stages(network)[self.stage]}) as outputs:
                logits = network(images.clone().requires_grad_(), clinical)  # or frozen layers would record nothing
            features = outputs[self.stage]
        else:
            with torch.no_grad():
                features = network.forward_features(images, clinical)
            logits = network.forward_head(features.requires_grad_().clone(), clinical)
        (gradient,) = torch.autograd.grad((logits @ direction).sum(), features)
        if not self.stage:
            features, gradient = (_by_image(part, self.model) for part in (features, gradient))
        # Where gradients vary from cell to cell, as before the last layer or under cnn3d's head, their mean points at
        # places that the network does not use (Draelos and Carin, 2020). Under average pooling the two forms are one.
        if not self.stage and not self.model.recipe.uses_volumes:
            gradient = gradient.mean((2, 3), keepdim=True)
        return (gradient * features.detach()).sum(1).relu()

    def _smoothing(self, cells: int, side: int) -> np.ndarray:
        """(cells, side): linear interpolation between the cells' centres.

        A volume's sides are seldom a multiple of the stride, so evenly spread cells would lie centimetres off.
        """
        settings = self.model.recipe.model
        stride = 2 ** math.ceil(math.log2(side / cells))
        centres = (np.arange(cells) + 0.5) * side / cells
        if settings.backbone == "cnn3d" and not settings.network:
            edges = (np.arange(cells + 1) * stride).clip(max=side)
            centres = (edges[:-1] + edges[1:]) / 2
        elif settings.backbone == "resnet18_3d" and not settings.network:
            centres = np.arange(cells) * stride + 0.5
        return np.stack([np.interp(np.arange(side) + 0.5, centres, one) for one in np.eye(cells)])


def _takes_two(method: Any) -> bool:
    try:
        inspect.signature(method).bind(None, None)
    except TypeError:
        return False
    return True


def _by_image(features: Any, model: LoadedNetwork) -> Any:
    """A bag's feature maps, as those of single slices."""
    is_bag = model.recipe.image.input == "bag" and isinstance(features, Tensor) and features.ndim == 5
    return features.flatten(0, 1) if is_bag else features


def _cells_of(output: object, model: LoadedNetwork) -> Cells:
    """(0,) for what is no feature map, such as a transformer's tokens."""
    sides = tuple(output.shape[2:]) if isinstance(output, Tensor) else ()
    is_map = len(sides) == 3 if model.recipe.uses_volumes else len(sides) == 2 and sides[0] == sides[1]
    return sides if is_map else (0,)


def _sides(cells: Cells) -> str:
    return " × ".join(map(str, cells))


def _stages(network: nn.Module) -> dict[str, nn.Module]:
    """Backbones build their stages as sequences. A user's network is known only by its two methods."""
    modules = network.backbone.named_modules() if isinstance(network, MultimodalNetwork) else ()
    return {name: module for name, module in modules if isinstance(module, nn.Sequential)}


@contextmanager
def _outputs_of(modules: Mapping[str, nn.Module]) -> Iterator[dict[str, Tensor]]:
    """In the order that they were computed."""
    outputs: dict[str, Tensor] = {}
    names = {module: name for name, module in modules.items()}

    def keep(module: nn.Module, inputs: object, output: Tensor) -> None:
        outputs[names[module]] = output

    hooks = [module.register_forward_hook(keep) for module in names]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()

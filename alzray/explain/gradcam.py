"""Grad-CAM (Selvaraju and others, 2017): where in a slice a network finds evidence for a class."""

import inspect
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

FINE_ENOUGH = 7  # cells along a side: what the papers' networks end with at 224 px
BATCH = 16


@dataclass(frozen=True, eq=False)
class GradCam:
    model: LoadedNetwork
    side: int  # of the map, in cells
    last_side: int  # of the network's last feature map
    stage: str | None = None  # the backbone's module that gives the map, where the last one is too coarse

    @classmethod
    def of(cls, model: LoadedNetwork, example: ScoredSubject) -> "GradCam":
        settings = model.recipe.model
        network = model.network
        if not model.recipe.uses_images:
            raise NotApplicableError("No Grad-CAM: the model has no image network.")
        if not all(_takes_two(getattr(network, name, None)) for name in ("forward_features", "forward_head")):
            raise NotApplicableError(
                f"No Grad-CAM: it needs {settings.network} to have forward_features(images, clinical), which returns "
                "a feature map, and forward_head(features, clinical), which returns the logits."
            )
        split: Any = network
        with torch.no_grad(), _outputs_of(_stages(network)) as outputs:
            last = _side(split.forward_features(model.images(example.pixels[:1]), model.clinical(example.values)))
        fine = [name for name, output in outputs.items() if _side(output) >= FINE_ENOUGH]
        if fine and 0 < last < FINE_ENOUGH:
            return cls(model, _side(outputs[fine[-1]]), last, fine[-1])
        if last < 2:
            found = "a map of a single cell. Raise image.size" if last else "no square map of channels × height × width"
            raise NotApplicableError(f"No Grad-CAM: {settings.network or settings.backbone} ends with {found}.")
        return cls(model, last, last)

    @property
    def resolution(self) -> str:
        size = self.model.recipe.image.size
        text = f"The map has {self.side} × {self.side} cells, smoothed to {size} px, and shows nothing finer."
        if self.stage:
            text += (
                f" The last layer has only {self.last_side} × {self.last_side}, so this is "
                f"{self.stage.rpartition('net.')[2]}, with each cell's own gradient (HiResCAM)."
            )
        return text

    def maps(self, subject: ScoredSubject, target: int) -> np.ndarray:
        """(slices, size, size) for the class at `target`, with the subject's highest value as 1."""
        images = self.model.images(subject.pixels)
        clinical = self.model.clinical(subject.values)
        cells = torch.cat(
            [self._cells(batch, clinical.repeat_interleave(len(batch), 0), target) for batch in images.split(BATCH)]
        )
        maps = nn.functional.interpolate(cells, images.shape[-2:], mode="bilinear")[:, 0].cpu().numpy()
        return maps / (maps.max() or 1)

    def _cells(self, images: Tensor, clinical: Tensor, target: int) -> Tensor:
        network: Any = self.model.network
        if self.stage:
            with _outputs_of({self.stage: _stages(network)[self.stage]}) as outputs:
                logits = network(images.clone().requires_grad_(), clinical)  # or frozen layers would record nothing
            features = outputs[self.stage]
        else:
            with torch.no_grad():
                features = network.forward_features(images, clinical)
            logits = network.forward_head(features.requires_grad_().clone(), clinical)
        # What raises every logit alike changes no probability, so it is evidence for nothing.
        (gradient,) = torch.autograd.grad((logits[:, target] - logits.mean(1)).sum(), features)
        # Before the last layer gradients vary from cell to cell, and their mean points at places that the network
        # does not use (Draelos and Carin, 2020). Under average pooling they do not vary, and the two forms are one.
        weights = gradient if self.stage else gradient.mean((2, 3), keepdim=True)
        return (weights * features.detach()).sum(1, keepdim=True).relu()


def _takes_two(method: Any) -> bool:
    try:
        inspect.signature(method).bind(None, None)
    except TypeError:
        return False
    return True


def _side(output: object) -> int:
    """Zero for what is no square feature map, such as a transformer's tokens."""
    return output.shape[2] if isinstance(output, Tensor) and output.ndim == 4 and len({*output.shape[2:]}) == 1 else 0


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

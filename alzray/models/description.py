"""Describes a model from the objects that were built, so that the methods cannot differ from what was fitted."""

from collections.abc import Iterator
from typing import Any

from torch import nn
from torch.nn.parameter import is_lazy

from alzray.config.part import Part
from alzray.config.recipe import RANDOM, Model, without_folder
from alzray.models.backbones import Backbone
from alzray.models.cbam import Cbam
from alzray.models.frozen import FrozenBackbone
from alzray.models.pretrained import weights_source

UNREPORTED = ("random_state", "verbose", "n_jobs", "warm_start", "copy_X", "cache_size")  # the seed differs by fold


def network_parts(network: nn.Module, settings: Model) -> tuple[Part, ...]:
    """The whole network, and then each of its children. Call it after a forward pass, which sizes lazy layers."""
    parts = [_module_part("network", network)]
    for name, child in network.named_children():
        if settings.network:
            parts.append(_module_part("module", child, place=name))
        elif isinstance(child, Backbone):
            parts += backbone_parts(child, settings)
        else:
            parts.append(_module_part(name, getattr(child, "net", child)))  # a user's fusion is its `net`
    return tuple(parts)


def backbone_parts(backbone: Backbone, settings: Model) -> Iterator[Part]:
    """The backbone and each CBAM in it. A model without images has none."""
    if not backbone.width:
        return
    whole = getattr(backbone, "whole", backbone)
    source = weights_source(settings)
    if source == RANDOM and ":" in settings.backbone:
        source = ""  # the user's class may load some itself
    yield Part(
        role="backbone",
        class_name=_class_name(getattr(whole, "net", whole)),
        name=settings.backbone,
        weights=source,
        frozen_layers=getattr(backbone, "frozen_layers", ()),
        **_counts(backbone),
    )
    for name, layer in whole.layers.items():
        yield from (_module_part("cbam", one, place=name) for one in layer.modules() if isinstance(one, Cbam))


def estimator_parts(estimator: Any, role: str = "estimator", given: dict[str, Any] | None = None) -> tuple[Part, ...]:
    """A scikit-learn estimator, and then each estimator inside it.

    `given` is its `get_params()` before the fit. A setting that the fit has changed is left out, as it may hold data.
    """
    now = estimator.get_params()
    parts = {"": Part(role=role, class_name=_class_name(estimator))}
    for key, value in now.items():
        if hasattr(value, "get_params") and not isinstance(value, type):
            parts[key] = Part(role=role, class_name=_class_name(value), place=key)
    for key, value in now.items():
        place, _, name = key.rpartition("__")
        is_plain = isinstance(value, int | float | str) and name not in UNREPORTED and value != "deprecated"
        if is_plain and place in parts and (given or now).get(key) is value:
            parts[place].settings[name] = f"{value:.4g}" if isinstance(value, float) else without_folder(str(value))
    return tuple(parts.values())


def _module_part(role: str, module: nn.Module, place: str = "") -> Part:
    return Part(role=role, class_name=_class_name(module), place=place, **_counts(module))


def _counts(module: nn.Module) -> dict[str, Any]:
    weights = [weight for weight in module.parameters() if not is_lazy(weight)]
    frozen = sum(weight.numel() for weight in weights if not weight.requires_grad)
    trained = sum(weight.numel() for weight in weights) - frozen
    # A frozen part whose outputs are cached has been taken out of the network.
    frozen += sum(
        one.frozen_parameters for one in module.modules() if isinstance(one, FrozenBackbone) and not one.takes_images
    )
    return {"parameters": trained + frozen, "frozen": frozen}


def _class_name(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"

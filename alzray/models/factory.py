"""The one place that builds a model, built-in or the user's, and that counts its cost."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from alzray.models.network import Network, Weights
from alzray.models.own import OwnCode
from alzray.models.shape import Shape
from alzray.plan.recipe import Recipe


def build_model(
    recipe: Recipe, shape: Shape, pretrained: Weights | None = None, own: OwnCode | None = None, seed: int = 0
) -> nn.Module:
    network = own.load() if own else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return network(shape, **recipe.model.options) if network else Network(recipe, shape, pretrained)


def count_flops(model: nn.Module, images: Tensor, clinical: Tensor) -> int:
    """Of one more slice in a forward pass, with a multiply-add as two. Frozen BERT is not part of it."""

    def count(slices: int) -> int:
        # The counter does not see into fused attention kernels.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(torch.cat([images[:1]] * slices), torch.cat([clinical[:1]] * slices))
        return int(counter.get_total_flops())

    with torch.no_grad():
        model.eval()(images[:1], clinical[:1])  # lazy layers take their shape
    return count(2) - count(1)

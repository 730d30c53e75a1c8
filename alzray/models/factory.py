"""The one place that builds a model, built-in or the user's, and that counts its cost."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from alzray.config.recipe import Recipe
from alzray.models.network import MultimodalNetwork
from alzray.models.own import OwnCode
from alzray.models.shape import Shape
from alzray.models.starting_weights import Weights


def build_model(
    recipe: Recipe, shape: Shape, pretrained: Weights | None = None, own: OwnCode | None = None, seed: int = 0
) -> nn.Module:
    network = own.load() if own else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return network(shape, **recipe.model.options) if network else MultimodalNetwork(recipe, shape, pretrained)


def count_flops(model: nn.Module, *arguments: Tensor) -> int:
    """Of one more sample in a forward pass, with a multiply-add as two. Frozen BERT is not part of it."""
    one_sample = [batch[:1] for batch in arguments]

    def count(samples: int) -> int:
        # The counter does not see into fused attention kernels.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(*(torch.cat([sample] * samples) for sample in one_sample))
        return int(counter.get_total_flops())

    with torch.no_grad():
        model.eval()(*one_sample)  # lazy layers take their shape
    return count(2) - count(1)

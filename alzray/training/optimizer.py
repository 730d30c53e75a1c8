"""PyTorch's fused updates, with a state that a CUDA graph can capture and a checkpoint can restore in place."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from alzray.config.recipe import Training
from alzray.errors import InputError
from alzray.models.branch import ImageBranch
from alzray.models.cbam import Cbam

ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}


class Optimizer:
    """A `torch.optim.Optimizer` would make its state too late, and import the compiler, which takes a second."""

    def __init__(self, model: nn.Module, settings: Training, device: torch.device) -> None:
        self.settings = settings
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        slower = {}
        if settings.backbone_lr:
            slower = dict.fromkeys(backbone_weights(model), settings.backbone_lr / settings.lr)
        self.shares = {name: slower.get(weight, 1) for name, weight in self.weights.items()}  # of `training.lr`
        # Tensors, since a graph would keep a number for ever.
        self.rates = {share: torch.zeros((), device=device) for share in self.shares.values()}
        self.state: dict[str, dict[str, Tensor]] = {}  # by its kind, and then by the weight's name
        for kind in ["momentum_buffer"] if settings.optimizer == "sgd" else ["exp_avg", "exp_avg_sq"]:
            self.state[kind] = {name: weight.new_zeros(weight.numel()) for name, weight in self.weights.items()}
        if settings.optimizer != "sgd":
            self.state["step"] = {name: torch.zeros((), device=device) for name in self.weights}

    def set_rate(self, rate: float) -> None:
        for share, tensor in self.rates.items():
            tensor.fill_(rate * share)

    @torch.no_grad()
    def step(self) -> None:
        settings = self.settings
        by_weight = {name: weight.grad for name, weight in self.weights.items() if weight.grad is not None}
        for share, rate in self.rates.items():
            names = [name for name in by_weight if self.shares[name] == share]
            weights = [flat(self.weights[name]) for name in names]
            gradients = [flat(by_weight[name]) for name in names]
            state = {kind: [by_name[name] for name in names] for kind, by_name in self.state.items()}
            options: Any = {"lr": rate, "weight_decay": settings.weight_decay, "fused": True, "maximize": False}
            if settings.optimizer == "sgd":
                options |= {"momentum": settings.momentum, "dampening": 0, "nesterov": False}
                sgd(weights, gradients, [*state["momentum_buffer"]], **options)
            else:
                options |= ADAM | {"capturable": rate.is_cuda, "decoupled_weight_decay": settings.optimizer == "adamw"}
                adam(weights, gradients, state["exp_avg"], state["exp_avg_sq"], [], state["step"], **options)


def backbone_weights(model: nn.Module) -> set[Tensor]:
    """Those that `training.backbone_lr` is for. A CBAM lies in the backbone, but starts untrained like the head."""
    backbone = getattr(model, "backbone", None)
    if not isinstance(backbone, nn.Module):
        raise InputError(f"training.backbone_lr needs {type(model).__name__} to have a module called `backbone`.")
    backbone = nn.ModuleList(
        [backbone, *(branch.backbone for branch in model.modules() if isinstance(branch, ImageBranch))]
    )
    added = {weight for module in backbone.modules() if isinstance(module, Cbam) for weight in module.parameters()}
    return set[Tensor](backbone.parameters()) - added


def flat(values: Tensor) -> Tensor:
    """A view in memory order, which a weight and its gradient share.

    Given channels-last tensors as they are, the CPU kernel copies every gradient, which doubles its time.
    """
    return values.as_strided((values.numel(),), (1,))

"""On a CPU, a 3×3 or 3×3×3 convolution that ends in a map of a few cells is faster as matrix products.

The convolution library spends its time rearranging the weights, which at --quick sizes outnumber the activations, and
multiplying by the padding, which is over half of what the kernel covers. Larger maps go by Winograd's method.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from alzray.training import winograd

MOST_PIXELS = 4
MOST_VOXELS = 8

Tap = tuple[int, Tensor, Tensor]  # a place in the kernel, the pixels that it reads, and those that it adds to


class SmallMapConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if winograd.pays(self, input):
            result = winograd.Convolution.apply(input, self.weight)
            return result if self.bias is None else result + self.bias[:, None, None]
        if math.prod(_output_sides(self, input)) > MOST_PIXELS:
            return super().forward(input)
        if not torch.is_autocast_enabled("cpu"):
            return _convolved_by_taps(self, input).contiguous(memory_format=torch.channels_last)
        # One product, since adding up nine in bfloat16 would round each time.
        (height, width) = input.shape[2:]
        (down, across) = self.stride
        padded = pad(input.movedim(1, -1), (0, 0, 1, 1, 1, 1))
        taps = [padded[:, y : y + height : down, x : x + width : across] for y in range(3) for x in range(3)]
        return linear(torch.cat(taps, -1), self.weight.movedim(1, -1).flatten(1), self.bias).movedim(-1, 1)


class SmallMapConv3d(nn.Conv3d):
    """For float32, which is what volumes train in on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if math.prod(_output_sides(self, input)) > MOST_VOXELS:
            return super().forward(input)
        return _convolved_by_taps(self, input).contiguous(memory_format=torch.channels_last_3d)


def _output_sides(layer: nn.Conv2d | nn.Conv3d, input: Tensor) -> list[int]:
    return [math.ceil(side / step) for side, step in zip(input.shape[2:], layer.stride, strict=True)]


def _convolved_by_taps(layer: nn.Conv2d | nn.Conv3d, input: Tensor) -> Tensor:
    sides = _output_sides(layer, input)
    kernel = layer.weight.movedim(1, -1).flatten(1, -2)  # for channels-last weights a view, not a copy
    taps = _taps(input.shape[2:], layer.stride)
    result = _ByTaps.apply(input.flatten(2).permute(2, 0, 1), kernel, taps, math.prod(sides))
    if layer.bias is not None:
        result = result + layer.bias
    return result.permute(1, 2, 0).unflatten(2, sides)


class _ByTaps(torch.autograd.Function):
    """(pixels, batch, in) and (out, taps, in) → (pixels, batch, out). Autograd would fill a gradient per tap."""

    @staticmethod
    def forward(context: Any, pixels: Tensor, kernel: Tensor, taps: list[Tap], size: int) -> Tensor:
        context.save_for_backward(pixels, kernel)
        context.taps = taps
        result = pixels.new_zeros(size, pixels.shape[1], len(kernel))
        for place, read, written in taps:
            result.index_add_(0, written, pixels[read] @ kernel[:, place].T)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pixels, kernel = context.saved_tensors
        of_pixels = pixels.new_zeros(pixels.shape)
        of_kernel = torch.empty_like(kernel)
        if len(context.taps) < kernel.shape[1]:
            of_kernel.zero_()
        for place, read, written in context.taps:
            part = gradient[written]
            if context.needs_input_grad[0]:
                of_pixels.index_add_(0, read, part @ kernel[:, place])
            if context.needs_input_grad[1]:
                torch.mm(part.flatten(0, 1).T, pixels[read].flatten(0, 1), out=of_kernel[:, place])
        return of_pixels, of_kernel, None, None


@cache
def _taps(sides: tuple[int, ...], strides: tuple[int, ...]) -> list[Tap]:
    """Slides the kernel over a map of the pixels' numbers, in which the padding is -1."""
    windows = pad(torch.arange(math.prod(sides)).view(sides), (1, 1) * len(sides), value=-1)
    for axis, step in enumerate(strides):
        windows = windows.unfold(axis, 3, step)
    by_place = enumerate(windows.reshape(-1, 3 ** len(sides)).T)
    return [(place, read[read >= 0], torch.where(read >= 0)[0]) for place, read in by_place if read.max() >= 0]


def speed_up_small_maps(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d or type(layer) is nn.Conv3d:
            kind = ({*layer.kernel_size}, {*layer.padding}, {*layer.dilation}, layer.groups, layer.padding_mode)
            if kind == ({3}, {1}, {1}, 1, "zeros"):
                layer.__class__ = SmallMapConv if isinstance(layer, nn.Conv2d) else SmallMapConv3d

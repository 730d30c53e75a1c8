"""On a CPU, a 3×3 or 3×3×3 convolution that ends in a map of a few cells is faster as matrix products.

The convolution library spends its time rearranging the weights, which at --quick sizes outnumber the activations, and
multiplying by the padding, which is over half of what the kernel covers. benchmarks/cpu_step.py measures the gain.
"""

import math
import operator
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

MOST_PIXELS = 4
MOST_VOXELS = 8

Tap = tuple[int, Tensor, Tensor]  # a place in the kernel, the pixels that it reads, and those that it adds to


class SmallMapConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        (height, width) = input.shape[2:]
        (down, across) = self.stride
        size = (len(range(0, height, down)), len(range(0, width, across)))
        if size[0] * size[1] > MOST_PIXELS:
            return super().forward(input)
        kernel = self.weight.permute(0, 2, 3, 1).flatten(1, 2)  # for channels-last weights a view, not a copy
        if torch.is_autocast_enabled("cpu"):  # one product, since adding up nine in bfloat16 would round each time
            padded = pad(input.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
            taps = [padded[:, y : y + height : down, x : x + width : across] for y in range(3) for x in range(3)]
            return linear(torch.cat(taps, -1), kernel.flatten(1), self.bias).permute(0, 3, 1, 2)
        pixels = input.flatten(2).permute(2, 0, 1)
        result = _ByTaps.apply(pixels, kernel, _taps((height, width), self.stride), size[0] * size[1])
        if self.bias is not None:
            result = result + self.bias
        return result.permute(1, 2, 0).unflatten(2, size).contiguous(memory_format=torch.channels_last)


class SmallMapConv3d(nn.Conv3d):
    """For float32, which is what volumes train in on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        sides = tuple(input.shape[2:])
        size = [math.ceil(side / step) for side, step in zip(sides, self.stride, strict=True)]
        if math.prod(size) > MOST_VOXELS:
            return super().forward(input)
        kernel = self.weight.movedim(1, -1).flatten(1, 3)
        result = _ByTaps.apply(input.flatten(2).permute(2, 0, 1), kernel, _taps(sides, self.stride), math.prod(size))
        if self.bias is not None:
            result = result + self.bias
        return result.permute(1, 2, 0).unflatten(2, size).contiguous(memory_format=torch.channels_last_3d)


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
        of_pixels = torch.zeros(pixels.shape, dtype=pixels.dtype) if context.needs_input_grad[0] else None
        of_kernel = None
        if context.needs_input_grad[1]:
            of_kernel = torch.empty_like(kernel) if len(context.taps) == kernel.shape[1] else torch.zeros_like(kernel)
        for place, read, written in context.taps:
            part = gradient[written]
            if of_pixels is not None:
                of_pixels.index_add_(0, read, part @ kernel[:, place])
            if of_kernel is not None:
                torch.mm(part.flatten(0, 1).T, pixels[read].flatten(0, 1), out=of_kernel[:, place])
        return of_pixels, of_kernel, None, None


@cache
def _taps(sides: tuple[int, ...], strides: tuple[int, ...]) -> list[Tap]:
    pixels = {pixel: index for index, pixel in enumerate(product(*map(range, sides)))}
    centres = list(product(*(range(0, side, step) for side, step in zip(sides, strides, strict=True))))
    taps = []
    for place, offset in enumerate(product((-1, 0, 1), repeat=len(sides))):
        reached = [tuple(map(operator.add, centre, offset)) for centre in centres]
        pairs = [(pixels[pixel], index) for index, pixel in enumerate(reached) if pixel in pixels]
        if pairs:
            read, written = zip(*pairs, strict=True)
            taps.append((place, torch.tensor(read), torch.tensor(written)))
    return taps


def speed_up_small_maps(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d or type(layer) is nn.Conv3d:
            kind = ({*layer.kernel_size}, {*layer.padding}, {*layer.dilation}, layer.groups, layer.padding_mode)
            if kind == ({3}, {1}, {1}, 1, "zeros"):
                layer.__class__ = SmallMapConv if isinstance(layer, nn.Conv2d) else SmallMapConv3d

"""On a CPU, a 3×3 convolution that ends in a map of 2×2 is faster as matrix products.

The convolution library spends its time rearranging the weights, which at --quick sizes outnumber the activations, and
multiplying by the padding, which is over half of what the kernel covers. benchmarks/cpu_step.py measures the gain.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

MOST_PIXELS = 4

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
        result = _ByTaps.apply(pixels, kernel, _taps(height, width, down, across), size[0] * size[1])
        if self.bias is not None:
            result = result + self.bias
        return result.permute(1, 2, 0).unflatten(2, size).contiguous(memory_format=torch.channels_last)


class _ByTaps(torch.autograd.Function):
    """(pixels, batch, in) and (out, 9, in) → (pixels, batch, out). Autograd would fill a whole gradient per tap."""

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
            of_kernel = torch.empty_like(kernel) if len(context.taps) == 9 else torch.zeros_like(kernel)
        for place, read, written in context.taps:
            part = gradient[written]
            if of_pixels is not None:
                of_pixels.index_add_(0, read, part @ kernel[:, place])
            if of_kernel is not None:
                torch.mm(part.flatten(0, 1).T, pixels[read].flatten(0, 1), out=of_kernel[:, place])
        return of_pixels, of_kernel, None, None


@cache
def _taps(height: int, width: int, down: int, across: int) -> list[Tap]:
    centres = [(y, x) for y in range(0, height, down) for x in range(0, width, across)]
    taps = []
    for place in range(9):
        reached = [(y + place // 3 - 1, x + place % 3 - 1) for y, x in centres]
        pairs = [(y * width + x, index) for index, (y, x) in enumerate(reached) if 0 <= y < height and 0 <= x < width]
        if pairs:
            read, written = zip(*pairs, strict=True)
            taps.append((place, torch.tensor(read), torch.tensor(written)))
    return taps


def speed_up_small_maps(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d:
            kind = (layer.kernel_size, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
            if kind == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = SmallMapConv

"""A 3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications (Lavin and Gray, 2016).

Tiles and kernels are transformed to 36 numbers each, at which the convolution is one matrix product apiece.
"""

from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

TILE = 4
POINTS = [0, 1, -1, 2, -0.5]  # and infinity. These keep the rounding error near 1e-6


def _evaluation(terms: int) -> Tensor:
    """The matrix that evaluates a polynomial of two variables at all pairs of points."""
    powers = np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])
    return torch.from_numpy(np.kron(powers, powers))


OF_KERNEL = _evaluation(3).float()
OF_INPUT = _evaluation(TILE + 2).inverse().T.float()
TO_OUTPUT = _evaluation(TILE).T.float()


def pays(layer: nn.Conv2d, maps: Tensor) -> bool:
    """Tells whether the products outweigh the transforms. Large maps are left out, since tiles take more memory."""
    batch, channels, height, width = maps.shape
    is_float32 = maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_wide = min(channels, layer.out_channels) >= 64
    has_enough_tiles = min(height, width) >= TILE and batch * height * width >= 512
    return is_float32 and layer.stride == (1, 1) and is_wide and has_enough_tiles and maps.numel() <= 2**22


class Convolution(torch.autograd.Function):
    """Autograd would lay out the kernel's gradient so that it has to be transposed, which takes as long as the rest."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        tiles = _transformed_tiles(maps, OF_INPUT, border=1)
        kernel = OF_KERNEL.expand(len(weight), -1, -1).bmm(weight.movedim(1, -1).flatten(1, 2)).transpose(0, 1)
        context.save_for_backward(tiles, kernel)
        return _summed_tiles(tiles @ kernel.mT, TO_OUTPUT, maps, border=0)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        tiles, kernel = context.saved_tensors
        of_products = _transformed_tiles(gradient, TO_OUTPUT.T, border=0)
        of_weight = OF_KERNEL.T.expand(kernel.shape[1], -1, -1).bmm((of_products.mT @ tiles).transpose(0, 1))
        of_maps = _summed_tiles(of_products @ kernel, OF_INPUT.T, gradient, border=1)
        return of_maps, of_weight.unflatten(1, (3, 3)).movedim(-1, 1)


def _transformed_tiles(maps: Tensor, transform: Tensor, border: int) -> Tensor:
    """(batch, channels, height, width) → (36, tiles of the whole batch, channels)."""
    _, channels, height, width = maps.shape
    margins = (border, border + -width % TILE, border, border + -height % TILE)
    tiles = _windows(pad(maps, margins) if any(margins) else maps, border).reshape(transform.shape[1], -1)
    return (transform @ tiles).view(len(transform), -1, channels)


def _summed_tiles(tiles: Tensor, transform: Tensor, like: Tensor, border: int) -> Tensor:
    """The way back, to maps with the batch and the sides of `like`. Tiles that overlap are added up."""
    batch, _, height, width = like.shape
    sides = [side + -side % TILE + 2 * border for side in (height, width)]
    padded = tiles.new_zeros(batch, *sides, tiles.shape[-1]).movedim(-1, 1)
    windows = _windows(padded, border)
    values = (transform @ tiles.flatten(1)).view(windows.shape)
    # Within each of these four parts, no tile overlaps another.
    for part in product([slice(TILE), slice(TILE, None)], repeat=2):
        windows[part].add_(values[part])
    maps = padded[..., border : border + height, border : border + width]
    return maps.contiguous(memory_format=torch.channels_last).detach()  # autograd lets no ReLU overwrite a view


def _windows(padded: Tensor, border: int) -> Tensor:
    """A view of (row in the tile, column in the tile, batch, tiles down, tiles across, channels)."""
    side = TILE + 2 * border
    return padded.unfold(2, side, TILE).unfold(3, side, TILE).permute(4, 5, 0, 2, 3, 1)

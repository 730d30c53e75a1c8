"""Augmentation of a whole batch in one resampling, with nothing read from or sent to the host."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from alzray.config.recipe import Augmentation


def augment(images: Tensor, settings: Augmentation) -> Tensor:
    if not settings.changes_images:
        return images
    count, _, side, _ = images.shape
    draws = torch.rand(7, count, 1, 1, device=images.device) * 2 - 1
    flip_x, flip_y, turn, zoom, shift_x, shift_y, brightness = draws.unbind()
    if settings.intensity:
        images = images * (1 + brightness * settings.intensity)[:, None]
    if not settings.moves_pixels:
        return images

    # affine_grid copies its base from the host, which a CUDA graph cannot record.
    centres = torch.linspace(1 / side - 1, 1 - 1 / side, side, device=images.device)
    x = centres.view(1, 1, side)
    y = centres.view(1, side, 1)
    if settings.horizontal_flip:
        x = torch.where(flip_x < 0, -x, x)
    if settings.vertical_flip:
        y = torch.where(flip_y < 0, -y, y)
    x = x - shift_x * 2 * settings.shift
    y = y - shift_y * 2 * settings.shift
    angle = turn * math.radians(settings.rotation)
    scale = 1 + zoom * settings.zoom
    cos = angle.cos() / scale
    sin = angle.sin() / scale
    grid = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1)
    return grid_sample(images, grid, align_corners=False)

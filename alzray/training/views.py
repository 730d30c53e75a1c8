"""A cohort's slices as a network sees them: cropped and resized, once."""

import numpy as np
from PIL import Image as Picture

from alzray.plan.recipe import Image


def view_of(pixels: np.ndarray, settings: Image) -> np.ndarray:
    left, top, right, bottom = (edge * pixels.shape[-1] for edge in settings.crop or (0, 0, 1, 1))
    view = np.empty((len(pixels), settings.size, settings.size), dtype=np.uint8)
    for target, source in zip(view, pixels, strict=True):
        picture = Picture.fromarray(np.asarray(source))
        target[:] = np.asarray(picture.resize(target.shape, Picture.Resampling.BILINEAR, (left, top, right, bottom)))
    return view


def blank_view(pixels: np.ndarray) -> np.ndarray:
    """For a model without an image network."""
    return np.zeros((len(pixels), 1, 1), dtype=np.uint8)

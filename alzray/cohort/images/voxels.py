"""Faults in how a volume's or a slice's values were stored."""

import numpy as np

_INT16_LIMIT = 32768
_MAPS_LIMIT = 32  # of their values


def has_wrapped(stored: np.ndarray) -> bool:
    """Whether bright values overflowed 16 bits. Unlike a signed map's, they lie far below zero, beside bright ones."""
    negative = stored[(stored < 0) & (stored != stored.flat[0])]  # a corner is background
    is_far_below = negative.size and np.median(negative) < -_INT16_LIMIT / 3
    return bool(is_far_below and _INT16_LIMIT < np.abs(np.diff(stored)).max() < 2 * _INT16_LIMIT)


def zero_background(voxels: np.ndarray) -> None:
    """Set a constant background to 0, in place, unless it is a value of the map itself, such as a Jacobian's 1."""
    corners = voxels[np.ix_(*[[0, -1]] * voxels.ndim)]
    background = np.median(corners)
    is_tissue = voxels != background
    if not background or np.mean(corners == background) < 0.5 or not is_tissue.any():
        return
    low, high = np.percentile(voxels[is_tissue], [5, 100])
    if abs(background) <= min(_MAPS_LIMIT, 2 * max(-low, high)):
        return
    if 0 < background < low or background < low < background / 20:  # the tissue is shifted with it
        voxels -= background
    else:
        voxels[~is_tissue] = 0

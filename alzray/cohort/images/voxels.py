"""Faults in how a volume's or a slice's values were stored."""

import numpy as np

_RANGE = 65536  # of 16 bits
_MAPS_LIMIT = 32  # of their values


def has_wrapped(stored: np.ndarray) -> bool:
    """Whether bright values overflowed 16 bits, so that neighbours differ by nearly the whole range."""
    limit = 0.75 * _RANGE
    if not limit < np.ptp(stored) < _RANGE:
        return False
    background = stored.flat[0]
    if background - stored.min() < 256:  # no value is far below it, and a sharp edge can span the range
        limit = 0.875 * _RANGE
        depth = stored.max() - stored
        if 2 * np.sum(depth < 256) > np.sum(depth < 2048):  # masks and probabilities pile up at the top
            return False
    jumps = np.abs(np.diff(np.where(stored == background, np.nan, stored)))
    # Edges and noise make a few such jumps too, among many more that are a little smaller.
    return bool(np.sum(jumps > limit) > 2 + np.sum(jumps > limit - _RANGE / 8) / 8)


def zero_background(voxels: np.ndarray) -> None:
    """Set a background to 0, in place, if it is constant or far below zero. A map keeps its own, as a Jacobian's 1."""
    corners = voxels[np.ix_(*[[0, 1, -2, -1]] * voxels.ndim)]
    background = np.median(corners)
    noise = 10 * np.median(np.abs(corners - background))
    if not background or (noise and background > -max(noise, _MAPS_LIMIT)):
        return
    is_tissue = np.abs(voxels - background) > noise
    if not is_tissue.any():
        return
    low, high = np.percentile(voxels[is_tissue], [5, 100])
    if abs(background) <= min(_MAPS_LIMIT, 2 * max(-low, high)):
        return
    if 0 < background < low or background < low < background / 20:  # the tissue is shifted with it
        voxels -= background
    else:
        voxels[~is_tissue] = 0

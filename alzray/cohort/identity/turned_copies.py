"""Copies that were mirrored, rotated, shifted or zoomed to enlarge a set, and that pass for other subjects.

A slice is resampled on rings about its centre of mass, in units of its own size. A shift or a zoom then changes
nothing, a rotation moves every ring along itself, and a mirror reverses it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from alzray.cohort.identity.likeness import nearest, stands_out, unit
from alzray.cohort.images.pixels import Pixels
from alzray.cohort.images.slices import resize

SAME_SLICE = 0.9  # in OASIS's slices, copies reach 0.99 and strangers 0.71

_SIDE = 96
_RINGS = np.linspace(0.3, 1.2, 16)  # in radii of gyration; a disc's edge lies at 1.41
_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_HARMONICS = 33
_ASKED = 3  # slices of each scan
_CANDIDATES = 12


def find_turned_copy(subjects: Sequence[str], pixels: Pixels) -> tuple[int, int] | None:
    """Two scans of different subjects, of which one is a copy of the other, if there are any."""
    if len(set(subjects)) < 2:
        return None
    spectra = np.stack([_ring_spectra(picture) for picture in pixels.array])
    sizes = np.sqrt(np.abs(spectra)).reshape(len(spectra), -1)  # the same however a slice is turned
    sizes = unit(sizes - sizes.mean(axis=0))
    counts = np.diff(pixels.starts)
    scan_of = np.repeat(np.arange(len(subjects)), counts)
    owner_of = np.unique(subjects, return_inverse=True)[1][scan_of]
    most_slices = np.bincount(owner_of).max()

    asked = np.unique([pixels.starts[:-1] + counts * step // (_ASKED + 1) for step in range(1, _ASKED + 1)])
    for index, ranking in zip(asked, nearest(sizes[asked], sizes, most_slices + _CANDIDATES), strict=True):
        candidates = ranking[owner_of[ranking] != owner_of[index]][:_CANDIDATES]
        alike = _best_correlation(spectra[index], spectra[candidates])
        # Where all images follow one template, strangers are alike too.
        stranger = alike.min() if len(set(owner_of[candidates])) > 2 else 0
        if alike.max() >= SAME_SLICE and stands_out(alike.max(), stranger):
            return int(scan_of[index]), int(scan_of[candidates[alike.argmax()]])
    return None


def _ring_spectra(picture: np.ndarray) -> np.ndarray:
    """The fine detail along each ring, as Fourier coefficients of norm 1."""
    side = min(_SIDE, len(picture))
    small = resize(picture, side, side)
    weights = small / max(small.sum(), 1e-6)
    grid = np.indices(small.shape)
    centre = (grid * weights).sum(axis=(1, 2))[:, None, None]
    radius = max(float(np.sqrt(((grid - centre) ** 2 * weights).sum())), 1.0)
    fine = gaussian_filter(small, radius / 40) - gaussian_filter(small, radius / 16)
    directions = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])[:, None, :]
    rings = map_coordinates(fine, centre + radius * _RINGS[:, None] * directions, order=1)
    spectra = np.fft.rfft(rings)[:, :_HARMONICS]
    spectra[:, :3] = 0  # the outline, which every head shares
    spectra /= np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-6) * np.sqrt(len(_RINGS))
    return spectra.astype(np.complex64)


def _best_correlation(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With each of the others, at the best angle, mirrored or not."""
    products = np.stack([(others * own.conj()).sum(axis=1), (others * own).sum(axis=1)])
    return np.fft.ifft(products, n=360, norm="forward").real.max(axis=(0, 2))

"""How alike two slices are, once all that every brain shares is taken away."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from alzray.cohort.images.slices import resize

# In OASIS-1, rescans reach 0.96 and strangers 0.55. In OASIS-2's single slices, strangers reach 0.35.
SAME_BRAIN = 0.7
SIDE = 64
_CANDIDATES = 64  # scans
_BLUR = 0.7  # pixels: what is finer than this is the folding of one subject's cortex
_SKETCH_LENGTH = 512
_BLOCK = 256


def detail(slices: np.ndarray, side: int = SIDE) -> np.ndarray:
    """A row of fine detail per slice, in bytes, so that a large cohort's fit in memory."""
    small = np.stack([resize(pixels, side, side) for pixels in slices])
    fine = (small - gaussian_filter(small, (0, _BLUR, _BLUR))).reshape(len(small), -1)
    return np.rint(fine * (127 / np.maximum(np.abs(fine).max(axis=1, keepdims=True), 1e-6))).astype(np.int8)


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to a length of 1."""
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6)


def sketch(rows: np.ndarray) -> np.ndarray:
    """Short vectors whose dot products are close to those of the rows (a count sketch)."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % _SKETCH_LENGTH)])
    padded *= np.random.default_rng(0).choice(np.array([-1, 1], np.int8), padded.shape[1])
    return unit(padded.reshape(len(rows), -1, _SKETCH_LENGTH).sum(axis=1, dtype=np.float32))


def nearest(queries: np.ndarray, gallery: np.ndarray, count: int = _CANDIDATES) -> Iterator[np.ndarray]:
    """For each sketch, the positions of the gallery's most alike, best first.

    This is the only step that looks at all pairs, at a few nanoseconds each; exact comparisons follow for these alone.
    """
    count = min(count, len(gallery))
    for start in range(0, len(queries), _BLOCK):
        for distance in -queries[start : start + _BLOCK] @ gallery.T:
            best = distance.argpartition(count - 1)[:count]
            yield best[distance[best].argsort(kind="stable")]


def first_of_each(ranking: np.ndarray, owners: Sequence) -> dict:
    """Each owner's first scan in a ranking, in that order."""
    first: dict = {}
    for scan in ranking:
        first.setdefault(owners[scan], scan)
    return first


def stands_out(likeness: float, stranger: float) -> bool:
    """Whether a likeness shows one brain. Where images follow a template, it must be far above a stranger's too."""
    return likeness >= SAME_BRAIN and (likeness - stranger >= 0.2 or 1 - likeness < (1 - stranger) / 20)

"""The same brain under two names, found by the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from alzray.cohort.cohort import Cohort
from alzray.cohort.identity.likeness import SIDE, detail, nearest, sketch, unit
from alzray.cohort.images.pixels import CohortCache, Pixels, array_digest

# In OASIS-1, rescans reach 0.96 and strangers 0.55. In OASIS-2's single slices, strangers reach 0.35.
SAME_BRAIN = 0.7
_CANDIDATES = 64  # scans
_COMPARED_AT = 3  # mm
_HEIGHTS = np.linspace(0.3, 0.75, 10)  # of the axial slices that stand for a volume, as shares of its height


@dataclass(frozen=True, eq=False)
class ScanImages:
    subjects: Sequence[str]
    slices: Sequence[np.ndarray]
    digests: Sequence[str]

    @property
    def key(self) -> str:
        return repr((list(self.subjects), list(self.digests)))


def same_brains(
    subjects: Sequence[str], pixels: Pixels, cache: CohortCache, linked: Sequence[tuple[str, str]] = ()
) -> tuple[tuple[str, ...], ...]:
    """Groups of subjects that are one brain, given each scan's subject, and the pairs that the table has `linked`."""
    scans = ScanImages(subjects, pixels.slices, pixels.digests)
    groups = DisjointSet(subjects)
    alike = cache.remember(f"duplicates {scans.key}", lambda: sorted(set(_pairs(scans, scans))))
    for one, other in (*alike, *linked):
        groups.merge(one, other)
    return tuple(sorted(tuple(sorted(group)) for group in groups.subsets() if len(group) > 1))


def shared_by_images(a: Cohort, b: Cohort, *, write_cache: bool = True) -> list[tuple[str, str]]:
    """The brains that are in both cohorts, each as its subject in `a` and its subject in `b`."""
    return _shared(scans_of(a), scans_of(b), write_cache)


def shared_by_volumes(a: Cohort, b: Cohort, *, write_cache: bool = True) -> list[tuple[str, str]]:
    """The same by their volumes, at the same places in both, since their own slices may lie in different planes."""
    assert a.volumes and b.volumes
    layout = a.volumes.layout(max(_COMPARED_AT, min(a.volumes.grid.spacing)))
    heights = np.unique((layout.grid.shape[2] * _HEIGHTS).astype(int))

    def scans(cohort: Cohort, volumes: np.ndarray) -> ScanImages:
        slices = [np.moveaxis(volume[:, :, heights], 2, 0) for volume in volumes]
        return ScanImages(list(cohort.scans["subject"]), slices, list(map(array_digest, slices)))

    return _shared(scans(a, a.volumes.array(layout)), scans(b, b.volumes.array(layout)), write_cache)


def _shared(first: ScanImages, second: ScanImages, write_cache: bool) -> list[tuple[str, str]]:
    def search() -> list[tuple[str, str]]:
        if len(first.subjects) <= len(second.subjects):
            return sorted(set(_pairs(first, second)))
        return sorted({(one, other) for other, one in _pairs(second, first)})

    return [
        (one, other) for one, other in CohortCache(write_cache).remember(f"shared {first.key} {second.key}", search)
    ]


def scans_of(cohort: Cohort) -> ScanImages:
    spans = zip(cohort.scans["first_slice"], cohort.scans["slices"], strict=True)
    slices = [cohort.pixels[start : start + count] for start, count in spans]
    return ScanImages(list(cohort.scans["subject"]), slices, list(map(array_digest, slices)))


def _pairs(queries: ScanImages, gallery: ScanImages) -> Iterator[tuple[str, str]]:
    within = queries is gallery
    copies = dict(zip(gallery.digests, gallery.subjects, strict=True))
    for subject, content, slices in zip(queries.subjects, queries.digests, queries.slices, strict=True):
        if content in copies and np.ptp(slices) and not (within and copies[content] == subject):
            yield subject, copies[content]

    side = min(SIDE, queries.slices[0].shape[-1], gallery.slices[0].shape[-1])
    known, known_sketches = _details(gallery, side)
    asked, asked_sketches = (known, known_sketches) if within else _details(queries, side)
    # So many of the most alike subjects may all be one brain; the next shows how alike strangers are.
    crowd = int(np.clip(len(set(gallery.subjects)) // 15, 3, 15))
    for index, candidates in enumerate(nearest(asked_sketches, known_sketches, _CANDIDATES)):
        subject = queries.subjects[index]
        own = unit(asked[index])
        best_scan: dict[str, int] = {}
        for candidate in candidates:
            if not (within and gallery.subjects[candidate] == subject):
                best_scan.setdefault(gallery.subjects[candidate], candidate)
        closest = list(best_scan)[: crowd + 1]
        if not any(_likeness(own, known[best_scan[other]]) >= SAME_BRAIN for other in closest[:3]):
            continue
        alike = {other: _likeness(own, known[best_scan[other]]) for other in closest}
        stranger = min(alike.values()) if len(alike) > 1 else SAME_BRAIN
        yield from ((subject, other) for other, likeness in alike.items() if stands_out(likeness, stranger))


def _details(scans: ScanImages, side: int) -> tuple[list[np.ndarray], np.ndarray]:
    details = [detail(slices, side) for slices in scans.slices]
    return details, sketch(np.stack([unit(rows).sum(axis=0) for rows in details]))


def _likeness(own: np.ndarray, other: np.ndarray) -> float:
    """How well the shorter scan's typical slice is matched by some slice of the other."""
    correlations = own @ unit(other).T
    best = correlations.max(axis=1) if len(own) <= len(other) else correlations.max(axis=0)
    return float(np.median(best))


def stands_out(likeness: float, stranger: float) -> bool:
    """Where every image follows one template, strangers are alike too, and a match must be far more so."""
    return likeness >= SAME_BRAIN and (likeness - stranger >= 0.2 or 1 - likeness < (1 - stranger) / 20)

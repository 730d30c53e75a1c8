"""The work on one scan, from its file to its cache entry."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from alzray.cache import write_cached
from alzray.cohort.images.volumes import Slicing
from alzray.prepare.entry import MASK, MNI, TO_MNI, ScanCacheEntry, ScanQuality
from alzray.prepare.quality import LOWEST_SCORE, thumbnail
from alzray.prepare.reading import read_scan
from alzray.prepare.scan import ScanError, ScanVolume, check_head_sized
from alzray.prepare.slicing import check_covers_hippocampi, cut, has_skull, normalise

_LEVELS = 4096  # of brightness in a saved volume, which then compresses to a third of floats


@dataclass(frozen=True)
class RegistrationJob:
    path: Path  # absolute, since a worker has its own working directory
    entry: ScanCacheEntry


def prepare_raw(job: RegistrationJob) -> ScanQuality:
    """Runs in a worker. It saves its own verdict, so that an interrupted batch keeps what was finished."""
    try:
        verdict = _register(read_scan(job.path), job.entry)
    except ScanError as error:
        verdict = refusal(error)
    job.entry.save_verdict(verdict)
    return verdict


def slice_prepared(entry: ScanCacheEntry, slicing: Slicing) -> np.ndarray:
    return cut(read_scan(entry.folder / MNI), slicing)


def slice_in_mni(path: Path, slicing: Slicing) -> tuple[ScanQuality, np.ndarray | None]:
    try:
        scan = read_scan(path)
        normalised = normalise(scan)
        check_covers_hippocampi(normalised)
    except ScanError as error:
        return refusal(error), None
    verdict = ScanQuality(oriented=scan.oriented, has_skull=has_skull(normalised), thumbnail=thumbnail(normalised))
    return verdict, cut(normalised, slicing)


def refusal(error: ScanError) -> ScanQuality:
    return ScanQuality(problem=error.problem, detail=error.detail, bad_input=error.bad_input)


def _register(scan: ScanVolume, entry: ScanCacheEntry) -> ScanQuality:
    check_head_sized(scan)
    from alzray.prepare.head import prepare_head  # seconds of imports, from the optional extra

    head = prepare_head(scan)
    verdict = ScanQuality(score=head.score, oriented=scan.oriented, thumbnail=thumbnail(head.mni))
    if head.score < LOWEST_SCORE:
        detail = (
            f"it scores {head.score:.2f}, below {LOWEST_SCORE:.2f}. "
            "Check that it is a T1-weighted scan, and that a viewer shows it upright."
        )
        return verdict.model_copy(update={"problem": "registration failed", "detail": detail})
    _save(entry.folder / MNI, np.rint(head.mni.voxels * _LEVELS).astype(np.int16), head.mni.affine, 1 / _LEVELS, "mni")
    _save(entry.folder / MASK, head.mask, scan.affine, 1, "scanner")
    rows = (" ".join(f"{number:.6f}" for number in row) + "\n" for row in head.to_mni)
    write_cached(entry.folder / TO_MNI, "".join(rows).encode())
    return verdict


def _save(file: Path, voxels: np.ndarray, affine: np.ndarray, slope: float, space: str) -> None:
    image = nib.Nifti1Image(voxels, affine)
    image.set_sform(affine, space)
    image.header.set_slope_inter(slope, 0)
    image.header.set_xyzt_units("mm")
    write_cached(file, gzip.compress(image.to_bytes(), compresslevel=3, mtime=0))

"""The work on one scan, from its file to its cache entry and its slices."""

import gzip
import io
from functools import cache, partial
from pathlib import Path

import nibabel as nib
import numpy as np

from alzray.cache import is_intact, write_cached, writing_cached
from alzray.cohort.images.prepared import MASK, MNI, TO_MNI
from alzray.cohort.images.reading import read_scan
from alzray.cohort.images.scan import ScanError, ScanVolume, check_head_sized
from alzray.cohort.images.volume_files import VolumeFile
from alzray.cohort.images.volumes import ScanQuality, ScanSource, Slicing, Volume
from alzray.prepare import aligned, mni
from alzray.prepare.entry import entry_of, save_verdict, saved_verdict
from alzray.prepare.quality import LOWEST_SCORE, thumbnail

UNREGISTERED = ScanQuality(problem="not prepared yet", has_skull=False)
_LEVELS = 4096  # of brightness in a saved volume, which then compresses to a third of floats


def slice_scan(volume: Volume, slicing: Slicing, write_cache: bool) -> ScanSource:
    """A scan's slices, from the cache if they are there. A raw scan is `UNREGISTERED` until `register` has run."""
    try:
        entry = entry_of(volume, write_cache=write_cache)
    except ScanError as error:
        return ScanSource(error.verdict)
    except OSError as error:
        return ScanSource(ScanError("a file that cannot be opened", f"{error.strerror or error}.").verdict)

    source = VolumeFile(volume.path.absolute(), known_key=entry.name)
    if volume.space == "native":
        source.path = entry / MNI
    elif volume.space == "mni":
        source.read = mni.read_normalised
    read = cache(partial(source.read, source.path))

    verdict = saved_verdict(entry)
    if not verdict:
        if volume.space == "native":
            return ScanSource(UNREGISTERED)
        try:
            verdict = _EXAMINE[volume.space](read())
        except ScanError as error:
            verdict = error.verdict
        if write_cache:
            save_verdict(entry, verdict)
    if verdict.problem:
        return ScanSource(verdict)

    cut = mni.cut
    planes = tuple(plane for plane in slicing.planes for _ in range(slicing.count))
    if verdict.aligned:
        source.aligned = verdict.aligned
        slicing, planes = aligned.slicing_of(verdict.aligned.grid, slicing)
        cut = aligned.cut
    file = entry / f"{slicing.plane}-{slicing.count}.npy"
    if not is_intact(file):
        slices = cut(read(), slicing)
        if not write_cache:
            return ScanSource(verdict, lambda: _as_floats(slices), source, planes)
        content = io.BytesIO()
        np.save(content, slices)
        write_cached(file, content.getvalue())
    # They stay on disk, since thousands of scans in floats would take gigabytes.
    return ScanSource(verdict, lambda: _as_floats(np.load(file)), source, planes)


def _as_floats(slices: np.ndarray) -> np.ndarray:
    """A T1 scan's slices are kept as bytes, and an aligned volume's with their own values."""
    if slices.dtype == np.uint8:
        return slices / np.float32(255)
    return slices


def _examine_t1(normalised: ScanVolume) -> ScanQuality:
    mni.check_covers_hippocampi(normalised)
    has_skull = mni.has_skull(normalised)
    return ScanQuality(oriented=normalised.oriented, has_skull=has_skull, thumbnail=thumbnail(normalised))


_EXAMINE = {"mni": _examine_t1, "aligned": aligned.examine}


def register(job: tuple[Path, Path]) -> None:
    """Prepare a raw scan into its entry, in a worker. An interrupted batch so keeps what was finished."""
    entry, scan = job
    try:
        verdict = _register(read_scan(scan), entry)
    except ScanError as error:
        verdict = error.verdict
    save_verdict(entry, verdict)


def _register(scan: ScanVolume, entry: Path) -> ScanQuality:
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
    _save(entry / MNI, np.rint(head.mni.voxels * _LEVELS).astype(np.int16), head.mni.affine, 1 / _LEVELS, "mni")
    _save(entry / MASK, head.mask, scan.affine, 1, "scanner")
    with writing_cached(entry / TO_MNI) as stream:
        np.savetxt(stream, head.to_mni, "%.6f")
    return verdict


def _save(file: Path, voxels: np.ndarray, affine: np.ndarray, slope: float, space: str) -> None:
    image = nib.Nifti1Image(voxels, affine)
    image.set_sform(affine, space)
    image.header.set_slope_inter(slope, 0)
    image.header.set_xyzt_units("mm")
    write_cached(file, gzip.compress(image.to_bytes(), compresslevel=3, mtime=0))

"""A scan's entry in the cache: how it is found, filled and read. It counts once its verdict is there."""

import gzip
from functools import cache, partial
from pathlib import Path

import nibabel as nib
import numpy as np

from alzray.cache import entry_path, is_intact, write_cached, writing_cached
from alzray.cohort.images.dicom import find_series
from alzray.cohort.images.reading import VolumeFile, open_header, read_scan, source_files
from alzray.cohort.images.scan import ScanError, ScanVolume, check_head_sized
from alzray.cohort.images.volumes import (
    LOWEST_SCORE,
    MASK,
    MNI,
    REGISTRATION_FILES,
    TO_MNI,
    ScanQuality,
    ScanSource,
    Slicing,
    Volume,
)
from alzray.digest import digest, streamed_digest
from alzray.errors import require_extra
from alzray.prepare import aligned, mni

# By the scan's space. Raise a number with any change to what such a scan gives, so that no older result is reused.
METHODS = {"native": "raw-3", "mni": "mni-3", "aligned": "aligned-3"}
VERDICT = "verdict.json"
UNREGISTERED = ScanQuality(problem="not prepared yet", has_skull=False)
_LEVELS = 4096  # of brightness in a saved volume, which then compresses to a third of floats


def _saved_verdict(entry: Path) -> ScanQuality | None:
    """An entry's verdict, unless it or a file of its registration is missing or damaged."""
    if not is_intact(entry / VERDICT):
        return None
    verdict = ScanQuality.model_validate_json((entry / VERDICT).read_bytes())
    is_registered = verdict.score is not None and not verdict.problem
    if is_registered and not all(is_intact(entry / name) for name in REGISTRATION_FILES):
        return None
    return verdict


def save_verdict(entry: Path, verdict: ScanQuality) -> None:
    write_cached(entry / VERDICT, verdict.model_dump_json().encode())


def entry_of(volume: Volume, *, write_cache: bool) -> Path:
    """Find a scan's entry. Its files are checked and hashed once, and known by their sizes and times from then on."""
    path = volume.path.absolute()
    # Before reading, so that a file which changes meanwhile is hashed again next time.
    stats = {str(file): file.stat() for file in source_files(path)}
    seen = [(name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
    note = entry_path("prepared", "seen", write=write_cache) / digest(seen)
    if is_intact(note):
        content = note.read_text()
    else:
        content = _checked_digest(path)
        if write_cache:
            write_cached(note, content.encode())

    return entry_path("prepared", f"{METHODS[volume.space]}-{content}", write=write_cache)


def _checked_digest(path: Path) -> str:
    """A digest of a scan's files. Raises ScanError for whatever can be refused without decoding the voxels."""
    # The extension decides how the bytes are read, so a misnamed copy must not share a verdict.
    extension = ""
    if path.is_dir():
        require_extra("prepare", f"{path}: to read a folder of scans", "SimpleITK", "highdicom")
        find_series(path)
    else:
        open_header(path)
        extension = path.suffix.lower().replace(".hdr", ".img")
    return digest(extension, sorted(map(streamed_digest, source_files(path))))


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
    method = aligned if volume.space == "aligned" else mni
    read = cache(partial(source.read, source.path))

    verdict = _saved_verdict(entry)
    if not verdict:
        if volume.space == "native":
            return ScanSource(UNREGISTERED)
        try:
            verdict = method.examine(read())
        except ScanError as error:
            verdict = error.verdict
        if write_cache:
            save_verdict(entry, verdict)
    if verdict.problem:
        return ScanSource(verdict)

    planes = tuple(plane for plane in slicing.planes for _ in range(slicing.count))
    if verdict.aligned:
        source.aligned_on = verdict.aligned.grid
        slicing, planes = aligned.slicing_of(source.aligned_on, slicing)
    file = entry / f"{slicing.plane}-{slicing.count}.npy"
    if not is_intact(file):
        slices = method.cut(read(), slicing)
        if not write_cache:
            return ScanSource(verdict, lambda: _as_floats(slices), source, planes)
        with writing_cached(file) as stream:
            np.save(stream, slices)
    # They stay on disk, since thousands of scans in floats would take gigabytes.
    return ScanSource(verdict, lambda: _as_floats(np.load(file)), source, planes)


def _as_floats(slices: np.ndarray) -> np.ndarray:
    """A T1 scan's slices are kept as bytes, and an aligned volume's with their own values."""
    return slices / np.float32(255) if slices.dtype == np.uint8 else slices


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
    verdict = ScanQuality(score=head.score, oriented=scan.oriented, thumbnail=mni.thumbnail(head.mni))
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

"""A scan's entry in the cache: a folder named after its content, which counts once its verdict is there."""

import hashlib
from pathlib import Path

from alzray.cache import cache_folder, is_intact, mark_used, streamed_digest, write_cached
from alzray.cohort.images.prepared import REGISTRATION_FILES
from alzray.cohort.images.reading import check_header, source_files
from alzray.cohort.images.volumes import ScanQuality, Volume
from alzray.digest import digest
from alzray.errors import require_extra

# By the scan's space. Raise a number with any change to what such a scan gives, so that no older result is reused.
METHODS = {"native": "raw-2", "mni": "mni-3", "aligned": "aligned-2"}
RAW_DICOM_METHOD = "raw-3"
VERDICT = "verdict.json"


def saved_verdict(entry: Path) -> ScanQuality | None:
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
    root = cache_folder("prepared", create=False).absolute()
    path = volume.path.absolute()
    # Before reading, so that a file which changes meanwhile is hashed again next time.
    stats = {str(file): file.stat() for file in source_files(path)}
    seen = [(name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
    note = root / "seen" / digest(seen)
    if is_intact(note):
        content = note.read_text()
    else:
        content = _checked_digest(path)
        if write_cache:
            write_cached(note, content.encode())

    method = METHODS[volume.space]
    if volume.space == "native" and path.is_dir():
        method = RAW_DICOM_METHOD
    entry = root / f"{method}-{content}"
    if write_cache:
        mark_used(entry)
    return entry


def _checked_digest(path: Path) -> str:
    # The extension decides how the bytes are read, so a misnamed copy must not share a verdict.
    extension = path.suffix.lower().replace(".hdr", ".img")
    if path.is_dir():
        require_extra("prepare", f"{path}: to read a folder of scans", "SimpleITK", "highdicom")
        extension = ""
    check_header(path)
    digests = "".join(sorted(map(streamed_digest, source_files(path))))
    return hashlib.sha256(extension.encode() + bytes.fromhex(digests)).hexdigest()[:32]

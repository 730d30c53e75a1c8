"""What is kept of one scan: a cache folder named after its content, which counts once its verdict is there."""

import hashlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from alzray.cache import mark_used
from alzray.cohort.images.volumes import AlignedHeader, Slicing, Volume
from alzray.files import write_whole
from alzray.prepare.reading import source_files

# Raise one with any change to what such a scan gives, so that no older result is reused.
RAW_FILE_METHOD = 2
RAW_DICOM_METHOD = 3
MNI_METHOD = 2
ALIGNED_METHOD = 1

MNI = "mni.nii.gz"
MASK = "mask.nii.gz"
TO_MNI = "to_mni.txt"


class ScanQuality(BaseModel, frozen=True):
    """How a scan fared. The texts are a ScanError's."""

    problem: str = ""
    detail: str = ""
    bad_input: bool = False
    score: float | None = None  # only for a scan that was registered here
    oriented: bool = True
    has_skull: bool | None = None  # only for a volume that came in MNI space, and whose field of view shows it
    thumbnail: str = ""  # a JPEG, in base 64
    aligned: AlignedHeader | None = None


@dataclass(frozen=True)
class ScanCacheEntry:
    folder: Path

    def verdict(self) -> ScanQuality | None:
        file = self.folder / "verdict.json"
        return ScanQuality.model_validate_json(file.read_bytes()) if file.exists() else None

    def save_verdict(self, verdict: ScanQuality) -> None:
        write_whole(self.folder / "verdict.json", verdict.model_dump_json().encode())

    def slices(self, slicing: Slicing) -> np.ndarray | None:
        file = self._slices_file(slicing)
        return np.load(file) if file.exists() else None

    def has_slices(self, slicing: Slicing) -> bool:
        return self._slices_file(slicing).exists()

    def save_slices(self, slicing: Slicing, slices: np.ndarray) -> None:
        content = io.BytesIO()
        np.save(content, slices)
        write_whole(self._slices_file(slicing), content.getvalue())

    def _slices_file(self, slicing: Slicing) -> Path:
        return self.folder / f"{slicing.plane}-{slicing.count}.npy"


@dataclass(frozen=True, eq=False)
class ScanResult:
    verdict: ScanQuality
    entry: ScanCacheEntry | None = None
    slices: np.ndarray | None = None  # uint8; None where the verdict names a problem, and for an aligned volume
    planes: tuple[str, ...] = ()  # of each slice
    aligned_slices: Callable[[], np.ndarray | None] | None = None


@dataclass(frozen=True)
class ScanCache:
    """Finds a scan's entry. Each file is hashed once, and known by its size and times from then on."""

    root: Path
    writable: bool

    def recall(self, volume: Volume) -> ScanCacheEntry | None:
        note = self._note(volume.path)
        return self._entry(volume, note.read_text()) if note.exists() else None

    def identify(self, volume: Volume) -> ScanCacheEntry:
        path = volume.path
        note = self._note(path)  # before reading, so that a file which changes meanwhile is hashed again next time
        digests = []
        for file in source_files(path):
            with file.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
        # The extension decides how the bytes are read, so a misnamed copy must not share a verdict.
        kind = "" if path.is_dir() else path.suffix.lower().replace(".hdr", ".img")
        digest = hashlib.sha256(b"".join([kind.encode(), *sorted(digests)])).hexdigest()[:32]
        if self.writable:
            write_whole(note, digest.encode())
        return self._entry(volume, digest)

    def _entry(self, volume: Volume, digest: str) -> ScanCacheEntry:
        if volume.aligned:
            folder = self.root / f"aligned-{ALIGNED_METHOD}-{digest}"
        elif volume.in_mni:
            folder = self.root / f"mni-{MNI_METHOD}-{digest}"
        else:
            folder = self.root / f"raw-{RAW_DICOM_METHOD if volume.path.is_dir() else RAW_FILE_METHOD}-{digest}"
        if self.writable:
            mark_used(folder)
        return ScanCacheEntry(folder)

    def _note(self, path: Path) -> Path:
        stats = [(str(file), file.stat()) for file in source_files(path.absolute())]
        seen = [(name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
        return self.root / "seen" / hashlib.sha256(os.fsencode(repr(seen))).hexdigest()[:32]

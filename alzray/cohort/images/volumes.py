"""What a cohort asks of whoever reads its 3-D scans, and the answer for each scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from pydantic import BaseModel, Field

from alzray.cohort.images.brightness import AlignedHeader
from alzray.cohort.images.grid import Grid
from alzray.yamlfile import Settings

NORMAL_AXIS = {"coronal": 1, "axial": 2, "sagittal": 0}  # in the order of a scan's slices

LOWEST_SCORE = 0.3  # of a registration: just above what failures score, so that a poor scan of a patient is kept
GOOD_SCORE = 0.4  # below what well registered heads score, old ones too

# In a scan's folder that `alzray prepare` writes.
RECORD = "prepared.json"
MNI = "mni.nii.gz"
MASK = "mask.nii.gz"
TO_MNI = "to_mni.txt"
REGISTRATION_FILES = (MNI, MASK, TO_MNI)


class Slicing(Settings):
    """Which slices to cut from a 3-D scan."""

    plane: Literal["coronal", "axial", "sagittal", "all"] = "coronal"
    """The plane of the slices."""
    count: int = Field(default=10, ge=1, le=64)
    """How many slices to take in each plane."""

    @property
    def planes(self) -> list[str]:
        return list(NORMAL_AXIS) if self.plane == "all" else [self.plane]


@dataclass(frozen=True)
class Volume:
    """A 3-D scan that is to be sliced."""

    scan: str
    path: Path  # a NIfTI, MGZ or Analyze file, or a DICOM folder
    space: str = "native"  # to be registered; "mni" is only normalised, and "aligned" is used as it is


class VolumeSource(Protocol):
    """One scan's voxels, not yet in memory."""

    @property
    def key(self) -> str:
        """Of the content."""

    @property
    def grid(self) -> Grid: ...

    def voxels(self) -> np.ndarray:
        """float32, on `grid`. A T1 scan in MNI space runs from 0 to 1, and an aligned volume has its own values."""


class ScanQuality(BaseModel, frozen=True):
    """What reading a scan showed, and why it cannot be used if so."""

    problem: str = ""  # the same words for every scan with this fault, so that reports can count them
    detail: str = ""  # the particulars and the fix
    bad_input: bool = False  # the file is at fault, and not what was done with it
    score: float | None = None  # only for a scan that was registered here
    oriented: bool = True  # its header settles left and right
    has_skull: bool | None = None  # only for a volume that came in MNI space, and whose field of view shows it
    thumbnail: str = ""  # a JPEG, in base 64
    aligned: AlignedHeader | None = None

    @property
    def shows_skull(self) -> bool | None:
        """Whether the scan's slices and volume have a skull. Registration removes it."""
        return self.has_skull if self.score is None else False

    @property
    def grade(self) -> str:
        """That of the score, if the scan has one and is used."""
        if self.problem or self.score is None:
            return ""
        return "low" if self.score < GOOD_SCORE else "good"


class ScanRecord(BaseModel):
    """The answer as `alzray prepare` stores it. It marks a folder as ours, and says which scan it holds."""

    source: str
    verdict: ScanQuality
    planes: tuple[str, ...] = ()  # of each slice; 0.1.0 did not record them


def read_record(folder: Path) -> ScanRecord | None:
    try:
        return ScanRecord.model_validate_json((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class ScanSource:
    """One scan's slices and volume, which are read when they are needed. A scan with a problem has neither."""

    verdict: ScanQuality
    load: Callable[[], Any] = list  # gives the slices: float32, upright, with a background of 0
    volume: VolumeSource | None = None
    planes: tuple[str, ...] = ()  # of each slice, where that is known
    pictures: Sequence[Path] = ()  # if the slices came as files


# Answers in the order asked, and keeps its own cache.
Slicer = Callable[[Sequence[Volume], Slicing], Sequence[ScanSource]]

"""What a cohort asks of whoever reads its 3-D scans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from alzray.cohort.images.brightness import Intensities
from alzray.cohort.images.grid import Grid
from alzray.yamlfile import Settings

NORMAL_AXIS = {"coronal": 1, "axial": 2, "sagittal": 0}  # in the order of a scan's slices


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
    scan: str
    path: Path  # a NIfTI, MGZ or Analyze file, or a DICOM folder
    in_mni: bool  # already registered, so it only needs slicing
    aligned: bool = False  # to be used as it is

    @property
    def is_raw(self) -> bool:
        return not (self.in_mni or self.aligned)


class VolumeSource(ABC):
    """One scan's voxels, not yet in memory."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Of the content."""

    @property
    @abstractmethod
    def grid(self) -> Grid: ...

    @abstractmethod
    def voxels(self) -> np.ndarray:
        """float32, on `grid`. A T1 scan in MNI space runs from 0 to 1, and an aligned volume has its own values."""


@dataclass(frozen=True, eq=False)
class AlignedHeader:
    """What decides whether aligned volumes belong together, and how they are scaled."""

    grid: Grid
    directions: tuple[float, ...]  # of the axes, which are tilted in an oblique volume
    intensities: Intensities


@dataclass(frozen=True, eq=False)
class Sliced:
    slices: np.ndarray | None  # float32 (n, h, w), upright, background 0
    problem: str = ""  # why the scan cannot be used
    volume: VolumeSource | None = None
    planes: tuple[str, ...] = ()  # of each slice
    oriented: bool = False  # its header settles left and right
    aligned: AlignedHeader | None = None  # then the slices have the volume's own values
    has_skull: bool | None = None


# Answers in the order asked, and keeps its own cache.
Slicer = Callable[[Sequence[Volume], Slicing], Sequence[Sliced]]

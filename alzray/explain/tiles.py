"""Slices and volumes as upright pictures, marked left and right where the cohort knows which is which."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from alzray.cohort.images.grid import Grid
from alzray.cohort.images.volumes import NORMAL_AXIS
from alzray.config.recipe import Image

SIDES = {"coronal": ("L", "R"), "axial": ("L", "R"), "sagittal": ("P", "A")}  # a picture's left and right edges
UNMARKED = ("", "")


@dataclass(frozen=True, eq=False)
class Tile:
    heading: str
    anatomy: np.ndarray
    heat: np.ndarray | None  # from 0 to 1, or for weights from -1 to 1
    edges: tuple[str, str] = UNMARKED
    aspect: float = 1.0  # a pixel's height over its width


@dataclass(frozen=True, eq=False)
class SliceView:
    """How a model's slices lie in the head."""

    image: Image
    planes: tuple[str, ...]  # a scan has equally many slices in each, in this order. Empty if they are unknown
    knows_sides: bool

    def planes_of(self, count: int) -> np.ndarray:
        """For each of a scan's slices. An unknown one is empty."""
        planes = np.array(self.planes or [""])
        return planes[np.arange(count) * len(planes) // count]

    def tile(self, heading: str, anatomy: np.ndarray, heat: np.ndarray | None, plane: str) -> Tile:
        crop = self.image.crop
        left, top, right, bottom = crop if isinstance(crop, tuple) else (0, 0, 1, 1)
        edges = SIDES[plane] if plane and self.knows_sides else UNMARKED
        return Tile(heading, anatomy, heat, edges, (bottom - top) / (right - left))

    def heading(self, index: int, count: int) -> str:
        if len(self.planes) < 2:
            return f"Slice {index + 1}"
        return f"{self.planes_of(count)[index].capitalize()} {index % (count // len(self.planes)) + 1}"

    def means(self, slices: np.ndarray) -> np.ndarray:
        """The mean of each plane's."""
        return np.stack([part.mean(axis=0) for part in np.array_split(slices, len(self.planes) or 1)])

    def of_means(self, anatomy: np.ndarray, heat: np.ndarray | None) -> list[Tile]:
        planes = self.planes_of(len(anatomy))
        return [
            self.tile(plane.capitalize(), anatomy[index], None if heat is None else heat[index], plane)
            for index, plane in enumerate(planes)
        ]


@dataclass(frozen=True, eq=False)
class VolumeView:
    grid: Grid
    knows_sides: bool

    def means(self, volumes: np.ndarray) -> np.ndarray:
        return np.asarray(volumes.mean(axis=0))

    def of_means(self, anatomy: np.ndarray, heat: np.ndarray | None) -> list[Tile]:
        """The three planes through the strongest place."""
        peak = np.array(anatomy.shape) // 2
        if heat is not None and heat.any():
            peak = np.array(np.unravel_index(np.abs(gaussian_filter(heat, 1)).argmax(), heat.shape))
        tiles = []
        for plane, axis in NORMAL_AXIS.items():
            across, up = (self.grid.spacing[other] for other in range(3) if other != axis)
            place = peak[axis]
            heading = f"{plane.capitalize()}, {'xyz'[axis]} = {round(self.grid.centres(axis)[place])} mm"
            cut = None if heat is None else np.rot90(heat.take(place, axis))
            edges = SIDES[plane] if self.knows_sides else UNMARKED
            tiles.append(Tile(heading, np.rot90(anatomy.take(place, axis)), cut, edges, up / across))
        return tiles

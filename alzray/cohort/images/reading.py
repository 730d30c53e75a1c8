"""NIfTI, MGZ, Analyze and DICOM on disk, to a ScanVolume: at once, or when a model asks for the voxels."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage

from alzray.cohort.images import dicom
from alzray.cohort.images.grid import TOLERANCE, Grid
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.scan import ScanError, ScanVolume, check_shape, decoding, make_upright
from alzray.cohort.images.voxels import has_wrapped, zero_background
from alzray.errors import InputError

EXTENSION = re.compile(r"\.(nii|mgz|mgh|hdr|img)(\.gz)?$", re.IGNORECASE)
_PAIR = re.compile(r"\.(hdr|img)(\.gz)?$", re.IGNORECASE)
_MNI_152 = 4  # NIfTI's code


def scans_at(paths: Sequence[Path]) -> list[Path]:
    """The absolute paths of the scans that a user names. One that is named twice, or by .hdr and .img, counts once."""
    distinct: dict[tuple[Path, ...], Path] = {}
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: there is no such file or folder. Check the path.")
        path = Path(os.path.abspath(given))  # noqa: PTH100 - a link keeps its own name, which resolve() would lose
        # A folder is one DICOM series, or else stands for the volumes directly in it.
        volumes = sorted(file for file in path.glob("[!.]*") if EXTENSION.search(file.name))
        if volumes:
            with suppress(ScanError, ImportError):  # a missing extra is reported later
                dicom.find_series(path)  # converters leave their NIfTI beside the slices, which may be named .img too
                volumes = []
        for scan in volumes or [path]:
            distinct.setdefault((scan,) if scan.is_dir() else tuple(source_files(scan)), scan)
    return list(distinct.values())


def source_files(path: Path) -> list[Path]:
    """Every file that makes up a scan."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if not file.name.startswith(".") and file.is_file())
    if _PAIR.search(path.name):
        return [part for part in _pair_files(path) if part.exists()]
    return [path]


def read_scan(path: Path) -> ScanVolume:
    """Read a volume's file or a DICOM folder, with a background of 0. Raises ScanError for one that is unusable."""
    scan = dicom.read_series(path) if path.is_dir() else _read_file(path)
    if not np.isfinite(scan.affine).all() or np.linalg.det(scan.affine) == 0:
        raise ScanError("no usable geometry", "the header's voxel-to-world matrix is singular. Convert the scan again.")
    scan.voxels[~np.isfinite(scan.voxels)] = 0  # SPM writes NaN for the background
    if scan.voxels.min() == scan.voxels.max():
        raise ScanError("a blank volume", f"every voxel is {scan.voxels.min():g}. Export the scan again.")
    zero_background(scan.voxels)
    return scan


@dataclass(eq=False)
class VolumeFile:
    """A `VolumeSource` on disk: an aligned volume, or a T1 scan in MNI space, such as `alzray prepare` writes."""

    path: Path
    read: Callable[[Path], ScanVolume] = read_scan
    known_key: str = ""  # the cache names its entries by their content, which saves hashing the file
    aligned_on: Grid | None = None

    @cached_property
    def key(self) -> str:
        return self.known_key or file_digest(self.path)

    @cached_property
    def grid(self) -> Grid:
        """The volume's own grid made upright or, if it is oblique and in MNI space, the one that encloses it."""
        if self.aligned_on:
            return self.aligned_on
        image = self._read_with(read_scan if self.path.is_dir() else open_header)
        corners = itertools.product(*((0, side - 1) for side in image.shape[:3]))
        placed = nib.affines.apply_affine(image.affine, list(corners))
        spacing = nib.affines.voxel_sizes(image.affine)[np.argsort(nib.io_orientation(image.affine)[:, 0])]
        return Grid.of(np.rint(np.ptp(placed, axis=0) / spacing) + 1, spacing, placed.min(axis=0), in_mni=True)

    def voxels(self) -> np.ndarray:
        scan = make_upright(self._read_with(self.read))
        grid = self.grid
        tolerance = TOLERANCE / max(grid.shape)
        if self.aligned_on or np.allclose(scan.affine[:3, :3], np.diag(grid.spacing), rtol=0, atol=tolerance):
            return scan.voxels
        # Oblique, as when SPM has registered it by changing its header alone.
        to_scan = np.linalg.inv(scan.affine) @ grid.affine
        return ndimage.affine_transform(scan.voxels, to_scan, output_shape=grid.shape, order=1)

    def _read_with(self, read: Callable[[Path], Any]) -> Any:
        try:
            return read(self.path)
        except (ScanError, OSError) as error:
            raise InputError(
                f"{self.path} is damaged, or has changed since the cohort was read ({error}). If alzray prepared it, "
                "delete its folder and prepare it anew. Then run the command again."
            ) from None


def _pair_files(path: Path) -> list[Path]:
    """The header, the voxels, and the matrix that SPM may keep beside them."""
    files = nib.Spm2AnalyzeImage.filespec_to_file_map(path)
    return [Path(str(files[part].filename)) for part in ("header", "image", "mat")]


def _read_file(path: Path) -> ScanVolume:
    image = open_header(path)
    with decoding():
        voxels = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    if has_wrapped(voxels / image.dataobj.slope):
        raise ScanError("an overflow", "its brightest voxels wrapped round to dark. Export it again, as floats.")
    if isinstance(image, nib.Nifti1Pair):
        if image.header["qform_code"] and np.linalg.det(image.get_qform() @ image.affine) < 0:
            raise ScanError("left and right in doubt", "its qform mirrors its sform. Set the wrong one's code to 0.")
        space = int(image.header["sform_code"] or image.header["qform_code"])
        return ScanVolume(voxels, image.affine, oriented=bool(space), says_mni=space == _MNI_152)
    return ScanVolume(voxels, image.affine, oriented=not isinstance(image, nib.AnalyzeImage))


def open_header(path: Path) -> Any:
    """Open a file. Raises ScanError for whatever can be refused without decoding the voxels."""
    if not EXTENSION.search(path.name):
        raise ScanError("not a known kind of volume", "give a NIfTI, MGZ or Analyze file, or a folder of DICOM files.")
    path.open("rb").close()  # nibabel would report a forbidden file as one of unknown format
    if _PAIR.search(path.name):
        for part in _pair_files(path)[:2]:
            if not part.exists():
                raise ScanError("half of an Analyze pair", f"{part.name} must lie beside it.")
    with decoding():
        image: Any = nib.load(path, mmap=False)
    check_shape(image.shape)
    if image.get_data_dtype().kind not in "iuf":
        raise ScanError("not a grey-scale volume", "its voxels are colours or complex. Give the magnitude image.")
    return image

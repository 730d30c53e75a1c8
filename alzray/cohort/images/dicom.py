"""A folder of DICOM files, to a ScanVolume: SimpleITK reads a file per slice, and highdicom an enhanced file."""

import filecmp
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from alzray.cohort.images.choice import ImageKind, kind_described
from alzray.cohort.images.scan import ScanError, ScanVolume, check_shape, decoding
from alzray.cohort.names import natural

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's x points left and its y backwards
_DAMAGED = "missing or damaged DICOM slices"
_STUDY_DATE = "0008|0020"
_SERIES_DESCRIPTION = "0008|103e"
_PATIENT_ID = "0010|0020"
_SERIES_NUMBER = "0020|0011"


@decoding(_DAMAGED)
def find_series(folder: Path) -> tuple[str, ...]:
    """The files of the folder's one series, or of the one that its description shows to be the plain T1."""
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageSeriesReader
    series = [reader.GetGDCMSeriesFileNames(str(folder), uid) for uid in reader.GetGDCMSeriesIDs(str(folder))]
    if not series:
        raise ScanError(
            "a folder without DICOM files",
            "no scan lies directly in it. Name the folders or files inside it, or copy it again if it is damaged.",
        )
    files = series[0] if len(series) == 1 else _plain_t1(series)
    size = _header(files[0]).GetSize()
    if size[2] == 1:
        check_shape((*size[:2], len(files)))
        return files
    check_shape(size)  # enhanced DICOM keeps the whole volume in one file
    if not all(filecmp.cmp(files[0], other, shallow=False) for other in files[1:]):
        raise _several_volumes("its files")
    return files[:1]


def _plain_t1(series: list[tuple[str, ...]]) -> tuple[str, ...]:
    """The series that is the plain T1 and, of repeats, the first that was acquired."""

    def tag(files: tuple[str, ...], key: str) -> str:
        header = _header(files[0])
        return header.GetMetaData(key).strip() if header.HasMetaDataKey(key) else ""

    def rank(files: tuple[str, ...]) -> tuple[ImageKind, object]:
        return kind_described(tag(files, _SERIES_DESCRIPTION)), natural(tag(files, _SERIES_NUMBER))

    best, second, *_ = sorted(series, key=rank)
    kind, _ = rank(best)
    sessions = {(tag(files, _PATIENT_ID), tag(files, _STUDY_DATE)) for files in series}
    if kind.unusable or kind.unnamed or rank(best) == rank(second) or len(sessions) > 1:
        raise ScanError(
            "several DICOM series in one folder", f"it holds {len(series)}. Give the T1 series a folder of its own."
        )
    return best


@decoding(_DAMAGED)
def read_series(folder: Path) -> ScanVolume:
    import pydicom

    files = find_series(folder)
    if len(files) == 1:
        with warnings.catch_warnings(action="ignore"):  # scanners break the standard in many harmless ways
            dataset = pydicom.dcmread(files[0], force=True)
            if "PerFrameFunctionalGroupsSequence" in dataset:
                return _read_enhanced(dataset)
    return _read_slices(list(map(_header, files)))


def _read_enhanced(dataset: Any) -> ScanVolume:
    """Read an enhanced file, in which each frame has a position and a scaling of its own."""
    import highdicom

    if dataset.get("SamplesPerPixel", 1) > 1:
        raise _not_grey()
    frames = dataset.PerFrameFunctionalGroupsSequence
    places = [frame.PlanePositionSequence[0] for frame in frames if "PlanePositionSequence" in frame]
    positions = {tuple(np.round(place.get("ImagePositionPatient"), 2)) for place in places}
    if len(positions) < len(places):
        raise _several_volumes("its frames")
    dataset.FrameOfReferenceUID = dataset.get("FrameOfReferenceUID") or "2.25.1"  # anonymisers remove it
    image = highdicom.Image.from_dataset(dataset, copy=False)
    volume = image.get_volume(dtype=np.float32, apply_real_world_transform=False, rtol=0.05)
    volume = volume.flip_spatial(0).permute_spatial_axes([2, 1, 0])  # columns, rows, slices, as a file per slice gives
    return ScanVolume(volume.array, _LPS_TO_RAS @ volume.affine)


def _read_slices(headers: list[Any]) -> ScanVolume:
    import SimpleITK as sitk

    size = headers[0].GetSize()
    if any(header.GetSize() != size or header.GetNumberOfComponents() > 1 for header in headers):
        raise _not_grey()
    direction = np.reshape(headers[0].GetDirection(), (3, 3))
    headers = _without_copies(sorted(headers, key=lambda header: np.dot(header.GetOrigin(), direction[:, 2])))
    affine = from_matvec(direction * headers[0].GetSpacing(), headers[0].GetOrigin())
    if len(headers) > 1:
        affine[:3, 2] = _slice_step(np.array([header.GetOrigin() for header in headers]))
    voxels = np.concatenate([sitk.GetArrayFromImage(header.Execute()) for header in headers], dtype=np.float32)
    check_shape(voxels.shape)
    return ScanVolume(voxels.T, _LPS_TO_RAS @ affine)


def _without_copies(headers: list[Any]) -> list[Any]:
    """Drop the second copy of a slice that was saved twice, and refuse different slices at one position."""
    import SimpleITK as sitk

    first: dict[tuple[float, ...], Any] = {}
    for header in headers:
        other = first.setdefault(tuple(np.round(header.GetOrigin(), 2)), header)
        if other is not header and sitk.Hash(other.Execute()) != sitk.Hash(header.Execute()):
            raise _several_volumes(" and ".join(Path(one.GetFileName()).name for one in (other, header)))
    return list(first.values())


def _slice_step(positions: np.ndarray) -> np.ndarray:
    """The step between slices. A gap is refused, which SimpleITK's series reader would spread over them all."""
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.max() > 1.5 * gaps.min():
        raise ScanError(
            _DAMAGED, f"they lie {gaps.min():.3g} to {gaps.max():.3g} mm apart. Copy or download the series again."
        )
    return (positions[-1] - positions[0]) / len(gaps)


def _header(file: str) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(file)
    reader.ReadImageInformation()
    return reader


def _several_volumes(which: str) -> ScanError:
    return ScanError(
        "a 4-D series, or two DICOM slices at one position",
        f"{which} lie at the same place. Give the T1-weighted scan alone, without stray slices.",
    )


def _not_grey() -> ScanError:
    return ScanError("not a grey-scale volume", "its slices are in colour or differ in size. Give the T1 series.")

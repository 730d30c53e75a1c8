"""Invented scans, written as each format stores them."""

import io
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from rich.console import Console

from alzray.cohort.images.volumes import read_record

MARK = (-26, -22, -14)  # in the left hippocampus


def phantom(size=4, low=(-96, -132, -72), high=(96, 96, 108)):
    """An even brain in MNI space, with a dark ball at MARK."""
    world = np.stack(
        np.meshgrid(*(np.arange(a, b + 1, size) for a, b in zip(low, high, strict=True)), indexing="ij"), -1
    )
    voxels = 400.0 * (np.linalg.norm((world - [0, -17, 8]) / [70, 88, 72], axis=-1) < 1)
    voxels[np.linalg.norm(world - MARK, axis=-1) < 9] = 100
    return nib.Nifti1Image(voxels.astype(np.float32), nib.affines.from_matvec(np.eye(3) * size, low))


def reoriented(image, codes):
    image = nib.Nifti1Image(np.asarray(image.dataobj), image.affine)
    wanted = nib.orientations.axcodes2ornt(codes)
    return image.as_reoriented(nib.orientations.ornt_transform(nib.io_orientation(image.affine), wanted))


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


def save_dicom(image, folder, series="1.2.826.0.1.3680043.2.1125.1", prefix=""):
    """A file per slice, whose names sort in another order than the slices lie in."""
    import SimpleITK as sitk

    folder.mkdir(exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ image.affine
    sizes = nib.affines.voxel_sizes(lps)
    voxels = np.asarray(image.dataobj).astype(np.int16)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k in range(voxels.shape[2]):
        picture = sitk.GetImageFromArray(voxels[:, :, k].T)
        picture.SetSpacing(sizes[:2].tolist())
        tags = {
            "0008|0060": "MR",
            "0020|000e": series,
            "0020|0032": "\\".join(f"{x:.5f}" for x in (lps @ [0, 0, k, 1])[:3]),
            "0020|0037": "\\".join(f"{x:.7f}" for x in (lps[:3, :2] / sizes[:2]).T.ravel()),
        }
        for tag, value in tags.items():
            picture.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"{prefix}{k}.dcm"))
        writer.Execute(picture)
    return folder


def save_enhanced_dicom(image, path, frames, **tags):
    """One file with the given slices as its frames, each stored at another scale."""
    pydicom = pytest.importorskip("pydicom")

    def item(**values):
        dataset = pydicom.Dataset()
        dataset.update(values)
        return dataset

    lps = np.diag([-1, -1, 1, 1]) @ image.affine
    sizes = nib.affines.voxel_sizes(lps)
    slopes = [(1, 2, 4)[k % 3] for k in frames]
    stored = [image.get_fdata()[:, :, k].T / slope for k, slope in zip(frames, slopes, strict=True)]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=(lps[:3, :2] / sizes[:2]).T.ravel().tolist())],
        PixelMeasuresSequence=[item(PixelSpacing=[sizes[1], sizes[0]], SliceThickness=sizes[2])],
    )
    per_frame = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(lps @ [0, 0, k, 1])[:3].tolist())],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0, RescaleType="US")],
        )
        for k, slope in zip(frames, slopes, strict=True)
    ]
    dataset = item(
        SOPClassUID=pydicom.uid.EnhancedMRImageStorage,
        Modality="MR",
        SeriesInstanceUID="1.2.3",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
    )
    dataset.update(tags)
    dataset.set_pixel_data(np.stack(stored).astype(np.uint16), "MONOCHROME2", 16)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def serial(function, items):
    return enumerate(map(function, items))


def never(function, items):
    raise AssertionError("workers were started")


def recording_console():
    return Console(file=io.StringIO())


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def outcome_in(out, exit_status):
    """What `alzray prepare` left in a folder: the verdicts of the prepared and the failed scans, by name."""
    verdicts = {folder.name: read_record(folder).verdict for folder in sorted(out.iterdir()) if folder.is_dir()}
    failed = {name: verdict for name, verdict in verdicts.items() if verdict.problem}
    prepared = {name: verdict for name, verdict in verdicts.items() if name not in failed}
    return SimpleNamespace(exit_status=exit_status, prepared=prepared, failed=failed, page=out / "qc.html")

"""Accuracy and cost of preparing one raw head, and how the score tells good registrations from failed ones.

    python benchmarks/prepare.py FOLDER [--hard]

FOLDER is a FreeSurfer subject's `mri` folder, with orig.mgz, brainmask.mgz and aparc+aseg.mgz.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from rich.console import Console
from scipy import ndimage
from scipy.spatial.transform import Rotation

from alzray.cohort.images.reading import read_scan
from alzray.cohort.images.scan import ScanVolume, make_upright
from alzray.cohort.images.volumes import Slicing, Volume
from alzray.prepare.batch import prepare_scans, slice_volumes
from alzray.prepare.mni import positions

# FreeSurfer's labels
HIPPOCAMPI = (17, 53)
VENTRICLES = (4, 43, 5, 44, 14)
QUIET = Console(quiet=True)


def serial(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    return enumerate(map(function, items))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def prepare(path: Path, out: Path) -> np.ndarray | None:
    start = time.process_time()
    prepare_scans([path], out, Slicing(), serial, QUIET)
    (source,) = slice_volumes([Volume("", path)], Slicing(), parallel_map=serial, console=QUIET)
    verdict = source.verdict
    score = "none" if verdict.score is None else f"{verdict.score:.2f}"
    print(f"{path.name}: score {score}, {verdict.problem or 'usable'}, {time.process_time() - start:.0f} CPU-s")
    return None if verdict.problem else source.load()


def report_accuracy(folder: Path, prepared: Path) -> None:
    from alzray.prepare.head import template

    ours, theirs = (read_scan(file).voxels > 0 for file in (prepared / "mask.nii.gz", folder / "brainmask.mgz"))
    print(f"  Dice against FreeSurfer: {2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()):.3f}")
    mni = read_scan(prepared / "mni.nii.gz").voxels
    print(f"  correlation with the template: {correlation(mni, template().get_fdata()):.3f}")
    labels = read_scan(folder / "aparc+aseg.mgz")
    to_mni = np.loadtxt(prepared / "to_mni.txt") @ labels.affine
    points = nib.affines.apply_affine(to_mni, np.argwhere(np.isin(labels.voxels, HIPPOCAMPI)))
    for axis, plane in enumerate(("sagittal", "coronal", "axial")):
        areas = [int((abs(points[:, axis] - at) < 0.5).sum()) for at in positions(plane, Slicing().count)]
        print(f"  hippocampal voxels in each {plane} slice: {areas}")


def report_second_read(scan: Path, folder: Path, count: int = 2_000) -> None:
    """Each link is looked up and loaded from the cache by itself, as a different scan would be."""
    folder.mkdir()
    volumes = [Volume(str(n), folder / f"{n}.mgz") for n in range(count)]
    for volume in volumes:
        volume.path.symlink_to(scan.absolute())
    for _ in range(2):
        start = time.process_time()
        for source in slice_volumes(volumes, Slicing(), parallel_map=serial, console=QUIET):
            source.load()
    print(f"second read of {count:,} prepared scans: {time.process_time() - start:.1f} CPU-s")


def hard_cases(folder: Path) -> Iterator[tuple[str, Any]]:
    head, labels = (make_upright(read_scan(folder / name)) for name in ("orig.mgz", "aparc+aseg.mgz"))
    yield "tilted-shifted-thick.nii", tilted(head)
    yield "small.nii", nib.Nifti1Image(head.voxels, head.affine @ np.diag([0.8, 0.8, 0.8, 1]))
    swollen = ndimage.binary_dilation(np.isin(labels.voxels, VENTRICLES), iterations=10)
    print(f"(ventricles of {swollen.sum() / 1000:.0f} ml)")
    yield "large-ventricles.nii", nib.Nifti1Image(np.where(swollen, 20, head.voxels), head.affine)
    yield "sagittal-analyze.img", nib.AnalyzeImage(head.voxels.transpose(1, 2, 0)[..., ::-1], None)
    yield "upside-down.nii", nib.Nifti1Image(head.voxels[::-1, :, ::-1], head.affine)
    yield "back-to-front.nii", nib.Nifti1Image(head.voxels[::-1, ::-1], head.affine)
    yield "left-half.nii", nib.Nifti1Image(head.voxels[: len(head.voxels) // 2], head.affine)
    ball = np.linalg.norm(np.mgrid[-64:64, -64:64, -64:64], axis=0) < 38
    noise = np.random.default_rng(0).normal(0, 5, ball.shape)
    yield "phantom.nii", nib.Nifti1Image(abs(100 * ball + noise).astype(np.float32), np.diag([2, 2, 2, 1]))


def tilted(head: ScanVolume) -> nib.Nifti1Image:
    """Turned by 30°, 10° and 12°, moved by 2 cm, unevenly bright, and in slices 4 mm thick."""
    matrix = Rotation.from_euler("xyz", [30, 10, -12], degrees=True).as_matrix()
    centre = np.array(head.voxels.shape) / 2
    moved = ndimage.affine_transform(head.voxels, matrix, centre - matrix @ centre + [12, -12, 10], order=1)
    moved *= np.linspace(0.6, 1.4, moved.shape[1])[:, None]
    return nib.Nifti1Image(ndimage.uniform_filter1d(moved, 4, axis=2)[..., ::4], np.diag([1, 1, 4, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hard", action="store_true", help="also run damaged and unusual versions of the head")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["ALZRAY_CACHE"] = str(scratch / "cache")
        plain = prepare(arguments.folder / "orig.mgz", scratch / "out")
        print(f"  peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
        report_accuracy(arguments.folder, scratch / "out" / "orig")
        report_second_read(arguments.folder / "orig.mgz", scratch / "links")
        for case, image in hard_cases(arguments.folder) if arguments.hard else ():
            nib.save(image, scratch / case)
            slices = prepare(scratch / case, scratch / "out")
            if slices is not None and plain is not None:
                print(f"  correlation with the plain head's slices: {correlation(slices, plain):.3f}")


if __name__ == "__main__":
    main()

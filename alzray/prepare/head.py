"""One raw head to a brain in MNI space: skull stripping, N4 bias correction, registration, normalisation."""

import warnings
from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from deepbet import BrainExtraction

from alzray.cohort.images.scan import ScanError, ScanVolume, make_upright, turn
from alzray.prepare import registration
from alzray.prepare.mni import normalise
from alzray.prepare.registration import shrink_factors, to_image, to_voxels

BRAIN_MILLILITRES = (500, 2_600)  # adults have 900 to 1,900


@dataclass(frozen=True, eq=False)
class PreparedHead:
    mni: ScanVolume  # the brain alone, from 0 to 1, on the template's grid
    mask: np.ndarray  # uint8, in the scan's own grid
    to_mni: np.ndarray  # from the scan's millimetres to MNI's
    score: float


def prepare_head(scan: ScanVolume) -> PreparedHead:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # sums then have one order, and scans run side by side
    upright = make_upright(scan)
    image, mask = _strip(upright)
    if not scan.oriented:
        found = registration.best_turn(sitk.Mask(image, mask))
        if not np.array_equal(found, nib.io_orientation(np.eye(4))):
            upright = turn(upright, found)
            image, mask = _strip(upright)

    registered, to_mni = registration.register(_correct_bias(image, mask))
    mni = normalise(ScanVolume(registered, registration.template().affine))

    own_grid = sitk.Image(upright.shape, sitk.sitkUInt8)
    own_grid.SetSpacing(_spacing(upright))
    own_mask = ScanVolume(
        to_voxels(sitk.Resample(mask, own_grid, interpolator=sitk.sitkNearestNeighbor)), upright.affine
    )
    return PreparedHead(
        mni=mni,
        mask=turn(own_mask, nib.io_orientation(np.linalg.inv(scan.affine) @ upright.affine)).voxels,
        to_mni=to_mni @ np.diag([*_spacing(upright), 1]) @ np.linalg.inv(upright.affine),
        score=registration.score(mni.voxels),
    )


def _spacing(scan: ScanVolume) -> list[float]:
    """The voxel size, rounded so that a header's last digits, which differ between formats, change nothing."""
    return nib.affines.voxel_sizes(scan.affine).round(3).tolist()


def _strip(upright: ScanVolume) -> tuple[sitk.Image, sitk.Image]:
    """The head, in voxels no finer than needed, and its brain mask."""
    image = to_image(upright.voxels, _spacing(upright))
    image = sitk.BinShrink(image, shrink_factors(image, 1)) - min(0.0, float(upright.voxels.min()))  # N4 takes logs
    try:
        _, found, _ = _extractor().run(nib.Nifti1Image(to_voxels(image), np.eye(4)))
        voxels = np.asarray(found.dataobj, dtype=np.uint8)
    except (AssertionError, ValueError):  # deepbet's ways of finding nothing
        voxels = np.zeros(image.GetSize(), np.uint8)
    millilitres = voxels.sum() * np.prod(image.GetSpacing()) / 1000
    if not BRAIN_MILLILITRES[0] <= millilitres <= BRAIN_MILLILITRES[1]:
        raise ScanError(
            "no brain found",
            f"skull stripping kept {millilitres:,.0f} ml. Check that it is a T1-weighted scan of a whole head.",
            bad_input=False,
        )
    mask = to_image(voxels)
    mask.CopyInformation(image)
    return image, mask


@cache
def _extractor() -> BrainExtraction:
    with warnings.catch_warnings(action="ignore"):  # its weights are TorchScript, which PyTorch deprecates
        return BrainExtraction(no_gpu=True)


def _correct_bias(image: sitk.Image, mask: sitk.Image) -> sitk.Image:
    """The brain alone, evenly bright. The field is smooth, so 4 mm voxels are enough to find it."""
    factors = shrink_factors(image, 4)
    small = sitk.Shrink(image, factors)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([30, 30, 30])
    n4.Execute(small, sitk.Shrink(mask, factors) & (small > 0))
    return sitk.Mask(sitk.Divide(image, sitk.Exp(n4.GetLogBiasFieldAsImage(image))), mask)

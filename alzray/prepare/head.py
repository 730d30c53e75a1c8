"""One raw head to a brain in MNI space: skull stripping, N4 bias correction, registration, normalisation.

SimpleITK's images here have a voxel size but no place in the scanner, so the result depends on the voxels alone.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from deepbet import BrainExtraction
from nilearn.datasets import load_mni152_template
from scipy import ndimage
from scipy.spatial.transform import Rotation

from alzray.cohort.images.scan import ScanError, ScanVolume, make_upright, turn
from alzray.prepare.mni import normalise

BRAIN_MILLILITRES = (500, 2_600)  # adults have 900 to 1,900
_NODS = np.radians([0, -30, 30])  # heads tilt mostly about this axis, and old necks bend far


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
        found = _best_turn(sitk.Mask(image, mask))
        if not np.array_equal(found, nib.io_orientation(np.eye(4))):
            upright = turn(upright, found)
            image, mask = _strip(upright)

    registered, to_mni = register(_correct_bias(image, mask))
    mni = normalise(ScanVolume(registered, template().affine))

    own_grid = sitk.Image(upright.shape, sitk.sitkUInt8)
    own_grid.SetSpacing(_spacing(upright))
    own_mask = ScanVolume(
        _to_voxels(sitk.Resample(mask, own_grid, interpolator=sitk.sitkNearestNeighbor)), upright.affine
    )
    return PreparedHead(
        mni=mni,
        mask=turn(own_mask, nib.io_orientation(np.linalg.inv(scan.affine) @ upright.affine)).voxels,
        to_mni=to_mni @ np.diag([*_spacing(upright), 1]) @ np.linalg.inv(upright.affine),
        score=score(mni.voxels),
    )


def _spacing(scan: ScanVolume) -> list[float]:
    """The voxel size, rounded so that a header's last digits, which differ between formats, change nothing."""
    return nib.affines.voxel_sizes(scan.affine).round(3).tolist()


def _strip(upright: ScanVolume) -> tuple[sitk.Image, sitk.Image]:
    """The head, in voxels no finer than needed, and its brain mask."""
    image = to_image(upright.voxels, _spacing(upright))
    image = sitk.BinShrink(image, _shrink_factors(image, 1)) - min(0.0, float(upright.voxels.min()))  # N4 takes logs
    try:
        _, found, _ = _extractor().run(nib.Nifti1Image(_to_voxels(image), np.eye(4)))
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
    factors = _shrink_factors(image, 4)
    small = sitk.Shrink(image, factors)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([30, 30, 30])
    n4.Execute(small, sitk.Shrink(mask, factors) & (small > 0))
    return sitk.Mask(sitk.Divide(image, sitk.Exp(n4.GetLogBiasFieldAsImage(image))), mask)


def to_image(voxels: np.ndarray, spacing: Sequence[float] = (1, 1, 1)) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(list(map(float, spacing)))
    return image


def _to_voxels(image: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(image).T


def _shrink_factors(image: sitk.Image, millimetres: float) -> list[int]:
    return [max(1, int(millimetres / size + 0.25)) for size in image.GetSpacing()]


@cache
def template() -> nib.Nifti1Image:
    """The ICBM 2009a symmetric brain, at 1 mm."""
    return load_mni152_template(resolution=1)


def register(brain: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """The brain on the template's grid, and the matrix from the brain's millimetres to MNI's."""
    rough = _coarse(brain, 8)
    _, pose = min((_fit_pose(rough, nod) for nod in _NODS), key=lambda fit: fit[0])
    transform = sitk.AffineTransform(pose.GetMatrix(), pose.GetTranslation(), pose.GetCenter())
    _optimise(_coarse(brain, 4), transform, millimetres=4, samples=15_000)
    _optimise(_coarse(brain, 2), transform, millimetres=2, samples=50_000)
    from_template = nib.affines.from_matvec(
        np.reshape(transform.GetMatrix(), (3, 3)), transform.TransformPoint((0.0, 0.0, 0.0))
    )
    registered = sitk.Resample(brain, _template_image(), transform, sitk.sitkLinear)
    return _to_voxels(registered), template().affine @ np.linalg.inv(from_template)


def _best_turn(brain: sitk.Image) -> np.ndarray:
    """Which of the 24 right-angle turns stands the brain upright, as a nibabel orientation. None mirrors it."""
    rough = _coarse(brain, 8)
    voxels = _to_voxels(rough)
    spacing = np.array(rough.GetSpacing())
    rotations = Rotation.create_group("O").as_matrix()
    turns = [nib.io_orientation(nib.affines.from_matvec(rotation)) for rotation in rotations]

    def cost(orientation: np.ndarray) -> float:
        turned = to_image(nib.apply_orientation(voxels, orientation), spacing[np.argsort(orientation[:, 0])].tolist())
        fit, pose = _fit_pose(turned, nod=0)
        # A wrong turn can be rotated all the way to the right pose, and must not win by that.
        if 2 * np.arccos(abs(pose.GetVersor()[3])) > np.radians(60):
            return 0.0
        return fit

    return min(turns, key=cost)


def score(registered: np.ndarray) -> float:
    """The correlation of the brain's structure with the template's, from 4 to 20 mm below its surface.

    The outline is left out, because by plain correlation a featureless blob of the right shape scores above any head.
    So is the centre, where wide ventricles would count as a bad registration.
    """
    expected = template().get_fdata(dtype=np.float32)[::2, ::2, ::2]
    depth = ndimage.distance_transform_edt(expected > 0, sampling=2)
    inside = ((depth > 4) & (depth <= 20)).astype(np.float32)

    def structure(voxels: np.ndarray) -> np.ndarray:
        fine, broad = (
            ndimage.gaussian_filter(voxels * inside, sigma)[inside > 0]
            / ndimage.gaussian_filter(inside, sigma)[inside > 0]
            for sigma in (1, 5)
        )
        return fine - broad

    found = structure(registered[::2, ::2, ::2])
    return float(np.corrcoef(found, structure(expected))[0, 1]) if found.std() else 0.0


def _template_image() -> sitk.Image:
    return to_image(template().get_fdata(dtype=np.float32))


@cache
def _coarse_template(millimetres: int) -> sitk.Image:
    return _coarse(_template_image(), millimetres)


def _coarse(image: sitk.Image, millimetres: int) -> sitk.Image:
    return sitk.SmoothingRecursiveGaussian(sitk.BinShrink(image, _shrink_factors(image, millimetres)), millimetres / 2)


def _fit_pose(rough: sitk.Image, nod: float) -> tuple[float, sitk.Similarity3DTransform]:
    """Fit position, rotation and size. At the wrong size a small brain fits inside the template in any rotation."""
    by_mass = sitk.CenteredTransformInitializerFilter.MOMENTS
    centred = sitk.CenteredTransformInitializer(_coarse_template(8), rough, sitk.Similarity3DTransform(), by_mass)
    transform = sitk.Similarity3DTransform(centred)
    transform.SetRotation((1, 0, 0), nod)
    return _optimise(rough, transform, millimetres=8, samples=3_000), transform


def _optimise(brain: sitk.Image, transform: sitk.Transform, *, millimetres: int, samples: int) -> float:
    """Improve the transform in place, and return its cost."""
    fixed = _coarse_template(millimetres)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(samples / fixed.GetNumberOfPixels(), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    # Steps are sized by how far they move the image. In the parameters' own units, a step that suits a shift would,
    # in the matrix, shrink a brain to a third.
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=1,
        estimateLearningRate=method.EachIteration,
        maximumStepSizeInPhysicalUnits=millimetres,
        minStep=1e-4,
        numberOfIterations=100,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-8,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    # The metric skips points that fall outside the image, which would reward pushing the brain over its edge.
    margin = [round(40 / size) for size in brain.GetSpacing()]
    method.Execute(fixed, sitk.ConstantPad(brain, margin, margin))
    return method.GetMetricValue()

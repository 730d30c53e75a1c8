"""Affine registration of a skull-stripped brain to the MNI152 template, and a score for the result.

Images here have a voxel size but no place in the scanner, so the result depends on the voxels alone.
"""

from collections.abc import Sequence
from functools import cache

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from nilearn.datasets import load_mni152_template
from scipy import ndimage
from scipy.spatial.transform import Rotation

_NODS = np.radians([0, -30, 30])  # heads tilt mostly about this axis, and old necks bend far


def to_image(voxels: np.ndarray, spacing: Sequence[float] = (1, 1, 1)) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(list(map(float, spacing)))
    return image


def to_voxels(image: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(image).T


def shrink_factors(image: sitk.Image, millimetres: float) -> list[int]:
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
    return to_voxels(registered), template().affine @ np.linalg.inv(from_template)


def best_turn(brain: sitk.Image) -> np.ndarray:
    """Which of the 24 right-angle turns stands the brain upright, as a nibabel orientation. None mirrors it."""
    rough = _coarse(brain, 8)
    voxels = to_voxels(rough)
    spacing = np.array(rough.GetSpacing())
    rotations = Rotation.create_group("O").as_matrix()
    turns = [nib.io_orientation(nib.affines.from_matvec(rotation)) for rotation in rotations]

    def cost(turn: np.ndarray) -> float:
        turned = to_image(nib.apply_orientation(voxels, turn), spacing[np.argsort(turn[:, 0])].tolist())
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
    return sitk.SmoothingRecursiveGaussian(sitk.BinShrink(image, shrink_factors(image, millimetres)), millimetres / 2)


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

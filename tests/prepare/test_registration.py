"""Registration and its score, on brains that are made from the template."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from alzray.cohort.images.volumes import GOOD_SCORE, LOWEST_SCORE

head = pytest.importorskip("alzray.prepare.head")

LANDMARKS = np.array([[-26, -22, -14], [26, -22, -14], [0, 60, 10], [0, -95, 0], [0, -20, 70]])  # in MNI space


@pytest.fixture(scope="module")
def brain():
    return head.template().get_fdata(dtype=np.float32)


@pytest.mark.parametrize(("scale", "degrees"), [(0.8, (0, 0, 0)), (0.7, (35, -12, 15)), (1.1, (-30, 10, -20))])
def test_a_brain_of_any_size_and_tilt_is_put_in_place(brain, scale, degrees):
    matrix = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() / (scale * np.array([1, 1, 0.93]))
    to_mni = nib.affines.from_matvec(matrix, [0, -17, 8] - matrix @ [110, 125, 118])
    to_template = np.linalg.inv(head.template().affine) @ to_mni @ np.diag([3, 3, 3, 1])
    voxels = ndimage.affine_transform(brain, to_template, output_shape=(80, 80, 80), order=1)

    registered, found = head.register(head.to_image(voxels, (3, 3, 3)))

    moved = nib.affines.apply_affine(found @ np.linalg.inv(to_mni), LANDMARKS)
    np.testing.assert_allclose(moved, LANDMARKS, atol=1.5)
    assert head.score(registered) >= GOOD_SCORE


def test_wide_ventricles_barely_lower_the_score(brain):
    x, y, z = np.ogrid[-98:99, -134:99, -72:117]
    ventricles = ((abs(x) - 16) / 20) ** 2 + ((y + 15) / 52) ** 2 + ((z - 20) / 22) ** 2 < 1  # about 180 ml
    assert head.score(np.where(ventricles, 0.25, brain)) > 0.9


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda brain: brain[::-1, :, ::-1], id="upside down"),
        pytest.param(lambda brain: np.roll(brain, 20, axis=2), id="shifted"),
        pytest.param(lambda brain: brain[:98].repeat(2, axis=0), id="half a brain, stretched"),
        pytest.param(lambda brain: (brain > 0).astype(np.float32), id="an outline alone"),
    ],
)
def test_a_failed_registration_scores_too_low(brain, spoil):
    assert head.score(np.pad(spoil(brain), (0, 1))[:197, :233, :189]) < LOWEST_SCORE

import numpy as np
import pytest

from alzray.cohort.images.grid import Grid, resample

SOURCE = Grid.of((40, 30, 20), spacing=(1, 1.5, 2), origin=(-20, -31, 4))


def ramp(grid):
    x, y, z = np.ix_(*map(grid.centres, range(3)))
    return (x + 2 * y - 3 * z).astype(np.float32)


def test_a_crop_at_the_own_resolution_keeps_every_voxel_as_it_is():
    voxels = np.random.default_rng(0).random(SOURCE.shape, np.float32)
    cropped = SOURCE.within((-18, -28, 10, -10, 0, 100))
    np.testing.assert_array_equal(resample(voxels, SOURCE, cropped), voxels[2:11, 2:21, 3:])


@pytest.mark.parametrize("size", [0.7, 2, 3])
def test_resampling_goes_by_world_coordinates(size):
    target = SOURCE.within((-10, -20, 14, 10, 0, 32)).with_spacing([size] * 3)
    np.testing.assert_allclose(resample(ramp(SOURCE), SOURCE, target), ramp(target), atol=0.5)


def test_detail_that_is_finer_than_the_new_voxels_does_not_alias():
    stripes = np.broadcast_to((np.arange(40) % 2)[:, None, None], SOURCE.shape).astype(np.float32)
    every_fourth = Grid.of((8, 30, 20), (4, 1.5, 2), (-16, -31, 4))  # each centre lies on a dark stripe
    np.testing.assert_allclose(resample(stripes, SOURCE, every_fourth), 0.5, atol=0.01)


def test_what_lies_outside_the_source_is_zero_and_its_edge_is_not_darkened():
    wider = Grid.of((44, 30, 20), SOURCE.spacing, (-22, -31, 4))
    row = resample(np.ones(SOURCE.shape, np.float32), SOURCE, wider)[:, 0, 0]
    assert row.tolist() == [0, 0, *[1] * 40, 0, 0]
    assert resample(np.ones(SOURCE.shape, np.float32), SOURCE, SOURCE.with_spacing([4] * 3)).min() == pytest.approx(1)

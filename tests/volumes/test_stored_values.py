"""Backgrounds that are not 0, overflows, and headers that contradict themselves."""

import nibabel as nib
import numpy as np
import pytest
from prepare.scan_files import recording_console
from volume_fixtures import write_volumes

from alzray.cohort.images.slices import read_slice
from alzray.errors import InputError
from alzray.load import load_cohort
from alzray.prepare.reading import read_scan
from alzray.prepare.scan import ScanError

AFFINE = np.diag([4.0, 4, 4, 1])
INSIDE = np.linalg.norm(np.mgrid[-1:1:24j, -1:1:24j, -1:1:24j], axis=0) < 0.85


def brain(seed=0):
    """From 0.25 to 1, on a background of 0."""
    return np.where(INSIDE, np.random.default_rng(seed).uniform(0.25, 1, INSIDE.shape), 0).astype(np.float32)


def saved(folder, voxels, slope=None):
    image = nib.Nifti1Image(voxels, AFFINE)
    image.header.set_slope_inter(slope, slope and 0)
    nib.save(image, folder / "scan.nii")
    return folder / "scan.nii"


def test_brains_on_a_background_of_minus_1024_are_read_as_those_on_zero(tmp_path):
    def cohort(background):
        images = [nib.Nifti1Image(np.where(INSIDE, 700 * brain(n), background), AFFINE) for n in range(8)]
        return load_cohort(write_volumes(tmp_path / str(background), images), recording_console())

    plain, filled = cohort(0), cohort(-1024)
    assert len(filled.first_scans) == 8
    assert np.array_equal(filled.pixels, plain.pixels)
    assert np.array_equal(*(one.volumes.array(one.volumes.layout()) for one in (plain, filled)))


@pytest.mark.parametrize(
    ("unit", "background"), [(1, -1024), (1, -50), (1, 255), (900, -32768), (900, -1024), (900, 4095)]
)
def test_a_background_is_removed_whether_it_was_filled_in_or_added(tmp_path, unit, background):
    voxels = unit * brain()
    for stored in (np.where(INSIDE, voxels, background), voxels + background):
        assert read_scan(saved(tmp_path, stored)).voxels == pytest.approx(voxels, abs=0.01)


def test_a_slice_loses_its_background_too(tmp_path):
    stored = np.where(INSIDE, brain(), -1024)[12]
    assert np.array_equal(read_slice(saved(tmp_path, stored)), np.rot90(brain()[12]))


@pytest.mark.parametrize("voxels", [np.where(INSIDE, 2 * brain(), 1), 4 * brain() - 1.5], ids=["Jacobian", "z-scores"])
def test_a_map_keeps_its_own_background(tmp_path, voxels):
    assert np.array_equal(read_scan(saved(tmp_path, voxels)).voxels, voxels)


@pytest.mark.parametrize(("brightest", "slope"), [(33000, None), (60000, None), (40000, 0.01)])
def test_an_overflow_is_refused(tmp_path, brightest, slope):
    stored = (brightest * brain()).astype(np.uint16).view(np.int16)
    with pytest.raises(ScanError, match="wrapped round"):
        read_scan(saved(tmp_path, stored, slope))


def test_so_is_one_in_a_slice(tmp_path):
    with pytest.raises(InputError, match="overflowed"):
        read_slice(saved(tmp_path, (40000 * brain()[12]).astype(np.uint16).view(np.int16)))


def test_a_signed_map_over_the_whole_range_is_no_overflow(tmp_path):
    stored = (INSIDE * np.random.default_rng(0).normal(0, 8000, INSIDE.shape)).clip(-32767, 32767).astype(np.int16)
    assert np.array_equal(read_scan(saved(tmp_path, stored)).voxels, stored)


def test_a_scan_whose_headers_mirror_each_other_is_left_out(tmp_path):
    images = [nib.Nifti1Image(brain(n), AFFINE) for n in range(4)]
    images[1].header.set_qform(np.diag([-4.0, 4, 4, 1]), "scanner")
    images[2].header.set_qform(np.diag([-4.0, 4, 4, 1]), "unknown")
    images[3].header.set_qform(AFFINE[[1, 2, 0, 3]], "scanner")  # as before a registration
    cohort = load_cohort(write_volumes(tmp_path, images), recording_console())
    assert list(cohort.scans["scan"]) == ["S000", "S002", "S003"]
    assert ("S001.nii: left and right in doubt",) in [group.names for group in cohort.left_out]

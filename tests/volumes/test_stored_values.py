"""Backgrounds that are not 0, overflows, and headers that contradict themselves."""

import nibabel as nib
import numpy as np
import pytest
from prepare.scan_files import recording_console
from volume_fixtures import write_volumes

from alzray.cohort.images.reading import read_scan
from alzray.cohort.images.scan import ScanError
from alzray.cohort.images.slices import read_slice
from alzray.errors import InputError
from alzray.load import load_cohort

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


NOISE = np.random.default_rng(9).rayleigh(8, INSIDE.shape).astype(np.float32)


@pytest.mark.parametrize("shift", [0, -1024])
def test_a_noisy_background_far_below_zero_is_removed(tmp_path, shift):
    stored = np.where(INSIDE, 700 * brain() + shift, NOISE - 1024)
    voxels = read_scan(saved(tmp_path, stored)).voxels
    assert voxels[INSIDE] == pytest.approx(700 * brain()[INSIDE], abs=12)
    assert np.abs(voxels[~INSIDE]).max() < 40


def test_an_overflow_is_found_beside_noise_and_without_a_sign(tmp_path):
    noisy, two_tissues = 40000 * brain() + NOISE - 10, 26000 * INSIDE + 13000 * (brain() > 0.9)
    for voxels, kind in ((noisy, np.int16), (two_tissues, np.int16), (80000 * brain(), np.uint16)):
        with pytest.raises(ScanError, match="wrapped round"):
            read_scan(saved(tmp_path, voxels.astype(int).astype(kind)))


HONEST = {
    "mask": (65535 * (brain() > 0.6)).astype(np.uint16),
    "probabilities": (65535 * INSIDE / (1 + np.exp(30 - 50 * brain()))).astype(np.uint16),
    "bytes": (255 * brain()).astype(np.uint8),
    "stripped": (65535 * brain()).astype(np.uint16),
    "large floats": 1e6 * brain() + NOISE,
    "noisy signed map": 1000 * (NOISE - 12),
    "z-scored scan": (700 * brain() + NOISE - 400) / 100,
}


@pytest.mark.parametrize("kind", HONEST)
def test_sharp_edges_and_signed_maps_stay_as_they_are(tmp_path, kind):
    assert np.array_equal(read_scan(saved(tmp_path, HONEST[kind])).voxels, HONEST[kind])


def test_scans_whose_slices_are_blank_are_not_one_subject(tmp_path):
    volumes = [brain(n) for n in range(5)] + [np.zeros_like(NOISE) for _ in range(3)]
    for n in (5, 6, 7):
        volumes[n][n, 0, n] = 1  # where no slice is cut
    cohort = load_cohort(write_volumes(tmp_path, [nib.Nifti1Image(v, AFFINE) for v in volumes]), recording_console())
    assert not cohort.pixels[cohort.scans["first_slice"][5] :].any()
    assert len(cohort.first_scans) == 8

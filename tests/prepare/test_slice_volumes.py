import sys

import nibabel as nib
import numpy as np
import pytest
from prepare.scan_files import never, phantom, recording_console, reoriented, save, snapshot
from scipy import ndimage

from alzray.cohort.images import reading
from alzray.cohort.images.volumes import Slicing, Volume
from alzray.errors import InputError
from alzray.prepare import entry
from alzray.prepare.batch import slice_volumes

pytestmark = pytest.mark.usefixtures("cache")

HEAD = phantom()


def sliced(*paths, slicing=None, space="mni", console=None, **options):
    volumes = [Volume(path.stem, path, space) for path in paths]
    return slice_volumes(
        volumes, slicing or Slicing(), parallel_map=never, console=console or recording_console(), **options
    )


@pytest.fixture
def without_extra(monkeypatch):
    for module in ("deepbet", "nilearn", "SimpleITK"):
        monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize(("plane", "row", "column"), [("coronal", 109, 62), ("axial", 100, 70), ("sagittal", 117, 91)])
@pytest.mark.usefixtures("without_extra")
def test_the_left_hippocampus_is_where_an_upright_picture_has_it(tmp_path, plane, row, column):
    (result,) = sliced(save(HEAD, tmp_path / "a.nii"), slicing=Slicing(plane=plane, count=1))
    (picture,) = result.load()
    mark = ndimage.binary_erosion((picture > 0.1) & (picture < 0.6), iterations=3)
    assert ndimage.center_of_mass(mark) == pytest.approx((row, column), abs=1.5)
    assert picture.dtype == np.float32
    assert picture[0, 0] == 0
    assert picture.max() == pytest.approx(0.9, abs=0.01)


def test_sagittal_slices_cross_both_sides(tmp_path):
    (result,) = sliced(save(HEAD, tmp_path / "a.nii"), slicing=Slicing(plane="sagittal", count=4))
    assert (result.load()[:, 117, 91] < 0.5).tolist() == [True, True, False, False]


def test_orientation_cropping_and_brightness_change_nothing(tmp_path):
    versions = [
        HEAD,
        reoriented(HEAD, "PIL"),
        phantom(low=(-84, -120, -68), high=(84, 88, 96)),
        nib.Nifti1Image(HEAD.get_fdata() * 7 - 30, HEAD.affine),
    ]
    first, *others = sliced(*(save(image, tmp_path / f"{n}.nii") for n, image in enumerate(versions)))
    assert first.load().shape == (10, 176, 176)
    for other in others:
        np.testing.assert_allclose(other.load(), first.load(), atol=0.005)


def test_scalp_does_not_set_the_brightness_and_noisy_air_is_black(tmp_path):
    voxels = HEAD.get_fdata().copy()
    voxels[ndimage.binary_dilation(voxels > 0) & (voxels == 0)] = 2000
    voxels += np.random.default_rng(0).uniform(0, 10, voxels.shape)
    (result,) = sliced(save(nib.Nifti1Image(voxels, HEAD.affine), tmp_path / "a.nii"))
    assert result.load()[5, 88, 88] == pytest.approx(0.9, abs=0.03)
    assert not result.load()[:, :8].any()


@pytest.mark.parametrize(
    "image",
    [
        nib.Nifti1Image(HEAD.get_fdata(), np.diag([4, 4, 4, 1])),
        phantom(low=(-96, -132, 0)),
        phantom(low=(0, -132, -72)),
        nib.Nifti1Image(np.roll(HEAD.get_fdata(), 17, axis=2), HEAD.affine),
    ],
    ids=["origin in a corner", "top half", "right half", "air there"],
)
def test_a_volume_that_misses_the_hippocampi_is_a_problem(tmp_path, image):
    console = recording_console()
    bad, good = sliced(save(image, tmp_path / "smith.nii"), save(HEAD, tmp_path / "a.nii"), console=console)
    assert (bad.load(), bad.verdict.problem) == ([], "not in MNI space")
    assert good.load().any()
    assert "smith.nii: not in MNI space" in console.file.getvalue()


def test_scans_with_and_without_their_skull_are_not_mixed(tmp_path):
    voxels = HEAD.get_fdata().copy()
    voxels[ndimage.binary_dilation(voxels > 0, iterations=8) & (voxels == 0)] = 200
    whole = save(nib.Nifti1Image(voxels, HEAD.affine), tmp_path / "whole.nii")
    stripped = save(HEAD, tmp_path / "stripped.nii")
    assert not any(result.verdict.problem for result in sliced(whole, whole))
    for space in ("mni", "native"):  # a raw scan would lose its skull, and is refused before any worker starts
        volumes = [Volume("a", stripped, space), Volume("b", whole, "mni")]
        with pytest.raises(InputError, match=r"whole\.nii.*with their skull.*stripped\.nii.*alzray prepare"):
            slice_volumes(volumes, Slicing(), parallel_map=never, console=recording_console())


def test_the_second_call_reads_no_scan_and_writes_nothing(tmp_path, cache, monkeypatch):
    path, console = save(HEAD, tmp_path / "a.nii"), recording_console()
    (first,) = sliced(path, console=console)
    (page,) = cache.rglob("qc-*.html")
    assert str(page) in console.file.getvalue()
    before = snapshot(cache)
    monkeypatch.delattr(reading, "open_header")
    monkeypatch.delattr(entry, "streamed_digest")
    np.testing.assert_array_equal(sliced(path)[0].load(), first.load())
    assert snapshot(cache) == before


def test_a_changed_file_or_slicing_meets_no_stale_result(tmp_path):
    path = save(HEAD, tmp_path / "a.hdr")
    (first,) = sliced(path)
    assert len(sliced(path, slicing=Slicing(count=3))[0].load()) == 3
    mirrored = save(nib.Nifti1Image(np.asarray(HEAD.dataobj)[::-1], HEAD.affine), tmp_path / "b.img")
    mirrored.replace(tmp_path / "a.img")
    np.testing.assert_array_equal(sliced(path)[0].load()[..., :0:-1], first.load()[..., 1:])


def test_a_dry_run_slices_without_writing_and_refuses_raw_scans(tmp_path, cache):
    pytest.importorskip("SimpleITK")
    path = save(HEAD, tmp_path / "a.nii")
    assert sliced(path, write_cache=False)[0].load().any()
    with pytest.raises(InputError, match="alzray cohort PATH"):
        sliced(path, space="native", write_cache=False)
    assert not snapshot(cache)


@pytest.mark.usefixtures("without_extra")
def test_raw_scans_and_dicom_name_the_missing_extra(tmp_path):
    for path in (save(HEAD, tmp_path / "a.nii"), tmp_path):
        with pytest.raises(InputError, match=r'pip install "\.\[prepare\]"'):
            sliced(path, space="native")


def test_analyze_is_said_to_leave_left_and_right_open(tmp_path):
    console = recording_console()
    image = nib.AnalyzeImage(HEAD.get_fdata(), None)
    image.header.set_zooms((4, 4, 4))
    assert sliced(save(image, tmp_path / "a.img"), console=console)[0].load().any()
    assert "do not settle left and right" in console.file.getvalue()


def test_half_of_an_analyze_pair(tmp_path):
    for kept, lost in (("a.hdr", "a.img"), ("a.img", "a.hdr")):
        console = recording_console()
        save(HEAD, tmp_path / kept)
        (tmp_path / lost).unlink()
        assert sliced(tmp_path / kept, console=console)[0].verdict.problem == "half of an Analyze pair"
        assert lost in console.file.getvalue()

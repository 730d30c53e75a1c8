"""A cohort's volumes: aligned, in MNI space, and their slices."""

import nibabel as nib
import numpy as np
import pytest
from prepare.scan_files import MARK, phantom, recording_console, reoriented, snapshot
from scipy import ndimage
from volume_fixtures import noise_images, write_volumes

from alzray.cache import cache_entries
from alzray.cli.cache import prune_cache
from alzray.cohort.describe import describe
from alzray.cohort.images import reading
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.samples import ScanData
from alzray.inputs.slice import SliceInput
from alzray.inputs.volume import VolumeInput
from alzray.load import load_cohort


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALZRAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def read(folder, **options):
    return load_cohort(folder, recording_console(), **options)


def values(cohort, **image):
    array = cohort.volumes.array(cohort.volumes.layout(**image))
    return array / 255 if array.dtype == np.uint8 else array.astype(float)


def times(images, factors, convert=lambda voxels: voxels):
    pairs = zip(images, factors, strict=True)
    return [nib.Nifti1Image(convert(image.get_fdata() * factor), image.affine) for image, factor in pairs]


@pytest.mark.parametrize(
    ("factor", "convert", "settings", "unit"),
    [
        (1, np.float32, {}, 1),
        (3, lambda voxels: voxels - 1.5, {}, 1),
        (255, np.uint8, {}, 255),
        (1000, np.int16, {"brightness": 1000}, 1000),
    ],
    ids=["probabilities", "signed", "bytes", "thousandths"],
)
def test_maps_keep_their_values_and_their_slices_keep_the_differences(tmp_path, factor, convert, settings, unit):
    maps = times(noise_images(4), [factor, 0.8 * factor] * 2, convert)
    cohort = read(write_volumes(tmp_path / "c", maps, **settings))
    np.testing.assert_allclose(values(cohort), [one.get_fdata() / unit for one in maps], atol=1e-3)
    means = cohort.pixels.reshape(4, -1).mean(axis=1)
    assert means[::2].min() > 1.05 * means[1::2].max()


def test_one_hot_voxel_does_not_turn_maps_into_scans(tmp_path):
    maps = noise_images(3)
    maps[1].dataobj[4, 4, 4] = 90
    np.testing.assert_allclose(values(read(write_volumes(tmp_path / "c", maps)))[1], maps[1].get_fdata(), atol=1e-3)


def test_a_model_refuses_another_skull_plane_or_kind_of_volume(tmp_path):
    def data(name, image, **settings):
        settings = {"space": "mni", "slices": {"count": 1}} | settings
        return ScanData.of(read(write_volumes(tmp_path / name, [image], **settings)))

    brain = phantom(size=8)
    head = np.pad(brain.get_fdata()[1:-1, 1:-1].clip(200), [(1, 1), (1, 1), (0, 0)])
    stripped = data("stripped", brain)
    whole = data("whole", nib.Nifti1Image(head, brain.affine))
    for kind in (SliceInput, VolumeInput):
        kind(Recipe()).for_cohort(stripped).check_cohort(stripped)
        for trained, given in ((stripped, whole), (whole, stripped)):
            with pytest.raises(InputError, match="skull"):
                kind(Recipe()).for_cohort(trained).check_cohort(given)
    on_slices = SliceInput(Recipe()).for_cohort(stripped)
    with pytest.raises(InputError, match="plane: coronal"):
        on_slices.transform(data("axial", brain, slices={"plane": "axial", "count": 1}))
    with pytest.raises(InputError, match="trained on T1 scans"):
        on_slices.transform(data("aligned", brain, space="aligned"))


def test_t1_scans_of_any_scale_give_the_same_volumes_and_slices(tmp_path):
    images = noise_images(4)
    even = read(write_volumes(tmp_path / "even", times(images, [900] * 4)))
    uneven = read(write_volumes(tmp_path / "uneven", times(images, [0.001, 7, 1200, 3e6])))
    np.testing.assert_allclose(values(uneven), values(even), atol=1.1 / 255)
    np.testing.assert_allclose(uneven.pixels, even.pixels, atol=1)
    assert 0.85 < values(even).max() <= 1 and "each scaled by its own brightness" in describe(even)


def test_the_order_on_disk_a_fourth_axis_and_nan_change_nothing(tmp_path):
    images = noise_images(3)
    images[2].dataobj[0] = 0
    with_nan = np.where(images[2].get_fdata() == 0, np.nan, images[2].get_fdata())
    saved = [reoriented(images[0], "LAS"), reoriented(images[1], "PIL")]
    saved.append(nib.Nifti1Image(with_nan[..., None], images[2].affine))
    clean = read(write_volumes(tmp_path / "clean", images))
    cohort = read(write_volumes(tmp_path / "saved", saved))
    np.testing.assert_array_equal(values(cohort), values(clean))
    np.testing.assert_array_equal(cohort.pixels, clean.pixels)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (noise_images(1, shape=(10, 12, 9))[0], "has 10×12×9 voxels of 3 mm, and"),
        (noise_images(1, spacing=(3, 3, 2))[0], "has 10×12×8 voxels of 3×3×2 mm, and"),
        (nib.Nifti1Image(noise_images(1)[0].dataobj, nib.affines.from_matvec(3 * np.eye(3), [6, 0, 0])), "is shifted"),
    ],
)
def test_volumes_on_another_grid_are_refused_by_name(tmp_path, odd, message):
    with pytest.raises(InputError, match=f"cohort.yaml.*1 of 4 do not: .*S000.nii {message}"):
        read(write_volumes(tmp_path / "c", [odd, *noise_images(3, seed=1)]))


def test_a_damaged_volume_is_left_out_and_the_others_keep_their_rows(tmp_path):
    images = noise_images(4)
    folder = write_volumes(tmp_path / "c", images)
    damaged = folder / "volumes/S001.nii"
    damaged.write_bytes(damaged.read_bytes()[:900])
    header, *rows = (folder / "table.csv").read_text().splitlines()
    (folder / "table.csv").write_text("\n".join([header, *reversed(rows)]))
    cohort = read(folder)
    assert list(cohort.scans["scan"]) == ["S000", "S002", "S003"]
    np.testing.assert_allclose(values(cohort), [images[row].get_fdata() for row in (0, 2, 3)], atol=1e-3)


def test_a_scan_with_two_maps_needs_files_and_a_mask_is_passed_over(tmp_path):
    folder = write_volumes(tmp_path / "c", [])
    (folder / "table.csv").write_text("ID,Diagnosis\nA,NC\nB,AD\n")
    images = iter(noise_images(6))
    for kind in ("label-GM_probseg", "brainmask"):
        for subject in "AB":
            nib.save(next(images), folder / f"volumes/{subject}_{kind}.nii")
    np.testing.assert_allclose(values(read(folder))[0], noise_images(1)[0].get_fdata(), atol=1e-3)
    nib.save(next(images), folder / "volumes/A_label-CSF_probseg.nii")
    with pytest.raises(InputError, match="both images of the scan 'A'"):
        read(folder)


def test_a_slab_is_cut_in_its_own_plane_with_the_left_on_the_left(tmp_path):
    slabs = noise_images(2, shape=(30, 20, 6), spacing=(2, 3, 2))
    for slab in slabs:
        slab.dataobj[:5, -4:] = 5  # left and front
    cohort = read(write_volumes(tmp_path / "c", slabs))
    assert cohort.slice_planes == ("axial",) * 6 and cohort.pixels.shape == (12, 30, 30) and cohort.left_is_known
    assert ndimage.center_of_mass(cohort.pixels[0] > 190) == pytest.approx((2.5, 2), abs=1)


@pytest.mark.parametrize("space", ["mni", "aligned"])
def test_slices_in_all_planes_follow_one_another(tmp_path, space):
    images = [phantom(size=8), *times([phantom(size=8)], [2])]
    every = read(write_volumes(tmp_path / "all", images, space=space, slices={"plane": "all", "count": 2}))
    axial = read(write_volumes(tmp_path / "axial", images, space=space, slices={"plane": "axial", "count": 2}))
    assert every.slice_planes == ("coronal", "coronal", "axial", "axial", "sagittal", "sagittal")
    assert list(every.scans["slices"]) == [6, 6]
    assert np.corrcoef(every.pixels[2:4].ravel(), axial.pixels[:2].ravel())[0, 1] > 0.999


def test_scans_in_mni_space_meet_on_one_grid_whatever_their_own(tmp_path):
    plain = phantom()
    turn = nib.affines.from_matvec(nib.eulerangles.euler2mat(z=0.3))
    resampled = ndimage.affine_transform(plain.get_fdata(), np.linalg.inv(plain.affine) @ turn @ plain.affine, order=1)
    images = [plain, reoriented(phantom(size=3), "PIL"), nib.Nifti1Image(5 * resampled, turn @ plain.affine)]
    cohort = read(write_volumes(tmp_path / "c", images, space="mni"))
    grid = cohort.volumes.layout(crop="hippocampi").grid
    assert grid.spacing == pytest.approx((4, 4, 4)) and grid.in_mni  # the coarsest scan's
    for volume in values(cohort, crop="hippocampi"):
        ball = ndimage.center_of_mass((0.8 - volume).clip(0) * (np.abs(grid.centres(0) - MARK[0]) < 12)[:, None, None])
        assert nib.affines.apply_affine(grid.affine, ball) == pytest.approx(MARK, abs=2)
        assert np.median(volume) == pytest.approx(0.9, abs=0.02)


def test_without_a_resolution_only_large_volumes_are_resampled_and_none_is_upsampled(tmp_path):
    volumes = read(write_volumes(tmp_path / "c", noise_images(2, shape=(160, 160, 40), spacing=(1, 1, 3)))).volumes
    assert str(volumes.layout().grid) == "80×80×40 voxels of 2×2×3 mm"
    assert str(volumes.layout(crop=(0, 0, 0, 49, 49, 27)).grid) == "50×50×10 voxels of 1×1×3 mm"
    assert str(volumes.layout(resolution=4).grid) == "40×40×30 voxels of 4 mm"
    with pytest.raises(InputError, match="needs MNI space"):
        volumes.layout(crop="hippocampi")
    with pytest.raises(InputError, match="holds nothing of the volumes"):
        volumes.layout(crop=(-90, 0, 0, -50, 9, 9))


def test_volumes_are_decoded_once_and_only_when_asked_for_and_the_cache_prunes_them(tmp_path, monkeypatch):
    folder = write_volumes(tmp_path / "c", noise_images(3))
    cohort = read(folder)
    assert "volumes" not in {entry.kind for entry in cache_entries()}
    first = values(cohort)
    with monkeypatch.context() as patch:
        patch.setattr(reading, "_read_file", None)
        volumes = read(folder).volumes
        again = volumes.array(volumes.layout())
    assert type(again) is np.ndarray and isinstance(again.base, np.memmap)
    np.testing.assert_array_equal(again, first)

    assert {entry.kind for entry in cache_entries()} == {"cohorts", "prepared", "volumes"}
    prune_cache(0, ["volumes", "prepared"], recording_console())
    assert {entry.kind for entry in cache_entries()} == {"cohorts"}
    np.testing.assert_array_equal(values(read(folder)), first)


def test_a_dry_reading_gives_the_same_and_writes_nothing(tmp_path):
    folder = write_volumes(tmp_path / "c", noise_images(3))
    before = snapshot(tmp_path)
    dry = read(folder, write_cache=False)
    dry_values = values(dry)
    assert snapshot(tmp_path) == before
    assert dry.fingerprint == read(folder).fingerprint
    np.testing.assert_array_equal(dry_values, values(read(folder)))


def test_a_rescan_under_another_name_is_one_subject(tmp_path):
    images = noise_images(12, shape=(24, 24, 12))
    noise = np.random.default_rng(1).normal(0, 0.03, images[0].shape)
    images[7] = nib.Nifti1Image(0.9 * images[3].get_fdata() + noise, images[3].affine)
    assert read(write_volumes(tmp_path / "c", images)).same_brain == (("S003", "S007"),)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"brightness": 0}, "no way to scale"), ({"brightness": 9, "space": "mni"}, "only aligned")],
)
def test_a_wrong_brightness_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(write_volumes(tmp_path / "c", noise_images(2), **settings))


@pytest.mark.slow
def test_real_volumes_show_one_brain_under_two_names_and_merge_no_strangers(tmp_path, real_data):
    if not (real_data / "ages").exists():
        pytest.skip("ALZRAY_TEST_DATA has no `ages`")
    table = f"table: {real_data}/ages/participants.csv\nimages: {real_data}/ages/volumes\nsubject: participant_id\n"
    (tmp_path / "ages.yaml").write_text(table + "label: Child_Adult\nspace: aligned\n")
    assert read(tmp_path / "ages.yaml").same_brain == (("sub-pixar134", "sub-pixar155"),)
    table = f"table: {real_data}/oasis1/oasis_cross-sectional.csv\nimages: {real_data}/oasis1/slabs\n"
    (tmp_path / "slabs.yaml").write_text(table + "dataset: oasis1\nspace: aligned\nmin_age: 60\n")
    assert read(tmp_path / "slabs.yaml").first_scans["diagnosis"].value_counts().tolist() == [72, 70, 30]

"""The whole method on real heads: a young one, against FreeSurfer's brain and labels, and three old ones."""

import nibabel as nib
import numpy as np
import pytest
from in_process import without_ray
from PIL import Image
from prepare.scan_files import outcome_in, recording_console, reoriented, save, save_dicom, serial
from scipy import ndimage
from sweep_fixtures import write_sweep

import alzray
from alzray.cohort.images.reading import read_scan
from alzray.cohort.images.scan import make_upright
from alzray.cohort.images.volumes import GOOD_SCORE, Slicing
from alzray.inference.predict import SeedModels
from alzray.prepare.batch import prepare_scans
from alzray.prepare.mni import positions

pytest.importorskip("SimpleITK")
pytestmark = pytest.mark.slow


def prepare(path, out):
    return outcome_in(out, prepare_scans([path], out, Slicing(), serial, recording_console()))


def pictures(folder):
    return np.stack([np.asarray(Image.open(file)) for file in sorted(folder.glob("slices/*.png"))])


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.fixture(scope="module")
def raw(real_data):
    return real_data / "raw-t1"


@pytest.fixture(scope="module")
def prepared(raw, tmp_path_factory):
    out = tmp_path_factory.mktemp("prepared")
    assert prepare(raw / "orig.mgz", out).exit_status == 0
    return out / "orig"


def test_the_mask_agrees_with_freesurfer(raw, prepared):
    ours, theirs = read_scan(prepared / "mask.nii.gz"), read_scan(raw / "brainmask.mgz")
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    ours, theirs = ours.voxels > 0, theirs.voxels > 0
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) >= 0.95


def test_the_result_correlates_with_the_template(prepared):
    from nilearn.datasets import load_mni152_template

    ours, template = read_scan(prepared / "mni.nii.gz"), load_mni152_template(resolution=1)
    np.testing.assert_array_equal(ours.affine, template.affine)
    assert correlation(ours.voxels, template.get_fdata()) >= 0.90


def test_every_default_slice_crosses_both_hippocampi_each_on_its_own_side(raw, prepared):
    labels, head, mni = (
        read_scan(file) for file in (raw / "aparc+aseg.mgz", raw / "orig.mgz", prepared / "mni.nii.gz")
    )
    to_mni = np.loadtxt(prepared / "to_mni.txt") @ labels.affine
    for label, side in ((17, -1), (53, 1)):
        indices = np.argwhere(labels.voxels == label)
        points = nib.affines.apply_affine(to_mni, indices)
        assert (side * points[:, 0] > 0).all()
        assert all((abs(points[:, 1] - y) < 0.5).sum() > 20 for y in positions("coronal", 10))
        # The matrix is the one that made the image: it carries each voxel to its own brightness.
        moved = ndimage.map_coordinates(mni.voxels, nib.affines.apply_affine(np.linalg.inv(mni.affine), points).T)
        assert correlation(moved, head.voxels[tuple(indices.T)]) > 0.85


def test_a_3d_model_scores_the_raw_head_and_its_prepared_folder_alike(raw, prepared, tmp_path):
    model = {"backbone": "cnn3d", "fusion": "none"}
    with without_ray():  # on the synthetic cohort, which is in MNI space
        sweep = write_sweep(tmp_path, model=model, synthetic={"subjects": 70}, evaluation={"folds": 1})
        alzray.run_sweep(sweep, out=tmp_path / "run", quiet=True)
    models = SeedModels.at(str(tmp_path / "run"), "model")
    (tmp_path / "table.csv").write_text("ID\norig\n")
    cohorts = []
    for images in (f"images: {raw}\nfiles: orig.mgz", f"images: {prepared.parent}"):
        (tmp_path / "cohort.yaml").write_text(f"table: table.csv\nsubject: ID\n{images}\n")
        cohorts.append(alzray.read_cohort(tmp_path, labelled=False))
    from_raw, from_folder = (models.predict(cohort).filter(regex="^p_") for cohort in cohorts)
    assert from_raw.equals(from_folder) and from_raw.sum(axis=1).tolist() == pytest.approx([1])
    assert all(cohort.left_is_known and cohort.slice_planes == ("coronal",) * 10 for cohort in cohorts)

    labels = read_scan(raw / "aparc+aseg.mgz")
    to_mni = np.loadtxt(prepared / "to_mni.txt") @ labels.affine
    points = nib.affines.apply_affine(to_mni, np.argwhere(np.isin(labels.voxels, (17, 53))))
    crop = cohorts[0].volumes.layout(crop="hippocampi").grid
    assert (points > crop.low + 5).all() and (points < crop.high - 5).all()


def test_dicom_in_another_orientation_gives_the_same_slices_and_mask(raw, prepared, tmp_path):
    series = save_dicom(reoriented(nib.load(raw / "orig.mgz"), "PIR"), tmp_path / "series")
    assert prepare(series, tmp_path / "out").exit_status == 0
    np.testing.assert_array_equal(pictures(tmp_path / "out" / "series"), pictures(prepared))
    ours, first = (
        make_upright(read_scan(folder / "mask.nii.gz")) for folder in (tmp_path / "out" / "series", prepared)
    )
    np.testing.assert_array_equal(ours.voxels, first.voxels)


def test_a_sagittal_analyze_file_of_thick_slices_is_stood_upright(raw, prepared, tmp_path):
    image = nib.AnalyzeImage(np.asarray(reoriented(nib.load(raw / "orig.mgz"), "ASL").dataobj)[..., ::2], None)
    image.header.set_zooms((1, 1, 2))
    assert prepare(save(image, tmp_path / "a.img"), tmp_path / "out").exit_status == 0
    assert correlation(pictures(tmp_path / "out" / "a"), pictures(prepared)) > 0.98
    brain = read_scan(tmp_path / "out" / "a" / "mask.nii.gz").voxels > 0
    expected = np.asarray(reoriented(nib.load(prepared / "mask.nii.gz"), "ASL").dataobj)[..., ::2] > 0
    assert (brain & expected).sum() / (brain | expected).sum() > 0.95


def test_an_upside_down_head_fails(raw, tmp_path):
    head = make_upright(read_scan(raw / "orig.mgz"))
    outcome = prepare(
        save(nib.Nifti1Image(head.voxels[::-1, :, ::-1], head.affine), tmp_path / "a.nii"), tmp_path / "out"
    )
    assert outcome.exit_status == 1
    assert not list(tmp_path.rglob("*.png"))


def test_old_heads_with_small_brains_or_wide_ventricles_are_good(real_data, tmp_path):
    outcome = prepare(real_data / "old-heads", tmp_path)
    assert list(outcome.prepared) == ["IXI175", "IXI252", "IXI384"]
    for name, verdict in outcome.prepared.items():
        assert verdict.score >= GOOD_SCORE
        scales = np.linalg.svd(np.loadtxt(tmp_path / name / "to_mni.txt")[:3, :3])[1]
        assert scales.min() > 1 and scales.max() < 1.3  # the template is larger than most brains


def test_an_old_head_without_its_lower_half_fails(real_data, tmp_path):
    head = make_upright(read_scan(real_data / "old-heads" / "IXI175.nii.gz"))
    head.voxels[..., :70] = 0
    outcome = prepare(save(nib.Nifti1Image(head.voxels, head.affine), tmp_path / "a.nii"), tmp_path / "out")
    assert outcome.failed["a"].problem == "registration failed"

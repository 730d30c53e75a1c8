"""Whole sweeps on volumes, and their models on other cohorts."""

import os

import nibabel as nib
import nibabel.processing
import pandas as pd
import pytest
from in_process import without_ray
from prepare.scan_files import reoriented
from sweep_fixtures import alzray as command
from sweep_fixtures import snapshot, write_sweep
from volume_fixtures import noise_images, synthetic_images, write_volumes

import alzray
from alzray.errors import InputError
from alzray.inference.export import export
from alzray.inference.predict import SeedModels
from alzray.runs.folder import RunFolder

SETTINGS = {
    "task": "nc_vs_ad",
    "image": {"input": "volume", "resolution": 12},
    "model": {"backbone": "cnn3d", "fusion": "none"},
    "evaluation": {"folds": 1},
}
VARIANTS = {"cnn": {}, "ridge": {"model": {"backbone": "voxels", "estimator": "ridge"}}}
IMAGES, LABELS = synthetic_images(56)


def sweep(path, cohort, out, **options):
    with without_ray():
        return alzray.run_sweep(path, cohort, out=out, quiet=True, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a cohort in MNI space, a sweep and its run."""
    folder = tmp_path_factory.mktemp("volumes")
    write_volumes(folder / "cohort", IMAGES, LABELS, space="mni", slices={"count": 1})
    sweep(write_sweep(folder, variants=VARIANTS, **SETTINGS), folder / "cohort", folder / "run")
    return folder


def scores(models, folder, images, **settings):
    return models.predict(alzray.read_cohort(write_volumes(folder, images, **settings))).set_index("scan")["p_AD"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_exported_model_repeats_its_test_scores_however_the_scans_are_stored(folder, tmp_path, variant):
    run = RunFolder.at(folder / "run")
    export(run, variant, tmp_path / "model")
    tested = pd.read_parquet(folder / "run/predictions.parquet").query("variant == @variant").set_index("scan")["p_AD"]
    chosen = [reoriented(IMAGES[int(scan[1:])], "PIL") for scan in tested.index[:3]]
    models = SeedModels.at(str(tmp_path / "model"), None)
    scaled = [nib.Nifti1Image(3 * one.get_fdata(), one.affine) for one in chosen]
    assert list(scores(models, tmp_path / "scaled", scaled, space="mni")) == pytest.approx(list(tested[:3]), abs=0.001)
    # These heads end within a coarse voxel of their grid's edge, so a margin is averaged into the outermost ones.
    wider = [nib.processing.resample_from_to(one, ([side + 2 for side in one.shape], one.affine), 0) for one in scaled]
    assert list(scores(models, tmp_path / "wider", wider, space="mni")) == pytest.approx(list(tested[:3]), abs=0.05)


def test_the_linear_model_finds_the_planted_region_and_a_second_sweep_trains_nothing(folder):
    before = snapshot(folder / "run/fits")
    run = sweep(folder / "tiny.yaml", folder / "cohort", folder / "run")
    assert snapshot(folder / "run/fits") == before
    assert run.summary().set_index("variant").loc["ridge", "auc"] > 0.8


def test_an_external_cohort_on_a_finer_grid_is_scored_without_the_brain_that_both_have(folder, tmp_path):
    images, labels = synthetic_images(14, seed=1, side=24)
    images[0] = IMAGES[7]
    # Its slices lie in another plane, so only the volumes can show the brain to be the same.
    other = write_volumes(tmp_path, images, labels, "E", space="mni", slices={"plane": "axial", "count": 1})
    arguments = (folder / "tiny.yaml", folder / "cohort", folder / "external")
    with pytest.raises(InputError, match=r"1 by their brain\), such as E000"):
        sweep(*arguments, external=other)
    run = sweep(*arguments, external=other, settings={"external.shared": "leave_out"})
    scored = run.predictions().query("split == 'external' and variant == 'ridge'")
    assert len(scored) == 9
    assert scored.query("label == 'AD'")["p_AD"].mean() > scored.query("label == 'NC'")["p_AD"].mean()


def test_volumes_that_cannot_be_made_like_the_models_are_refused(folder, tmp_path):
    models = SeedModels.at(str(folder / "run"), "cnn")
    with pytest.raises(InputError, match="these volumes are `space: aligned`"):
        scores(models, tmp_path / "aligned", IMAGES[:2])
    with pytest.raises(InputError, match="These volumes are cropped"):
        scores(models, tmp_path / "cropped", [image.slicer[:, :, :12] for image in IMAGES[:2]], space="mni")
    with pytest.raises(InputError, match=r"--external aligned: .*`space: aligned`"):
        sweep(folder / "tiny.yaml", folder / "cohort", tmp_path / "run", external=tmp_path / "aligned")
    assert not (tmp_path / "run").exists()


def test_a_search_over_the_resolution_of_aligned_maps_gives_a_model_for_that_grid_and_unit(tmp_path):
    images = noise_images(40)
    search = {"variant": "model", "method": "grid", "space": {"image.resolution": [3, 6]}}
    settings = SETTINGS | {"evaluation": {"folds": 2}, "training": {"epochs": 1}}
    slices = {"image.input": "slice", "model": {"backbone": "voxels", "estimator": "ridge"}}
    path = write_sweep(tmp_path, search=search, variants={"model": {}, "slices": slices}, **settings)
    run = sweep(path, write_volumes(tmp_path / "cohort", images), tmp_path / "run")
    assert len(run.manifest.search.candidates) == 2
    models = SeedModels.at(str(tmp_path / "run"), "model")
    tested = run.predictions().query("variant == 'model' and split == 'test'").iloc[0]
    alone = scores(models, tmp_path / "alone", [images[int(tested.scan[1:])]])
    assert list(alone) == pytest.approx([tested.p_AD], abs=1e-5)

    with pytest.raises(InputError, match="nothing relates the two"):
        scores(models, tmp_path / "finer", noise_images(1, shape=(15, 18, 12), spacing=(2, 2, 2)))
    with pytest.raises(InputError, match="set `brightness: 1`"):
        scores(models, tmp_path / "brighter", [nib.Nifti1Image(1000 * images[0].get_fdata(), images[0].affine)])
    with pytest.raises(InputError, match="trained on aligned volumes"):
        scores(models, tmp_path / "t1", IMAGES[:1], space="mni")

    on_slices = SeedModels.at(str(tmp_path / "run"), "slices")
    assert len(on_slices.predict(alzray.read_cohort(tmp_path / "alone"))) == 1
    for name, message in {"finer": "volumes on that grid", "brighter": "set `brightness: 1`"}.items():
        with pytest.raises(InputError, match=message):
            on_slices.predict(alzray.read_cohort(tmp_path / name))


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_volumes_train_with_ray_train(folder, tmp_path):
    path = write_sweep(tmp_path, training={"workers": 2}, **SETTINGS)
    command("sweep", path, "--cohort", folder / "cohort", "--out", tmp_path / "run")
    two = pd.read_parquet(tmp_path / "run/predictions.parquet").query("variant == 'model'").set_index("scan")["p_AD"]
    again = SeedModels.at(str(tmp_path / "run"), "model").predict(alzray.read_cohort(folder / "cohort"))
    assert list(again.set_index("scan")["p_AD"][two.index]) == pytest.approx(list(two), abs=1e-4)

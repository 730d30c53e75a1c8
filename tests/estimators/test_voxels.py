"""`model.backbone: voxels`: an estimator on the image itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from plans import COHORT, fit_inputs, plan_of
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVR, LinearSVC

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inference.loading import load_model
from alzray.inputs.samples import ScanData
from alzray.models import voxel_model
from alzray.models.estimator import TrainingRows
from alzray.models.voxel_model import fit_on_voxels
from alzray.runs.folder import RunFolder
from alzray.tasks.classification import Classification
from alzray.tasks.regression import Regression
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits
from alzray.training.volume_memory import refuse_too_large

VOXELS = {"backbone": "voxels", "fusion": "none"}


def wide_rows(classes, noise=0.3):
    """40 rows of 300 columns. Without classes, the targets are numbers."""
    rng = np.random.default_rng(0)
    hidden = np.linspace(-1, 1, 40)
    values = ((hidden[:, None] * rng.normal(size=300) + rng.normal(size=(40, 300))) / 20).astype(np.float32)
    targets = hidden + rng.normal(0, noise, 40)
    if classes:
        targets = targets.argsort().argsort() * classes // 40
    return TrainingRows(values - values.mean(0), targets, np.arange(40))


def task_of(rows):
    if rows.targets.dtype == float:
        return Regression("a number")
    return Classification.of_classes(map(str, np.unique(rows.targets)))


def fitted(name, rows, **options):
    return fit_on_voxels(Recipe(model=VOXELS | {"estimator": name, "options": options}), task_of(rows), rows)


@pytest.mark.parametrize(
    ("name", "classes", "whole"),
    [
        ("ridge", 0, Ridge(alpha=2)),
        ("svm", 0, SVR(kernel="linear", C=2)),
        ("logistic", 2, LogisticRegression(C=2)),
        ("logistic", 3, LogisticRegression(C=2)),
        ("ridge", 3, RidgeClassifier(alpha=2)),
        ("svm", 2, LinearSVC(C=2)),
    ],
)
def test_the_weights_are_those_of_a_fit_on_all_voxels(name, classes, whole):
    rows = wide_rows(classes)
    found = fitted(name, rows, **{"alpha" if name == "ridge" else "C": 2}).estimator.coef_
    expected = np.atleast_2d(whole.fit(rows.values.astype(float), rows.targets).coef_)
    if classes and name != "logistic":  # calibrated, by a positive factor
        expected = expected * np.linalg.norm(found) / np.linalg.norm(expected)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("classes", [0, 2])
def test_the_penalty_is_tuned_on_folds_of_subjects(classes, monkeypatch):
    """Each subject has the same scan twice, so folds of scans would reward learning noise by heart."""
    monkeypatch.setattr(voxel_model, "PENALTIES", [1e3, 1e-2])

    def spread(noise):
        rows = wide_rows(classes, noise)
        twice = TrainingRows(*(np.repeat(part, 2, axis=0) for part in (rows.values, rows.targets, rows.subjects)))
        return fitted("logistic", twice).predictions(rows.values, task_of(rows))[:, 0].std() / rows.targets.std()

    assert spread(noise=1000) < 0.1 < 0.7 < spread(noise=0.1)


@pytest.mark.parametrize(
    ("image", "estimator"),
    [("slice", "ridge"), ("bag", "logistic"), ("volume", "svm"), ("volume", "sklearn.svm:LinearSVC")],
)
def test_any_input_carries_the_signal_and_a_saved_model_repeats_its_scores(tmp_path, monkeypatch, image, estimator):
    monkeypatch.setattr(voxel_model, "PENALTIES", [1, 0.1])
    cohort = replace(COHORT, scans=COHORT.scans.assign(slices=np.arange(70) % 2 + 1), fingerprint="uneven")
    sections = {
        "image": {"input": image, "resolution": 12},
        "model": VOXELS | {"estimator": estimator},
        "evaluation": {"folds": 1, "test_fraction": 0.4},
    }
    fit = fit_inputs(tmp_path, cohort, **sections)
    train_fits([fit], lambda event: None)
    stored = fit.folder.slice_predictions()
    assert roc_auc_score(stored.label == "NC", stored.p_NC) > 0.7
    assert not fit.folder.done().keeps_subjects
    scans = plan_of(cohort).scans
    for some in (
        scans[scans.subject.isin(stored.subject)],
        scans[scans.subject.isin(stored.subject)].query("slices < 2"),
    ):
        again = load_model(fit.folder.model()).predict(ScanData.of(cohort, some))
        pd.testing.assert_frame_equal(again, stored[stored.scan.isin(some.scan)].reset_index(drop=True), atol=1e-5)


def test_what_few_subjects_have_in_their_images_is_not_in_a_saved_model(tmp_path):
    sections = {"model": VOXELS | {"estimator": "ridge", "options": {"alpha": 1}}, "evaluation": {"folds": 1}}
    plan = plan_of(**sections)
    pixels = COHORT.pixels.copy()
    for row in plan.scans.first_slice[plan.scans.subject.isin(plan.splits[0].train[:4])]:
        pixels[row, :2, :2] = 200  # in the background
    saved = []
    for name, cohort in {"plain": COHORT, "marked": replace(COHORT, pixels=pixels, fingerprint="marked")}.items():
        fit = fit_inputs(tmp_path / name, cohort, **sections)
        train_fits([fit], lambda event: None)
        model = fit.folder.model()
        saved.append([*safetensors.numpy.load(model.weights).items(), load_model(model).fitted.estimator.coef_])
    np.testing.assert_equal(*([dict(one[:-1]), one[-1]] for one in saved))


@pytest.mark.parametrize(
    ("options", "memory", "message"),
    [
        ({"l1_ratio": 1}, 2**40, "l1_ratio.* takes only 'C'"),
        ({"C": 0}, 2**40, "Give a number above 0"),
        ({}, 10**6, "fitting the estimator on 70 scans would take"),
    ],
)
def test_what_cannot_be_fitted_is_refused_before_training(tmp_path, monkeypatch, options, memory, message):
    monkeypatch.setattr("alzray.training.volume_memory.usable_memory", lambda: memory)
    plan = plan_of(model=VOXELS | {"estimator": "logistic", "options": options})
    with pytest.raises(InputError, match=message):
        trial = InputBuilder(plan, RunFolder.at(tmp_path)).trial(plan.sweep.base)
        refuse_too_large(trial, trains_here=True)
        assert trial.behaviour


def test_a_class_that_is_fitted_for_its_key_is_first_checked_for_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("alzray.training.volume_memory.usable_memory", lambda: 10**6)
    plan = plan_of(model=VOXELS | {"estimator": "lightgbm:LGBMClassifier"})
    with pytest.raises(InputError, match="70 scans would take"):
        InputBuilder(plan, RunFolder.at(tmp_path)).fingerprints(plan.sweep.base)


def test_voxels_without_an_estimator_are_refused(tmp_path):
    plan = plan_of(model=VOXELS)
    with pytest.raises(InputError, match=r"Set model\.estimator: ridge"):
        InputBuilder(plan, RunFolder.at(tmp_path)).try_out(plan.sweep.base)


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (VOXELS | {"estimator": "ridge"}, {"slice_planes": ("coronal", "axial")}, "Set image.input to bag or volume"),
        ({"backbone": "grey_matter"}, {"slice_planes": ("coronal", "axial")}, "Name one plane"),
        ({"backbone": "grey_matter"}, {"volumes": replace(COHORT.volumes, scale=1.0)}, "keep their own"),
    ],
)
def test_a_weight_for_each_place_needs_slices_that_are_alike(tmp_path, model, changes, message):
    plan = plan_of(replace(COHORT, **changes), model=model)
    with pytest.raises(InputError, match=message):
        InputBuilder(plan, RunFolder.at(tmp_path)).try_out(plan.sweep.base)

"""Estimators as rows of a sweep."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from plans import COHORT, fit_inputs, fits_of, plan_of
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sweep_fixtures import SWEEPS, write_sweep
from sweep_fixtures import alzray as in_a_new_process
from xgboost import XGBClassifier

import alzray
from alzray.config.recipe import Recipe
from alzray.config.sweep_file import read_sweep
from alzray.errors import InputError
from alzray.explain.shapley import Shapley
from alzray.explain.subjects import RefitSubjects
from alzray.inference.predict import SeedModels, refits, refitted
from alzray.models.estimator import Classifier, TrainingRows
from alzray.models.estimator_file import dump_estimator, load_estimator
from alzray.models.inner_folds import folds_by_subject
from alzray.models.own import NO_CODE
from alzray.plan import code
from alzray.plan.code import code_digest, modules_of
from alzray.runs.folder import RunFolder
from alzray.tasks.classification import Classification
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits

REFERENCES = {
    "logistic": LogisticRegression(max_iter=1000),
    "balanced": LogisticRegression(max_iter=1000, class_weight="balanced"),
    "ridge": CalibratedClassifierCV(RidgeClassifier(), ensemble=False),
    "svm": CalibratedClassifierCV(SVC(), ensemble=False),
    "random_forest": RandomForestClassifier(5, min_samples_leaf=5, random_state=0),
    "xgboost": XGBClassifier(n_estimators=5, random_state=0, n_jobs=1),
    "lightgbm": LGBMClassifier(n_estimators=5, min_child_samples=5, random_state=0, n_jobs=1, verbose=-1),
    "neighbours": KNeighborsClassifier(),
    "own": LogisticRegression(C=0.05),
}
UNSAVEABLE = """
import random
from sklearn.linear_model import LogisticRegression

class Keeper(LogisticRegression):
    def fit(self, X, y):
        self.generator_ = random.Random(0)
        return super().fit(X, y)
"""


@pytest.fixture(scope="module")
def read(cohort):
    return alzray.read_cohort(cohort)


@pytest.fixture(scope="module")
def folds(run, read):
    """Each split's training and held-out rows, as scikit-learn's own transformers prepare them."""
    names = run.manifest().variants["logistic"].features
    table = read.values[list(names)].set_axis(read.scans.subject)
    labels = read.scans.set_index("subject").diagnosis.map({"NC": 0, "MCI": 1, "AD": 2})
    prepared = {}
    for place, roles in run.splits().groupby(["split", "fold"]):
        train, held_out = (roles.subject[(roles.role == "score") == scored].tolist() for scored in (False, True))
        train.sort()
        steps = [
            (SimpleImputer(strategy="median"), [name])
            if pd.api.types.is_numeric_dtype(table[name])
            else (OneHotEncoder(drop="if_binary", sparse_output=False), [name])
            for name in names
        ]
        # A category that only a held-out subject has is coded in another way, which the clinical tests cover.
        held_out = [name for name in held_out if table.Scanner[name] != "Rarity"]
        columns = make_pipeline(make_column_transformer(*steps), StandardScaler()).fit(table.loc[train])
        values = [columns.transform(table.loc[part]).astype("float32").astype(float) for part in (train, held_out)]
        prepared[place] = values[0], labels[train].to_numpy(), values[1], held_out
    return prepared


@pytest.mark.parametrize("variant", REFERENCES)
def test_it_gives_scikit_learns_own_result_on_the_same_folds(run, folds, variant):
    stored = run.predictions().query("variant == @variant").set_index(["split", "fold", "subject"]).sort_index()
    assert len(folds) == 3
    for place, (train, labels, held_out, subjects) in folds.items():
        found = stored.loc[place].loc[subjects].filter(regex="^p_").to_numpy()
        assert found == pytest.approx(REFERENCES[variant].fit(train, labels).predict_proba(held_out), abs=1e-5)


def test_logistic_on_every_feature_is_the_automatic_baseline(run):
    by_variant = run.predictions().set_index("variant").filter(regex="^p_")
    assert by_variant.loc["logistic"].to_numpy() == pytest.approx(
        by_variant.loc["clinical_volumes"].to_numpy(), abs=1e-5
    )


@pytest.mark.parametrize("variant", ["svm", "xgboost", "lightgbm", "neighbours", "frozen"])
def test_the_saved_model_gives_the_test_predictions_again(run, read, variant):
    tested = run.predictions().query("variant == @variant and split == 'test'")
    again = SeedModels.at(str(run), variant).predict(read).set_index("scan").loc[tested.scan]
    assert again.filter(regex="^p_").to_numpy() == pytest.approx(tested.filter(regex="^p_").to_numpy(), abs=1e-5)


def test_frozen_features_carry_the_images_signal(run):
    """Its only clinical value is noise."""
    assert alzray.compare(run.predictions(), "frozen", "majority").difference > 0.1


@pytest.mark.parametrize("variant", ["random_forest", "frozen"])
def test_shap_values_add_up_to_the_prediction(run, read, variant):
    subjects = RefitSubjects(run, read, 0)
    subject = subjects.test[-1]
    found = Shapley(refitted(run, variant)[0], subjects).explain(subject)
    stored = refits(run, variant)[0].predictions().set_index("subject").filter(regex="^p_").loc[subject.name]
    assert found.base + found.values.sum().to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-5)
    assert found.values.abs().sum(axis=1).idxmax() == ("Memory" if variant == "random_forest" else "Mood")


def test_a_truncated_estimator_counts_as_damage(run, tmp_path):
    key = next(fit.key for fit in run.manifest().variants["svm"].fits if fit.split == "test")
    file = shutil.copytree(run.fit(key).store.root, tmp_path / "fits" / key) / "estimator.skops"
    assert not RunFolder.at(tmp_path).damaged_fits({key})
    file.write_bytes(file.read_bytes()[:-40])
    assert "estimator.skops is damaged" in RunFolder.at(tmp_path).damaged_fits({key})[key]


def test_a_search_runs_without_ray_and_resumes(cohort, tmp_path):
    search = {"variant": "model", "method": "grid", "space": {"model.options.C": [1e-4, 1]}, "asha": {"grace": 1}}
    model = {"backbone": "none", "estimator": "logistic"}
    sweep = write_sweep(tmp_path, model=model, search=search, evaluation={"metric": "accuracy"})
    with (
        patch("alzray.engine.run.train_on_ray", side_effect=AssertionError("Ray was started")),
        patch("alzray.pipeline.write_report"),
        patch("alzray.pipeline.show_tables"),
    ):
        run = alzray.run_sweep(sweep, cohort, out=tmp_path / "run", quiet=True)
        with patch(
            "alzray.training.estimator_model.EstimatorModel.fit", side_effect=AssertionError("it was fitted again")
        ):
            assert alzray.run_sweep(sweep, cohort, out=tmp_path / "run", quiet=True).manifest.search.winner == "model#2"
    assert run.folder.configurations_tested() == 1
    assert "LogisticRegression; C = 1," in run.methods() and "adam" not in run.methods()


def keys(**sections):
    model = {"backbone": "none", "estimator": "logistic"} | sections.pop("model", {})
    return [fit.key for fit in fits_of(plan_of(model=model, **sections))]


def test_only_settings_that_can_change_it_are_in_its_key():
    plain = keys()
    network = {"training": {"lr": 0.5, "workers": 2}, "augmentation": {"zoom": 0.3}, "clinical": {"encoder": "text"}}
    assert keys(model={"fusion": "mgca", "cbam": True}, image={"size": 64}, **network) == plain
    assert keys(clinical={"use": ["*"]}) == plain
    assert keys(model={"options": {"C": 2}}) != plain
    assert keys(training={"class_weights": "balanced"}) != plain
    assert keys(clinical={"use": ["Age"]}) != plain
    assert keys(training={"fraction": 0.5}) != plain


def test_editing_an_estimator_retrains_no_network(monkeypatch):
    recipes = [Recipe.model_validate({"model": {"backbone": "none", "estimator": name}}) for name in (None, "svm")]
    before = [code_digest(modules_of(recipe)) for recipe in recipes]
    for module in ("alzray.models.estimators.svm", "alzray.models.inner_folds", "alzray.training.estimator_model"):
        with monkeypatch.context() as edit:
            edit.setitem(code._sources_at_first_use(), module, "edited = True")
            network, estimator = (code_digest(modules_of(recipe)) for recipe in recipes)
        assert network == before[0] and estimator != before[1]


@pytest.mark.parametrize(
    ("clinical", "names"),
    [
        ({"use": ["memory", "Age"]}, {"Memory", "Age"}),
        ({"use": "volumes"}, {"HeadVolume"}),
        ({"use": ["M*", "Sex"], "cognitive": False, "drop": "Sex"}, {"Mood"}),
    ],
)
def test_clinical_use_names_the_only_features(clinical, names):
    assert {feature.name for feature in fits_of(plan_of(clinical=clinical))[0].features} == names


@pytest.mark.parametrize(
    ("model", "others", "message"),
    [
        ({"estimator": "logistik"}, {}, "Did you mean 'logistic'"),
        ({"estimator": "xgboost", "options": {"max_dept": 2}}, {}, "Did you mean 'max_depth'"),
        ({"estimator": "xgboost", "options": {"etta": 0.1, "verbosity": 0}}, {}, "Did you mean 'eta'"),
        ({"estimator": "lightgbm", "options": {"max_binn": 9}}, {}, "Did you mean 'max_bin'"),
        ({"estimator": "lightgbm", "options": {"eta": 0.2, "learning_rate": 0.3}}, {}, "names for one option"),
        ({"options": {"C": -1}}, {}, "'C' parameter"),
        ({"estimator": "sklearn.svm:SVX"}, {}, "cannot be imported"),
        ({"estimator": "sklearn.svm:SVR"}, {}, "not a scikit-learn classifier"),
        ({"estimator": "keeper:Keeper"}, {}, "cannot be (saved|loaded safely)"),
        ({"backbone": "plain_cnn"}, {}, "`freeze: all`"),
        (
            {"estimator": "sklearn.neighbors:KNeighborsClassifier"},
            {"training": {"class_weights": "balanced"}},
            "weights",
        ),
        ({}, {"clinical": {"use": "Memoryy"}}, "Did you mean 'Memory'"),
        ({}, {"clinical": {"use": "CDR"}}, "defines the label"),
    ],
)
def test_a_mistake_is_refused_before_any_training(model, others, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keeper.py").write_text(UNSAVEABLE)
    with pytest.raises(InputError, match=message):
        plan = plan_of(model={"backbone": "none", "estimator": "logistic"} | model, **others)
        InputBuilder(plan, RunFolder.at(tmp_path)).try_out(plan.sweep.variants["model"].recipe)


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("lightgbm", {"max_bin": 7, "lambda_l2": 9}, LGBMClassifier(max_bin=7, reg_lambda=9)),
        ("lightgbm", {"eta": 0.3, "max_leaf": 3}, LGBMClassifier(learning_rate=0.3, num_leaves=3)),
        ("xgboost", {"eta": 0.02, "lambda": 5}, XGBClassifier(learning_rate=0.02, reg_lambda=5)),
        ("xgboost", {"seed": 4, "subsample": 0.5}, XGBClassifier(random_state=4, subsample=0.5)),
        (
            "xgboost",
            {"booster": "dart", "rate_drop": 0.4, "n_estimators": 8},
            XGBClassifier(booster="dart", rate_drop=0.4, n_estimators=8),
        ),
    ],
)
def test_a_booster_obeys_its_options_under_any_of_their_names(name, options, reference):
    values = np.random.default_rng(2).normal(size=(150, 3))
    rows = TrainingRows(values, (values.sum(1) > 0).astype(int), np.arange(150))
    task = Classification.of_classes("ab")
    fitted = Classifier.fit(Recipe(model={"backbone": "none", "estimator": name, "options": options}), task, rows, 0)
    expected = reference.set_params(n_jobs=1).fit(values, rows.targets).predict_proba(values)
    assert fitted.predictions(values, task) == pytest.approx(expected)


def test_a_file_with_an_untrusted_type_is_not_loaded():
    estimator = LogisticRegression()
    estimator.hook_ = subprocess.Popen
    for name in ("logistic", "subprocess:Popen"):
        with pytest.raises(InputError, match=r"subprocess\.Popen, which cannot be loaded safely"):
            load_estimator(dump_estimator(estimator), name, NO_CODE)


def test_inner_folds_keep_a_subjects_visits_together():
    subjects = np.repeat(np.arange(20), 3)
    targets = subjects % 2
    estimator = make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=4))
    with folds_by_subject(estimator, targets, subjects):
        inner = estimator[-1].cv
    assert len(inner) == estimator[-1].cv == 4
    assert sorted(np.concatenate([scored for _, scored in inner])) == list(range(60))
    assert all(set(subjects[train]).isdisjoint(subjects[scored]) for train, scored in inner)

    nested = CalibratedClassifierCV(CalibratedClassifierCV(SVC()))
    with pytest.raises(InputError, match="both sides"), folds_by_subject(nested, targets, subjects):
        pass


@pytest.mark.parametrize("name", ["svm", "xgboost"])
def test_a_class_that_training_lacks_or_has_once_is_no_failure(name):
    targets = np.array([0, 3] * 6 + [1])
    rows = TrainingRows(np.random.default_rng(0).normal(targets[:, None], 0.1, (13, 2)), targets, np.arange(13))
    recipe = Recipe.model_validate({"model": {"backbone": "none", "estimator": name}})
    task = Classification.of_classes("abcd")
    predictions = Classifier.fit(recipe, task, rows, 0).predictions(rows.values[:2], task)
    assert list(predictions.argmax(1)) == [0, 3] and not predictions[:, 2].any()


def test_the_held_out_subjects_values_do_not_reach_the_fit(tmp_path):
    model = {"backbone": "none", "estimator": "ridge"}
    split = plan_of(model=model).splits[0]
    others = COHORT.scans.subject.isin(split.held_out[1:])
    changed = replace(COHORT, values=COHORT.values.assign(Memory=COHORT.values.Memory.mask(others, 99.0)))
    found = []
    for name, cohort in {"plain": COHORT, "changed": changed}.items():
        fit = fit_inputs(tmp_path / name, cohort, model=model)
        train_fits([fit], lambda event: None)
        found.append(fit.folder.predictions())
    assert found[0][:1].equals(found[1][:1]) and not found[0].equals(found[1])


@pytest.mark.slow
def test_rays_workers_give_the_same_predictions(run, cohort, tmp_path):
    sweep = Path(str(run)).parent / "sweeps/tiny.yaml"
    variants = ["own", "lightgbm", "frozen"]  # the last needs a backbone, so that all go to Ray
    output = in_a_new_process(
        "sweep", sweep, "--cohort", cohort, "--out", tmp_path / "run", "--only", ",".join(variants)
    )
    assert "Training on" in output
    there, here = (
        folder.predictions().set_index("variant").loc[variants].filter(regex="^p_").to_numpy()
        for folder in (RunFolder.at(tmp_path / "run"), run)
    )
    assert there == pytest.approx(here, abs=1e-4)


@pytest.mark.slow
def test_the_volumes_alone_tell_impaired_subjects_of_oasis1(real_data, tmp_path):
    study = real_data / "oasis1"
    tables = f"[{study}/oasis_cross-sectional.csv, {study}/medial_temporal.csv]"
    (tmp_path / "cohort.yaml").write_text(f"dataset: oasis1\ntable: {tables}\nimages: {study}/slices\nmin_age: 60\n")
    everyone = {"evaluation.test_fraction": 0}
    run = alzray.run_sweep(SWEEPS / "volumes.yaml", tmp_path, out=tmp_path / "run", settings=everyone, quiet=True)
    assert run.summary().set_index("variant").auc["volumes"] >= 0.79


def test_a_frozen_backbone_stays_frozen_in_a_quick_sweep_of_networks(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        f"extends: {SWEEPS / 'ablation.yaml'}\nvariants: {{mine: {{model: {{estimator: svm, freeze: all}}}}}}"
    )
    assert read_sweep(path, quick=True).variants["mine"].recipe.model.freeze == "all"

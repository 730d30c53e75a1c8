"""`alzray export`, and `alzray predict` on its folder."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC
from sweep_fixtures import ROOT
from xgboost import XGBClassifier

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature
from alzray.cohort.synthetic import synthetic_cohort
from alzray.errors import InputError
from alzray.inference.export import _refuse_identifiers
from alzray.inference.exported import ExportFolder
from alzray.inference.predict import SeedModels
from alzray.inference.withheld import without_rare_values
from alzray.models.estimator import TrainingRows
from alzray.models.estimator_privacy import forget_sample_weights, subjects_kept
from alzray.runs.records import CohortRecord


@pytest.fixture(scope="module")
def new_cohort(cohort, tmp_path_factory):
    """No labels, no list of features, columns in another case, and not the subject with the rare scanner."""
    folder = tmp_path_factory.mktemp("new")
    table = pd.read_csv(cohort / "table.csv").drop(columns="CDR")[1:]
    table.rename(columns={"Memory": "MEMORY", "Sex": "Gender"}).to_csv(folder / "table.csv", index=False)
    settings = {"table": "table.csv", "images": str(cohort / "slices"), "subject": "ID"}
    (folder / "cohort.yaml").write_text(yaml.safe_dump(settings))
    return folder


def contents(folder):
    for file in (file for file in folder.rglob("*") if file.is_file()):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from map(archive.read, archive.namelist())
        yield file.read_bytes()


@pytest.mark.parametrize("variant", ["random_forest", "own", "clinical_only"])
def test_a_moved_export_scores_as_the_run_and_holds_no_subject(run, cohort, new_cohort, command, tmp_path, variant):
    command("export", run, "--variant", variant, "--out", tmp_path / "model", "--with-files")
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    command("predict", moved, "--cohort", new_cohort, "--out", tmp_path / "scores.csv")
    tested = run.predictions().query("variant == @variant and split == 'test' and subject != 'S0000'")
    scores = pd.read_csv(tmp_path / "scores.csv").set_index("scan").loc[tested.scan]
    assert scores.filter(regex="^p_").to_numpy() == pytest.approx(tested.filter(regex="^p_").to_numpy(), abs=1e-6)

    private = [*run.subjects().subject, "Rarity", str(cohort.parent), Path(str(run)).parent.name]
    assert not [word for content in contents(moved) for word in private if word.encode() in content]
    card = (moved / "MODEL_CARD.md").read_text()
    assert "Avanto, Trio" in card and "Majority class" in card and "not a medical device" in card
    assert "cannot know whether it was trained on" in card
    assert ("runs the Python source" in card) == (variant == "own")

    if variant == "own":
        shutil.rmtree(moved / "code")
        with pytest.raises(InputError, match="lacks the source"):
            SeedModels.at(str(moved), None)


def test_a_network_of_format_1_is_exported(command, tmp_path):
    old = ROOT / "tests/fixtures/run-format-1"
    command("export", old, "--variant", "fused", "--out", tmp_path)
    tested = pd.read_parquet(old / "predictions.parquet").query("variant == 'fused' and split == 'test'")
    again = SeedModels.at(str(tmp_path), "fused").predict(synthetic_cohort()).set_index("scan").loc[tested.scan]
    assert again.filter(regex="^p_").to_numpy() == pytest.approx(tested.filter(regex="^p_").to_numpy(), abs=1e-6)


@pytest.mark.parametrize(
    ("variant", "message"),
    [("svm", "support_vectors_"), ("neighbours", "_fit_X"), ("own", "--with-files"), ("svn", "Did you mean 'svm'")],
)
def test_a_refusal_names_the_cause_and_leaves_nothing(run, command, tmp_path, variant, message):
    assert message in command("export", run, "--variant", variant, "--out", tmp_path / "model", status=2)
    assert not list(tmp_path.iterdir())


def test_no_file_of_the_users_is_replaced(run, new_cohort, command):
    table = (new_cohort / "table.csv").read_text()
    assert "exists already" in command("export", run, "--variant", "logistic", "--out", new_cohort, status=2)
    options = ("--cohort", new_cohort, "--out", new_cohort / "table.csv")
    assert "other than predictions" in command("predict", run, "--variant", "logistic", *options, status=2)
    assert (new_cohort / "table.csv").read_text() == table


def test_an_identifier_in_the_users_source_is_refused(tmp_path):
    folder = ExportFolder(tmp_path)
    folder.code.mkdir()
    folder.model_card.write_text("")
    (folder.code / "mine.py").write_text("WIDTH = 12345  # OAS1_0007_MR1 looks odd")
    _refuse_identifiers(folder, ["OAS1_0001", "12345"])
    with pytest.raises(InputError, match=r"mine\.py would hold the identifier 'OAS1_0007'"):
        _refuse_identifiers(folder, ["OAS1_0007"])


def record(common, scans=15):
    sizes = {"people": 15, "scans": scans, "slices": scans}
    return CohortRecord(name="c", dataset=None, fingerprint="", common_values=common, **sizes)


@pytest.mark.parametrize("common", [{"site": ("Rome",)}, None], ids=["format 3", "format 2"])
def test_a_value_that_one_subject_has_is_withheld_and_predictions_stay(common):
    values = pd.DataFrame({"lone": [41.5, *[np.nan] * 11], "site": ["Oslo", *["Rome"] * 11]})
    table = TableTransform.fit([Feature("lone", "lone"), Feature("site", "site", "category")], values)
    withheld = without_rare_values(table, record(common), as_text=False)
    assert "41.5" not in withheld.model_dump_json() and "Oslo" not in withheld.model_dump_json()
    assert np.array_equal(withheld.transform(values[1:]), table.transform(values[1:]))


@pytest.mark.parametrize(
    ("values", "common", "as_text", "message"),
    [
        ([41.5, 43.0, np.nan], {}, False, r"clinical.drop: \[x\]"),
        (["Oslo", "Rome", None], {"x": ()}, True, r"clinical.drop: \[x\]"),
        (["Oslo", *["Rome"] * 11], None, False, "Sweep again"),
    ],
    ids=["one subject's numbers", "imputed in sentences", "never counted"],
)
def test_a_value_that_cannot_be_withheld_is_refused(values, common, as_text, message):
    feature = Feature("x", "x", "category" if isinstance(values[0], str) else "number")
    table = TableTransform.fit([feature], pd.DataFrame({"x": values}))
    with pytest.raises(InputError, match=message):
        without_rare_values(table, record(common, scans=30), as_text=as_text)


class Hoarder(LogisticRegression):
    def fit(self, values, targets):
        self.examples_ = {"hard": [values[3].tolist()]}
        return super().fit(values, targets)


@pytest.mark.parametrize(
    ("estimator", "visits", "found"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), 1, ""),
        (make_pipeline(StandardScaler(), SVC()), 1, "support_vectors_"),
        (make_pipeline(QuantileTransformer(n_quantiles=60), LogisticRegression()), 1, "quantiles_"),
        (Hoarder(), 1, "examples_"),
        (RandomForestClassifier(3, random_state=0), 1, "min_samples_leaf"),
        (RandomForestClassifier(3, min_samples_leaf=5, random_state=0), 1, ""),
        (RandomForestClassifier(3, min_samples_leaf=5, random_state=0), 6, "7 scans or more"),
        (HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=1), 1, "min_samples_leaf"),
        (XGBClassifier(n_estimators=3, n_jobs=1), 1, ""),
        (XGBClassifier(n_estimators=3, n_jobs=1, min_child_weight=0, reg_lambda=0), 1, "min_child_weight"),
        (LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1), 1, ""),
        (LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1), 30, "min_child_samples"),
    ],
)
def test_what_describes_single_subjects_is_found(estimator, visits, found):
    rng = np.random.default_rng(0)
    rows = TrainingRows(rng.normal(size=(60, 3)), rng.integers(2, size=60), np.arange(60) // visits)
    kept = subjects_kept(estimator.fit(rows.values, rows.targets), rows)
    assert found in kept and bool(kept) == bool(found)


def test_a_weighted_forest_keeps_no_subjects_class():
    rng = np.random.default_rng(0)
    rows = TrainingRows(rng.normal(size=(60, 3)), rng.integers(2, size=60), np.arange(60))
    forest = RandomForestClassifier(3, min_samples_leaf=5, random_state=0)
    before = forest.fit(rows.values, rows.targets, sample_weight=1.0 + rows.targets).predict_proba(rows.values)
    assert "_sample_weight" in subjects_kept(forest, rows)
    forget_sample_weights(forest)
    assert not subjects_kept(forest, rows) and np.array_equal(forest.predict_proba(rows.values), before)

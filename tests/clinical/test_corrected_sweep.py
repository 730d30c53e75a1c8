"""Models that remove sites and covariates, from the sweep to `predict`, `export`, an external cohort and SHAP."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from in_process import without_ray
from sweep_fixtures import write_cohort, write_sweep

import alzray
from alzray.cli import main
from alzray.explain.shapley import Shapley
from alzray.explain.subjects import RefitSubjects
from alzray.inference.export import export
from alzray.inference.predict import SeedModels, refits, refitted
from alzray.launch import Request, run_sweep
from alzray.report.methods.sections import methods
from alzray.report.results import Results
from alzray.terminal import make_console

FROZEN = {"backbone": "plain_cnn", "freeze": "all"}
VARIANTS = {
    "table": {"model.estimator": "logistic", "clinical.adjust": ["Education"]},
    "text": {"clinical": {"encoder": "text", "harmonize": None, "adjust": ["Age", "Scanner"]}},
    "estimator": {"model": FROZEN | {"estimator": "logistic"}},
    "bag": {"model": FROZEN, "image.input": "bag", "clinical.use": ["Mood"], "clinical.adjust": ["Age"]},
    "head": {"model": FROZEN | {"fusion": "none"}},
}


def with_sites(folder, sites, **options):
    """The first site measures heads far larger. Sex is no feature."""

    def edit(table):
        table = table.assign(Scanner=np.resize(sites, len(table)))
        return table.assign(HeadVolume=table["HeadVolume"] + 400 * (table["Scanner"] == sites[0]))

    write_cohort(folder, edit=edit, **options)
    file = folder / "cohort.yaml"
    file.write_text(file.read_text().replace("- Sex\n", "").replace("- Scanner\n", "") + "site: Scanner\n")
    return folder


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return with_sites(tmp_path_factory.mktemp("cohort"), [*["North", "South"] * 33, "Pair", "Pair", "", ""])


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return with_sites(tmp_path_factory.mktemp("other"), ["NORTH", "East", ""], subjects=30, seed=1, prefix="T")


@pytest.fixture(scope="module")
def run(tmp_path_factory, cohort, other):
    folder = tmp_path_factory.mktemp("run")
    sections = {"model": {"backbone": "none"}, "clinical": {"harmonize": "combat"}, "augmentation": {"views": 1}}
    sweep = write_sweep(folder, variants=VARIANTS, **sections)
    with without_ray(), patch("alzray.pipeline.write_report"), patch("alzray.pipeline.show_tables"):
        outcome = run_sweep(Request(sweep, cohort, str(folder / "run"), external=other), make_console(quiet=True))
    assert not outcome.failures
    return outcome.run


@pytest.fixture(scope="module")
def read(cohort):
    return alzray.read_cohort(cohort)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_saved_model_repeats_the_test_predictions(run, read, variant):
    tested = run.predictions().query("variant == @variant and split == 'test'")
    again = SeedModels.at(str(run), variant).predict(read).set_index("scan")
    expected = pytest.approx(tested.filter(regex="^p_").to_numpy(), abs=1e-5)
    assert again.loc[tested.scan].filter(regex="^p_").to_numpy() == expected
    assert again["site_removed"].tolist() == [True] * 66 + [False] * 4


@pytest.mark.parametrize("variant", ["table", "estimator", "bag"])
def test_shap_values_add_up_to_the_prediction(run, read, variant):
    subjects = RefitSubjects(run, read, 0)
    subject = subjects.test[0]
    shapley = Shapley(refitted(run, variant)[0], subjects)
    found = shapley.explain(subject)
    stored = refits(run, variant)[0].predictions().set_index("subject").filter(regex="^p_").loc[subject.name]
    assert found.base + found.values.sum().to_numpy() == pytest.approx(stored.to_numpy(), abs=1e-5)
    if "HeadVolume" in shapley.background:
        assert shapley.background["HeadVolume"].std() < read.values["HeadVolume"].std() / 1.5


@pytest.mark.parametrize("variant", ["text", "estimator"])
def test_an_export_scores_other_sites_as_external_validation_did(run, other, variant, tmp_path, capsys):
    export(run, variant, tmp_path / "model")
    saved = (tmp_path / "model/seed-0/model.json").read_text().lower()
    assert "north" in saved
    assert "pair" not in saved
    assert "each site that it has learnt" in (tmp_path / "model/MODEL_CARD.md").read_text()
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(tmp_path / "model"), "--cohort", str(other), "--out", str(tmp_path / "scores.csv")])
    assert "The site stays in 20 of them" in capsys.readouterr().out
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["site_removed"].tolist() == [True, False, False] * 10
    external = run.predictions().query("variant == @variant and split == 'external'").sort_values("scan")
    assert scores.filter(regex="^p_").to_numpy() == pytest.approx(external.filter(regex="^p_").to_numpy(), abs=1e-5)


def test_the_report_counts_the_sites_that_stay(run):
    assert "The site stays in 20 of these 30 subjects" in " ".join(run.manifest().external.notes)
    training = methods(Results(run), with_statistics=False)["Training"].text
    assert "ComBat" in training
    assert training.count("could not remove the site in 4 of its 70 held-out predictions") == len(VARIANTS)

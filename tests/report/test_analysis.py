import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer
from in_process import without_ray
from run_fixtures import BASELINES, MODELS, Simulated, simulate_run
from sweep_fixtures import write_cohort
from typer.testing import CliRunner

import alzray

ANALYSIS = Path(__file__).parents[2] / "analysis"


def call(script, *arguments):
    app = typer.Typer()
    app.command()(runpy.run_path(str(ANALYSIS / script))["main"])
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    variants = MODELS | {"cbam": Simulated(1, state="one failed")} | BASELINES
    return simulate_run(tmp_path_factory.mktemp("ablation") / "run", variants, sweep="ablation", quick=True)


def test_neuronet_ad_sets_ours_beside_the_published_and_names_what_is_missing(ablation, tmp_path):
    (tmp_path / "figure3.png").write_text("an earlier call's")
    result = call("neuronet_ad.py", ablation, "--out", tmp_path)
    assert result.exit_code == 0
    assert {file.stem for file in tmp_path.iterdir()} == {"index", *(f"table{number}" for number in range(1, 11))}
    table = pd.read_csv(tmp_path / "table8.csv", dtype=str).set_index(["Row", "Source"])
    accuracy = alzray.open_run(str(ablation)).summary().set_index(["variant", "split"]).accuracy["image_only", "test"]
    assert table.loc[("ResNet-18", "published"), "Accuracy (%)"] == "93.13"
    assert table.loc[("ResNet-18", "ours"), "Accuracy (%)"].startswith(f"{100 * accuracy:.1f} (")
    assert "strict protocol, quick, test" in table.loc[("ResNet-18", "ours"), "Cohort and protocol"]
    assert table.loc[("with CBAM", "ours"), "Accuracy (%)"] == "incomplete"
    assert ("Majority class", "ours") in table.index
    assert "sweeps/baselines.yaml" in (tmp_path / "table4.md").read_text()
    assert "table7: alzray sweep sweeps/baselines.yaml --cohort COHORT --external" in result.output
    assert "alzray explain RUN --variant no_cbam" in result.output


def test_a_sealed_run_of_another_task_says_what_it_is(tmp_path):
    run = simulate_run(
        tmp_path / "run",
        sweep="baselines",
        task="nc_vs_impaired",
        classes={"NC": 40, "impaired": 40},
        evaluation={"test": "sealed"},
    )
    assert call("neuronet_ad.py", run, "--out", tmp_path).exit_code == 0
    ours = pd.read_csv(tmp_path / "table6.csv").query("Source == 'ours'")
    assert list(ours.Row[:3]) == ["NC", "Overall", "impaired"]
    assert ours["Cohort and protocol"].str.contains("nc_vs_impaired, strict protocol, cross-validation").all()
    assert (tmp_path / "figure4c.pdf").exists()


def test_alzfusionnet_counts_stages_and_copies_explanations(tmp_path):
    classes = {"none": 40, "very_mild": 30, "mild": 15, "moderate": 2}
    run = simulate_run(tmp_path / "run", {"fused": MODELS["full"]} | BASELINES, classes=classes, sweep="alzfusionnet")
    assert alzray.open_run(str(run)).write_figure("votes", str(run.figures), "shap_fused")
    result = call("alzfusionnet.py", run, "--out", tmp_path)
    assert list(pd.read_csv(tmp_path / "table1.csv").Count) == [200, 40, 200, 30, 200, 15, 64, 2, 664, 87]
    assert "macro scores leave out moderate" in (tmp_path / "table4.md").read_text()
    assert (tmp_path / "shap.png").read_bytes() == (run.figures / "shap_fused.png").read()
    assert result.output.splitlines()[1:] == ["Missing: gradcam: alzray explain RUN --variant fused"]


def test_tables_sets_runs_of_one_name_side_by_side(ablation, tmp_path):
    other = simulate_run(tmp_path / "run", evaluation={"test": "sealed"})
    assert call("tables.py", ablation, other, "--out", tmp_path / "out").exit_code == 0
    table = pd.read_csv(tmp_path / "out" / "runs_auc.csv", dtype=str).set_index(["variant", "split"])
    summary = pd.read_csv(tmp_path / "out" / "run2" / "summary.csv").set_index(["variant", "split"])
    assert table.run2["full", "cv"] == f"{summary.auc['full', 'cv']:.3f}"
    assert table.run1["cbam", "cv"] == "incomplete"
    assert pd.isna(table.run2["full", "test"])


@pytest.mark.parametrize("script", ["tables.py", "neuronet_ad.py", "alzfusionnet.py"])
def test_a_folder_that_is_no_run_is_refused(script, tmp_path):
    result = call(script, tmp_path, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "not a run folder" in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_one_script_goes_from_a_cohort_to_both_papers_and_repeats_nothing(tmp_path, monkeypatch):
    """On the papers' tables and variants, with small networks in the place of theirs."""
    monkeypatch.chdir(tmp_path)
    for folder in ("analysis", "sweeps"):
        shutil.copytree(ANALYSIS.parent / folder, folder)
    for file in Path("sweeps").glob("*.yaml"):
        file.write_text(re.sub(r"backbone: (?!none)[\w.]+", "backbone: test_resnet", file.read_text()))
    cohort = write_cohort(tmp_path / "cohort")
    small = ["model.weights=random", "model.embedding=16", "clinical.text_model=random", "image.size=64"]
    small += ["training.epochs=1", "evaluation.folds=1", "clinical.drop=[Sex, Weight, Mood, Education]"]
    arguments = [tmp_path / "analysis/papers.py", cohort, "--quick", *(f"--set={one}" for one in small)]
    with without_ray():
        result = call(*arguments)
        assert result.exit_code == 0, result.output
        assert re.search(r"Took \d+ finished fits", result.output)
        assert [line.split(":")[1] for line in result.output.splitlines() if line.startswith("Missing")] == [" table7"]
        assert all(Path("papers", file).exists() for file in ("neuronet_ad/figure5b.pdf", "alzfusionnet/shap.png"))
        again = call(*arguments).output
    assert again.count("Every fit is done already") == 4 and "Explaining" not in again

"""Damaged run folders, second sweeps and the user's own files."""

import json
import shutil

import pandas as pd
import pytest
import yaml
from sweep_fixtures import ROOT, snapshot, write_sweep

from alzray.errors import InputError
from alzray.report.write import DrawnFigure, write_report
from alzray.report.written_files import WrittenFiles
from alzray.runs.folder import RunFolder


def fit_of(run, variant, index=-1):
    """By default the refit."""
    return run / "fits" / RunFolder.at(run).manifest().variants[variant].fits[index].key


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])


@pytest.mark.parametrize("damage", [truncate, lambda file: file.write_bytes(b""), lambda file: file.unlink()])
def test_damage_to_any_file_of_a_fit_is_found(run, damage):
    folder, refit = RunFolder.at(run), fit_of(run, "text")
    for fit in (run / "fits").iterdir():
        if fit != refit:
            shutil.rmtree(fit)
    wanted = {refit.name}
    assert folder.damaged_fits(wanted) == {}
    files = list(refit.iterdir())
    assert len(files) == 7
    for file in files:
        content = file.read_bytes()
        damage(file)
        assert refit.name not in folder.done_keys() or file.name in folder.damaged_fits(wanted)[refit.name]
        file.write_bytes(content)


def test_damaged_fits_are_set_aside_and_trained_again(run, sweep, command):
    before = pd.read_parquet(run / "predictions.parquet")
    cut = [fit_of(run, "fused", 0) / "predictions.parquet", fit_of(run, "majority") / "done.json"]
    for file in cut:
        truncate(file)
    (fit_of(run, "image_only") / "model.safetensors").unlink()
    damaged = snapshot(run)
    assert f"{cut[0]} is damaged" in command("report", run, status=2)
    assert snapshot(run) == damaged

    output = command("sweep", sweep, "--out", run)
    assert "model.safetensors is missing" in output
    assert snapshot(fit_of(run, "text")).items() < damaged.items()
    assert pd.read_parquet(run / "predictions.parquet").equals(before)
    assert len(list((run / "damaged").iterdir())) == 3
    assert (fit_of(run, "image_only") / "model.safetensors").exists()


def test_a_fits_file_that_changed_but_still_opens_is_not_believed(run, sweep, command):
    before = pd.read_parquet(run / "predictions.parquet")
    file = fit_of(run, "fused", 0) / "predictions.parquet"
    pd.read_parquet(file).assign(p_NC=1.0, p_MCI=0.0, p_AD=0.0).to_parquet(file)
    weights = fit_of(run, "image_only") / "model.safetensors"
    content = weights.read_bytes()
    weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert f"{file} is damaged" in command("report", run, status=2)

    command("sweep", sweep, "--out", run)
    assert pd.read_parquet(run / "predictions.parquet").equals(before) and weights.read_bytes() == content


def test_a_damaged_candidate_of_a_search_is_trained_again(cohort, tmp_path, command):
    search = {"variant": "model", "method": "grid", "space": {"training.lr": [1e-3, 1e-2]}}
    sweep = write_sweep(tmp_path, cohort=str(cohort), model={"backbone": "none"}, search=search)
    run = tmp_path / "run"
    command("sweep", sweep, "--out", run)
    leaderboard, winner = (run / "tables/leaderboard.csv").read_text(), (run / "winner.yaml").read_text()
    for name in ("model#1", "model#2"):
        truncate(fit_of(run, name, 0) / "slices.parquet")
    (run / "winner.yaml").write_text("mine")
    command("sweep", sweep, "--out", run)
    assert all((fit_of(run, name, 0) / "done.json").exists() for name in ("model#1", "model#2"))
    assert (run / "tables/leaderboard.csv").read_text() == leaderboard
    assert (run / "winner.yaml").read_text() == winner and (run / "outdated/winner.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_damaged_model_gets_status_2_and_its_name(run, cohort, command, tmp_path, name):
    truncate(file := fit_of(run, "fused") / name)
    options = ["--variant", "fused", "--cohort", cohort, "--out", tmp_path / "scores.parquet"]
    assert f"{file} is damaged" in command("predict", run, *options, status=2)


def test_damaged_splits_get_status_2_and_their_name(run, command):
    truncate(run / "splits.parquet")
    assert f"{run / 'splits.parquet'} is damaged" in command("explain", run, "--variant", "fused", status=2)


@pytest.mark.parametrize("lost", ["all fits", "one fit", "all fits and the predictions"])
def test_a_report_without_its_fits_changes_nothing(run, command, lost):
    shutil.rmtree(fit_of(run, "fused") if lost == "one fit" else run / "fits")
    if "predictions" in lost:
        (run / "predictions.parquet").unlink()
    before = snapshot(run)
    assert "lacks fits" in command("report", run, status=2)
    assert snapshot(run) == before


def test_a_sweep_keeps_the_results_whose_fits_are_lost(run, sweep, command):
    before = {name: (run / name).read_bytes() for name in ("predictions.parquet", "report.html")}
    shutil.rmtree(fit_of(run, "fused"))
    command("sweep", sweep, "--out", run, "--only", "image_only")
    assert {file.name: file.read_bytes() for file in (run / "outdated").iterdir()} == before


def test_a_report_after_an_interrupted_change_is_not_refused(run, command):
    manifest = (run / "run.json").read_text()
    (run / "run.json").write_text(manifest.replace(fit_of(run, "image_only", 0).name, "not-trained-yet"))
    command("report", run)
    assert "incomplete" in (run / "tables/results.md").read_text()


@pytest.mark.parametrize(
    ("content", "replaced"),
    [
        ({"variants": {"fused": {}}}, "variant 'same_again', variant 'text', variant 'image_only', table 'results'"),
        ({"training": {"lr": 0.1}}, "variant 'fused'"),
        ({"evaluation": {"test": "sealed"}}, "variant 'fused'"),
    ],
)
def test_a_second_sweep_file_does_not_replace_the_first(run, sweep, command, tmp_path, content, replaced):
    first, before = yaml.safe_load(sweep.read_text()), snapshot(run)
    second = write_sweep(tmp_path, "second", **({key: first[key] for key in ("cohort", "variants")} | content))
    assert replaced in command("sweep", second, "--out", run, status=2)
    assert snapshot(run) == before


def test_a_second_sweep_file_adds_to_the_first_but_not_over_the_users_table(run, sweep, command, tmp_path):
    rows = list(yaml.safe_load(sweep.read_text())["variants"])
    tables = {"results": {"rows": rows}, "second": {"rows": ["fused"]}}
    (second := tmp_path / "second.yaml").write_text(yaml.safe_dump({"extends": str(sweep), "tables": tables}))
    (run / "tables/second.csv").write_text("mine")
    before = snapshot(run)
    assert str(run / "tables/second.csv") in command("sweep", second, "--out", run, status=2)
    assert snapshot(run) == before
    (run / "tables/second.csv").unlink()
    assert "Every fit is done already" in command("sweep", second, "--out", run)
    assert (run / "tables/second.csv").exists() and (run / "tables/results.csv").exists()


def test_a_report_keeps_edits_and_does_not_draw_over_the_users_figure(run, monkeypatch):
    drawn = DrawnFigure("A curve", lambda: {"png": b"theirs", "pdf": b"theirs"})
    monkeypatch.setattr("alzray.report.write._draw_figures", lambda results: {"roc": drawn})
    monkeypatch.setattr("alzray.report.write._digest", lambda results: "changed")
    (run / "figures").mkdir()
    (run / "figures/roc.png").write_text("mine")
    before, methods = snapshot(run), (run / "tables/methods.md").read_text()
    with pytest.raises(InputError, match=r"figures/roc\.png was not written by alzray"):
        write_report(RunFolder.at(run))
    assert snapshot(run) == before

    (run / "figures/roc.png").unlink()
    for edit in ("first edit", "second edit"):
        (run / "tables/methods.md").write_text(edit)
        write_report(RunFolder.at(run))
    assert (run / "tables/methods.md").read_text() == methods
    kept = {str(file.relative_to(run)): file.read_text() for file in run.glob("**/outdated/*")}
    assert kept == {"tables/outdated/methods.md": "first edit", "tables/outdated/methods-2.md": "second edit"}


@pytest.mark.parametrize("written_files", [{"tables": ["results"], "captions": {}, "drawn_from": "x"}, None])
def test_tables_that_may_have_been_edited_are_kept_where_the_ledger_is_old_or_lost(tmp_path, written_files):
    run = shutil.copytree(ROOT / "tests/fixtures/run-format-1", tmp_path / "run")
    (run / "tables").mkdir()
    (run / "report.html").write_text("old")
    (run / "tables/results.csv").write_text("old")
    if written_files:
        (run / "tables/.written.json").write_text(json.dumps(written_files))
    WrittenFiles(RunFolder.at(run)).replace({"tables/results.csv": b"new"}, {}, "")
    assert (run / "tables/results.csv").read_text() == "new"
    assert (run / "tables/outdated/results.csv").read_text() == "old"

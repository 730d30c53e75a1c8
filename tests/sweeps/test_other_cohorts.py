"""`--external` and `alzray predict`."""

import shutil

import pandas as pd
import pytest
from sweep_fixtures import alzray, snapshot, write_cohort


def held_out(run, variant):
    rows = pd.read_parquet(run / "predictions.parquet").query("variant == @variant and split == 'test'")
    return rows.set_index("subject").filter(regex="^p_")


def unlabelled(cohort, folder):
    copy = shutil.copytree(cohort, folder)
    pd.read_csv(copy / "table.csv").drop(columns="CDR").to_csv(copy / "table.csv", index=False)
    return copy


@pytest.mark.parametrize("variant", ["fused", "text", "image_only", "clinical_volumes", "age_only", "majority"])
def test_predict_reproduces_the_test_predictions_from_a_moved_run(run, cohort, command, tmp_path, variant):
    call = alzray if variant == "text" else command  # once in a new process
    out = tmp_path / "new.parquet"
    call("predict", run, "--variant", variant, "--cohort", unlabelled(cohort, tmp_path / "new"), "--out", out)
    expected = held_out(run, variant)
    found = pd.read_parquet(out).set_index("subject").loc[expected.index, expected.columns]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_predict_never_writes_over_the_runs_own_results(run, cohort, command):
    options = ("--variant", "fused", "--cohort", cohort, "--out", run / "predictions.parquet")
    assert "part of a run folder" in command("predict", run, *options, status=2)


def test_external_subjects_are_scored_and_nothing_is_retrained(run, sweep, command, tmp_path):
    fits, other = snapshot(run / "fits"), write_cohort(tmp_path / "other", subjects=28, seed=1, prefix="E")
    assert "Every fit is done already" in command("sweep", sweep, "--out", run, "--external", other)
    assert fits.items() < snapshot(run / "fits").items()
    summary = pd.read_csv(run / "tables/summary.csv").query("split == 'external'").set_index("variant")
    assert set(summary.subjects) == {28} and len(summary) == 8
    assert summary.auc["clinical_only"] > 0.8

    command("sweep", sweep, "--out", run)
    assert "also scored on the cohort “other”" in (run / "tables/methods.md").read_text()
    output = command("sweep", sweep, "--out", run, "--only", "image_only", "--set", "training.lr=1e-3")
    assert "Not scored on other: image_only. Give --external again" in output
    assert "also scored on" not in (run / "tables/methods.md").read_text()


@pytest.mark.parametrize(
    ("changes", "message", "way_on", "subjects"),
    [
        ({"prefix": "S"}, "28 subjects of other are also in", "external.shared=same_id_is_chance", 28),
        ({"edit": lambda table: table.drop(columns="Mood")}, "has no Mood", "external.impute=[Mood]", 28),
        ({"edit": lambda t: t.assign(Weight=t.Weight * 2.2)}, "Weight around 1", "external.impute=[Weight]", 28),
        ({"edit": lambda t: t.assign(ID=t.ID)}, "E0000", "external.shared=leave_out", 27),
    ],
    ids=["the same IDs", "a missing feature", "other units", "the same brain"],
)
def test_what_would_make_it_untrue_is_named_with_a_way_on(
    run, sweep, cohort, command, tmp_path, changes, message, way_on, subjects
):
    other = write_cohort(tmp_path / "other", **{"subjects": 28, "seed": 1, "prefix": "E"} | changes)
    if subjects == 27:
        shutil.copytree(cohort / "slices/S0000", other / "slices/E0000", dirs_exist_ok=True)
    output = command("sweep", sweep, "--out", run, "--external", other, status=2)
    assert message in output and way_on in output
    command("sweep", sweep, "--out", run, "--external", other, "--set", way_on)
    assert pd.read_parquet(run / "predictions.parquet").query("split == 'external'").subject.nunique() == subjects

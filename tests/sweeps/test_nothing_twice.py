"""What is finished is not trained again, and a result is never stale."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sweep_fixtures import STILL, snapshot, write_sweep

from alzray.plan import code
from alzray.runs.folder import RunFolder


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of alzray's source, from which keys are made."""
    copy = shutil.copytree(code.PACKAGE, tmp_path / "alzray", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code, "PACKAGE", copy)
    yield copy
    code._sources_at_first_use.cache_clear()


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
    code._sources_at_first_use.cache_clear()  # as in a new process


def keys(run):
    return {name: [fit.key for fit in variant.fits] for name, variant in RunFolder.at(run).manifest().variants.items()}


def test_a_docstring_and_an_unused_backbone_retrain_nothing_and_code_that_runs_does(run, sweep, command, package):
    (package / "models/backbones/new.py").write_text("WIDTH = 3\n")
    edit(package / "training/loop.py", "The one training loop", "The only training loop")
    edit(package / "models/backbones/alexnet.py", "MEAN = 0.449", "MEAN = 0.5")
    assert "\n0 fits to train" in command("sweep", sweep, "--out", run, "--dry-run")

    edit(package / "clinical/text.py", "LIMIT = 12", "LIMIT = 10")
    assert "because input code changed: text." in command("sweep", sweep, "--out", run, "--dry-run")
    edit(package / "models/backbones/plain_cnn.py", "nn.ReLU()", "nn.GELU()")
    assert "\n9 fits to train" in command("sweep", sweep, "--out", run, "--dry-run")


def test_a_new_column_retrains_no_image_only_fit(run, sweep, cohort, command, tmp_path):
    copy, before = shutil.copytree(cohort, tmp_path / "cohort"), keys(run)
    table = pd.read_csv(copy / "table.csv")
    table.assign(Pulse=np.arange(len(table)) % 11 + 60).to_csv(copy / "table.csv", index=False)
    edit(copy / "cohort.yaml", "- Mood\n", "- Mood\n- Pulse\n")
    output = command("sweep", sweep, "--cohort", copy, "--out", run, "--only", "image_only,fused")
    assert "features, clinical values changed" in output
    after = keys(run)
    assert {name for name in before if before[name] == after[name]} == {"image_only", "majority", "age_only"}
    assert "Pulse" in RunFolder.at(run).manifest().variants["fused"].features


def test_a_fit_that_two_sweeps_share_trains_once_and_each_folder_is_whole(run, cohort, command, tmp_path, monkeypatch):
    theirs = pd.read_parquet(run / "predictions.parquet").query("variant == 'fused'").reset_index(drop=True)
    other = write_sweep(tmp_path, "other", cohort=str(cohort), variants={"renamed": {}})
    assert "3 finished fits will be taken" in command("sweep", other, "--out", tmp_path / "other", "--dry-run")
    monkeypatch.setattr("in_process.train_fits", lambda *_: pytest.fail("it trained"))
    assert "Took 3 finished fits" in command("sweep", other, "--out", tmp_path / "other")
    shutil.rmtree(run)
    command("report", tmp_path / "other")
    ours = pd.read_parquet(tmp_path / "other/predictions.parquet").query("variant == 'renamed'")
    pd.testing.assert_frame_equal(ours.assign(variant="fused"), theirs)
    command(
        "predict", tmp_path / "other", "--variant", "renamed", "--cohort", cohort, "--out", tmp_path / "new.parquet"
    )


def test_a_neighbours_damaged_fit_is_not_taken(run, cohort, command, tmp_path):
    (run / "fits" / keys(run)["fused"][0] / "slices.parquet").write_bytes(b"PAR1")
    before = snapshot(run)
    assert "Took 2 finished fits" in command(
        "sweep", write_sweep(tmp_path, cohort=str(cohort)), "--out", tmp_path / "b"
    )
    assert snapshot(run) == before and "model" in set(RunFolder.at(tmp_path / "b").predictions().variant)


def test_nothing_is_taken_from_another_users_folder(run, cohort, command, tmp_path, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    output = command("sweep", write_sweep(tmp_path, cohort=str(cohort)), "--out", tmp_path / "b", "--dry-run")
    assert "\n3 fits to train" in output


def test_pruning_the_cache_loses_no_result_and_no_file_of_the_users(cohort, command, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("ALZRAY_CACHE", str(cache))
    path = write_sweep(tmp_path, cohort=str(cohort), model={"freeze": "all"}, augmentation=STILL)
    command("sweep", path, "--out", tmp_path / "run")
    fits, predictions = snapshot(tmp_path / "run/fits"), RunFolder.at(tmp_path / "run").predictions()
    prepared, mine = cache / "prepared" / f"raw-1-{'a' * 32}", cache / "features/mine.csv"
    prepared.mkdir(parents=True)
    mine.touch()
    listed = command("cache")
    assert "plain_cnn, frozen: all, 32 px" in listed and "decoded slices" in listed

    before = snapshot(cache)
    command("cache", "prune")
    assert snapshot(cache) == before, "all of it was used today"
    assert "Add --kind prepared" in command("cache", "prune", "--days", 0)
    assert list(snapshot(cache)) == [mine] and prepared.exists()
    command("cache", "prune", "--days", 0, "--kind", "prepared")
    assert not prepared.exists()
    assert "Did you mean 'features'" in command("cache", "prune", "--kind", "feature", status=2)

    assert "Every fit is done already" in command("sweep", path, "--out", tmp_path / "run")
    assert snapshot(tmp_path / "run/fits") == fits
    pd.testing.assert_frame_equal(RunFolder.at(tmp_path / "run").predictions(), predictions)


OWN_FUSION = """
import torch

class Sum(torch.nn.Module):
    def __init__(self, image_width, clinical_width):
        super().__init__()
        self.widen = torch.nn.Linear(clinical_width, image_width)

    def forward(self, image, clinical):
        return image + self.widen(clinical)
"""


def test_the_refit_of_an_own_fusion_is_not_taken_since_it_names_its_codes_folder(cohort, command, tmp_path):
    sweeps = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "summing.py").write_text(OWN_FUSION)
        sweeps.append(write_sweep(tmp_path / name, cohort=str(cohort), model={"fusion": "summing:Sum"}))
    command("sweep", sweeps[0], "--out", tmp_path / "runs/first")
    assert "Took 2 finished fits" in command("sweep", sweeps[1], "--out", tmp_path / "runs/second")
    shutil.rmtree(tmp_path / "first")
    out = tmp_path / "new.parquet"
    command("predict", tmp_path / "runs/second", "--variant", "model", "--cohort", cohort, "--out", out)

"""The commands on a model of the user's that imports a module from elsewhere, reads a file, or exits."""

import pandas as pd
import pytest
from sweep_fixtures import write_sweep

MODEL = """
import os, pathlib, sys
import torch
from lab_settings import SCALE

def leave(when):
    if os.environ.get("EXIT_WHEN") == when:
        sys.exit(0)

leave("imported")

class Network(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        leave("built")
        self.scale = SCALE * float(pathlib.Path(__file__).with_name("prior.txt").read_text())
        self.head = torch.nn.Linear(shape.clinical, shape.classes)

    def forward(self, images, clinical):
        leave("called")
        return self.head(clinical) * self.scale
"""


@pytest.fixture
def own_sweep(tmp_path, cohort, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/lab_settings.py").write_text("SCALE = 1")
    (tmp_path / "scaled.py").write_text(MODEL)
    (tmp_path / "prior.txt").write_text("1")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    model = {"network": "scaled:Network", "files": ["prior.txt"]}
    return write_sweep(tmp_path, cohort=str(cohort), model=model, training={"epochs": 1})


def test_an_edit_trains_again_and_no_command_runs_other_code(own_sweep, cohort, tmp_path, command, monkeypatch):
    run = tmp_path / "run"
    predict = ["predict", run, "--variant", "model", "--cohort", cohort, "--out", tmp_path / "scores.parquet"]
    explain = ["explain", run, "--variant", "model"]
    command("sweep", own_sweep, "--out", run)
    command(*predict)
    tested = pd.read_parquet(run / "predictions.parquet").query("variant == 'model' and split == 'test'")
    scores = pd.read_parquet(tmp_path / "scores.parquet").set_index("subject")
    assert scores.p_AD[tested.subject].to_numpy() == pytest.approx(tested.p_AD.to_numpy(), abs=1e-6)

    for file, name in ((tmp_path / "lib/lab_settings.py", "lab_settings"), (tmp_path / "prior.txt", "prior.txt")):
        before = file.read_text()
        file.write_text(before.replace("1", "2"))
        assert "because model code, your code's outputs changed" in command(
            "sweep", own_sweep, "--out", run, "--dry-run"
        )
        for arguments in (predict, explain):
            assert f"{name} has changed" in command(*arguments, status=2)
        file.write_text(before)

    for when in ("imported", "built", "called"):
        monkeypatch.setenv("EXIT_WHEN", when)
        for arguments in (predict, explain):
            assert "called sys.exit(0)" in command(*arguments, status=2)


@pytest.mark.parametrize("when", ["imported", "built", "called"])
def test_a_model_that_exits_when_it_is_tried_out_is_bad_input(own_sweep, tmp_path, command, monkeypatch, when):
    monkeypatch.setenv("EXIT_WHEN", when)
    assert "scaled:Network called sys.exit(0)" in command("sweep", own_sweep, "--out", tmp_path / "run", status=2)
    assert not (tmp_path / "run").exists()


def test_a_file_that_is_read_by_its_absolute_path_must_be_listed(own_sweep, tmp_path, command):
    (tmp_path / "weights.txt").write_text("1")
    absolute = f"pathlib.Path({str(tmp_path / 'weights.txt')!r})"
    (tmp_path / "scaled.py").write_text(MODEL.replace('pathlib.Path(__file__).with_name("prior.txt")', absolute))
    dry_run = ["sweep", own_sweep, "--out", tmp_path / "run", "--dry-run"]
    assert "weights.txt, and an edit there would go unnoticed" in command(*dry_run, status=2)
    assert "fits to train" in command(*dry_run, "--set", "model.files=[weights.txt]")

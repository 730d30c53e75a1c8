"""Files of earlier releases are brought to today's format as they are loaded."""

import json
import shutil

import pytest
from sweep_fixtures import ROOT, snapshot

from alzray.report.written_files import WrittenFiles
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder
from alzray.runs.store import Store

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def old_run(tmp_path):
    return RunFolder.at(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run"))


@pytest.mark.parametrize(("format", "kind", "subjects"), [(1, "classification", 200), (2, "regression", 40)])
def test_an_earlier_manifest_says_what_its_release_did(format, kind, subjects):
    folder = FIXTURES / f"run-format-{format}"
    before = snapshot(folder)
    manifest = RunFolder.at(folder).manifest()
    assert (manifest.task.kind, manifest.task.subjects) == (kind, subjects)
    assert not manifest.baselines_train_on_validation
    assert snapshot(folder) == before


@pytest.mark.parametrize(("done", "outcome"), [(4, "completed"), (3, None)])
def test_a_status_of_format_1_is_completed_once_all_its_fits_are_done(old_run, done, outcome):
    status = {"done": done, "running": [], "failed": 0, "total": 4, "seconds_left": None, "updated": 1, "ended": True}
    (old_run.store / "status.json").write(json.dumps(status))
    assert old_run.status().outcome == outcome


def test_the_files_that_format_1_wrote_are_known_as_the_reports(old_run):
    (old_run.tables / ".written.json").write(json.dumps({"tables": ["summary"], "captions": {"roc": ""}}))
    tables = {"tables/summary.csv", "tables/summary.md", "tables/summary.tex", "tables/methods.md"}
    assert WrittenFiles(old_run).last.files.keys() == tables | {"figures/roc.png", "figures/roc.pdf"}


def test_a_model_of_format_1_can_be_saved_and_loaded_again(tmp_path):
    model = FitFolder(Store.at(FIXTURES / "models-0.1.0/logistic")).model()
    assert json.loads(model.description)["task"]["classes"] == ["NC", "MCI", "AD"]
    copy = FitFolder(Store.at(tmp_path))
    copy.write_model(model)
    assert copy.model() == model

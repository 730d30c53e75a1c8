from unittest.mock import patch

import pytest
from in_process import without_ray
from sweep_fixtures import write_cohort, write_sweep

from alzray.cli import main
from alzray.launch import Request, run_sweep
from alzray.terminal import make_console

OWN = """
from pathlib import Path
import numpy as np
from sklearn.linear_model import LogisticRegression

class Shrunk(LogisticRegression):
    def fit(self, X, y):
        self.C = float(np.loadtxt(Path(__file__).parents[1] / "prior.txt"))
        return super().fit(X, y)
"""
FEW_TREES = {"n_estimators": 5}
VARIANTS = {
    "logistic": {"model.estimator": "logistic"},
    "balanced": {"model.estimator": "logistic", "training.class_weights": "balanced"},
    "ridge": {"model.estimator": "ridge"},
    "svm": {"model.estimator": "svm"},
    "random_forest": {"model.estimator": "random_forest", "model.options": FEW_TREES},
    "xgboost": {"model.estimator": "xgboost", "model.options": FEW_TREES},
    "lightgbm": {"model.estimator": "lightgbm", "model.options": FEW_TREES | {"min_child_samples": 5}},
    "neighbours": {"model.estimator": "sklearn.neighbors:KNeighborsClassifier"},
    "own": {"model.estimator": "shrunk:Shrunk", "model.files": ["../prior.txt"]},
    "frozen": {"model": {"estimator": "logistic", "backbone": "plain_cnn", "freeze": "all"}, "clinical.use": "Mood"},
}


def with_scanners(table):
    """Only the first subject has the third."""
    return table.assign(Scanner=["Rarity", *(["Avanto", "Trio"][row % 2] for row in range(1, len(table)))])


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), edit=with_scanners)


@pytest.fixture(scope="package")
def run(tmp_path_factory, cohort):
    """Every kind of estimator. Its report is left out, which other tests write."""
    folder = tmp_path_factory.mktemp("estimators")
    (folder / "sweeps").mkdir()
    (folder / "sweeps/shrunk.py").write_text(OWN)
    (folder / "prior.txt").write_text("0.05")
    sweep = write_sweep(folder / "sweeps", model={"backbone": "none"}, variants=VARIANTS)
    with without_ray(), patch("alzray.pipeline.write_report"), patch("alzray.pipeline.show_tables"):
        outcome = run_sweep(Request(sweep, cohort, str(folder / "run")), make_console(quiet=True))
    assert not outcome.failures
    return outcome.run


@pytest.fixture
def command(capsys):
    def command(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert stop.value.code == status, output.out + output.err
        return output.out + output.err

    return command

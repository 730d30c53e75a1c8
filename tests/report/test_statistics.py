import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from alzray.report.figures.predictions import mean_roc, reliability
from alzray.report.metrics import brier_score, calibration_error, metric_value, weighted_metrics
from alzray.report.scores import Scores
from alzray.report.statistics import Estimate, bounded_interval, clopper_pearson, holm, over_folds, resample_weights

SIMULATION = Path(__file__).parents[2] / "benchmarks" / "statistics_simulation.py"
DIFFERENCES = np.array([0.02, 0.04, 0, 0.06, 0.03])


def sample(seed, classes=3, size=60):
    """Rounded, so that scores tie."""
    generator = np.random.default_rng(seed)
    labels = np.arange(size) % classes
    return labels, (generator.dirichlet(np.ones(classes), size) + 0.3 * np.eye(classes)[labels]).round(1)


def held_out(labels, probabilities, subjects=None):
    zeros = np.zeros(len(labels), int)
    subjects = np.arange(len(labels)) if subjects is None else subjects
    return Scores(subjects, zeros, zeros, labels, probabilities, np.unique(labels), cross_validated=False)


@pytest.mark.parametrize(("classes", "counted"), [(2, [0, 1]), (3, [0, 1, 2]), (4, [0, 1, 3])])
def test_weighted_metrics_agree_with_scikit_learn(classes, counted):
    labels, probabilities = sample(classes, classes)
    weights, guess = resample_weights(labels)[:, :2], probabilities.argmax(axis=1)
    ours = weighted_metrics(labels, probabilities, counted, weights)
    for column, weight in enumerate(weights.T):
        macro = {"labels": counted, "average": "macro", "sample_weight": weight, "zero_division": 0}
        theirs = {
            "accuracy": sk.accuracy_score(labels, guess, sample_weight=weight),
            "balanced_accuracy": sk.recall_score(labels, guess, **macro),
            "precision": sk.precision_score(labels, guess, **macro),
            "recall": sk.recall_score(labels, guess, **macro),
            "f1": sk.f1_score(labels, guess, **macro),
            "auc": np.mean([sk.roc_auc_score(labels == k, probabilities[:, k], sample_weight=weight) for k in counted]),
        }
        assert {metric: values[column] for metric, values in ours.items()} == pytest.approx(theirs)


@pytest.mark.filterwarnings("error")
def test_a_figure_that_the_people_cannot_give_is_nan():
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8]])
    assert np.isnan(metric_value("auc", np.array([0, 0]), probabilities, [0, 1]))
    assert np.isnan(metric_value("auc", np.array([1, 1]), probabilities, [0]))
    assert metric_value("balanced_accuracy", np.array([0, 0]), probabilities, [0, 1]) == 0.5


def test_calibration_figures():
    labels, ill = np.array([1, 1, 1, 0, 0, 0]), np.array([0.95, 0.95, 0.25, 0.25, 0.95, 0.25])
    probabilities = np.c_[1 - ill, ill]
    assert brier_score(labels, probabilities) == pytest.approx(sk.brier_score_loss(labels, ill))
    assert calibration_error(labels, probabilities) == pytest.approx(((0.95 - 2 / 3) + (0.75 - 2 / 3)) / 2)


def test_corrected_and_plain_t_tests():
    corrected, plain = over_folds(DIFFERENCES, 5), over_folds(DIFFERENCES, 5, corrected=False)
    assert (corrected.value / corrected.error, corrected.p) == pytest.approx((2, 0.116117), abs=1e-6)
    assert (plain.value / plain.error, plain.p) == pytest.approx((3, 0.039942), abs=1e-6)


def test_more_seeds_are_not_more_people():
    assert over_folds(np.tile(DIFFERENCES, 1000), 5).error == pytest.approx(DIFFERENCES.std() / 2, rel=0.01)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, np.nan, 0.01]) == pytest.approx([0.6, np.nan, 0.02], nan_ok=True)


def test_clopper_pearson():
    assert clopper_pearson(39, 40) == pytest.approx((0.868, 0.999), abs=5e-4)


def test_a_perfect_score_still_has_an_interval():
    assert bounded_interval(Estimate(1, 0, 4), people=40) == pytest.approx((0.025 ** (1 / 40), 1))


def test_the_detectable_difference_is_the_textbook_one():
    assert Estimate(0, 0.01, 1e6).detectable == pytest.approx(0.0280, abs=1e-4)


def test_one_person_a_fold_is_not_certainty():
    labels, folds = np.arange(200) % 2, np.arange(200) // 40
    right = np.eye(2)[labels]
    once_wrong = np.where(np.arange(200)[:, None] % 40 == 0, 1 - right, right)
    one, other = (Scores(np.arange(200), 0 * folds, folds, labels, p, [0, 1], True) for p in (right, once_wrong))
    assert one.minus(other, "accuracy").p > 0.05
    assert one.minus(one, "accuracy").p == 1


def test_folds_that_agree_by_luck_do_not_shrink_the_detectable_difference():
    (labels, one), (_, other) = sample(0, size=100), sample(1, size=100)
    other = np.r_[other, other + np.random.default_rng(0).normal(0, 1e-3, other.shape)]
    rows = np.arange(200)
    one, other = (
        Scores(rows, 0 * rows, rows // 100, np.tile(labels, 2), p, [0, 1, 2], True) for p in (np.r_[one, one], other)
    )
    assert one.detectable(other, "auc") > 3 * one.minus(other, "auc").detectable


def test_slices_and_row_order_do_not_change_a_bootstrap():
    labels, probabilities = sample(0)
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(len(labels)), 10))
    by_person, by_slice = held_out(labels, probabilities), held_out(labels[order], probabilities[order], order)
    assert by_slice.interval("auc") == pytest.approx(by_person.interval("auc"))


def test_curves_agree_with_the_figures():
    scores = held_out(*sample(1, size=300))
    assert np.trapezoid(mean_roc(scores), dx=0.01) == pytest.approx(scores.pooled("auc"), abs=0.005)
    constant = held_out(np.repeat([0, 1], [75, 25]), np.tile([0.75, 0.25], (100, 1)))
    assert np.ravel(reliability(constant)) == pytest.approx([0.25, 0.25])


@pytest.mark.parametrize("split", ["cv", "test"])
def test_simulated_error_rates(split):
    simulation = runpy.run_path(str(SIMULATION))
    rates = simulation["simulate"](simulation["SCENARIOS"][0], split, trials=200)
    assert rates.rejected["auc"] <= 0.07
    assert rates.covered.min() >= 0.9


def test_a_true_difference_is_found():
    labels, probabilities = sample(0, size=300)
    guessing = np.random.default_rng(1).permutation(probabilities)
    assert held_out(labels, probabilities).minus(held_out(labels, guessing), "auc").p < 0.001


def test_the_package_and_its_metrics_import_little():
    code = "import sys, alzray.report.metrics; print({'pandas', 'pydantic', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=SIMULATION.parents[1]) == "set()\n"


def test_a_fold_without_a_class_does_not_flatter_the_majority():
    labels, folds = np.array([0, 1, 0, 1, 0, 0]), np.array([0, 0, 1, 1, 2, 2])
    majority = Scores(np.arange(6), 0 * folds, folds, labels, np.tile([1.0, 0], (6, 1)), [0, 1], True)
    assert majority.estimate("balanced_accuracy").value == 0.5
    assert majority.estimate("accuracy").value == pytest.approx(2 / 3)


@pytest.mark.parametrize("ill", [1, 2])
def test_one_or_two_patients_prove_nothing(ill):
    labels = np.repeat([0, 1], [3, ill])
    right, wrong = held_out(labels, np.eye(2)[labels]), held_out(labels, np.eye(2)[1 - labels])
    assert not right.minus(wrong, "auc").p < 0.01

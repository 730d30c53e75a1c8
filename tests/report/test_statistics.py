import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from alzray.evaluation.intervals import Estimate, bounded_interval, holm, plain_t
from alzray.evaluation.predictions import Predictions
from alzray.report.figures.predictions import mean_roc, reliability
from alzray.tasks.classification import Classification
from alzray.tasks.metrics import METRICS, brier_score, calibration_error, score_fits

ROOT = Path(__file__).parents[2]


def sample(seed, classes=3, size=60):
    """Rounded, so that scores tie."""
    generator = np.random.default_rng(seed)
    labels = np.arange(size) % classes
    return labels, (generator.dirichlet(np.ones(classes), size) + 0.3 * np.eye(classes)[labels]).round(1)


def task_of(probabilities):
    return Classification.of_classes(map(str, range(probabilities.shape[1])))


def held_out(labels, probabilities, subjects=None):
    """Two seeds that agree."""
    subjects = np.arange(len(labels)) if subjects is None else subjects
    seeds, twice = np.repeat([0, 1], len(labels)), np.tile(np.arange(len(labels)), 2)
    return Predictions(
        task_of(probabilities),
        subjects[twice],
        seeds,
        0 * seeds,
        labels[twice],
        probabilities[twice],
        np.unique(labels),
        False,
    )


def scikit_learn(labels, probabilities, counted):
    guess, macro = probabilities.argmax(axis=1), {"labels": counted, "average": "macro", "zero_division": 0}
    return {
        "accuracy": sk.accuracy_score(labels, guess),
        "balanced_accuracy": sk.recall_score(labels, guess, **macro),
        "precision": sk.precision_score(labels, guess, **macro),
        "recall": sk.recall_score(labels, guess, **macro),
        "f1": sk.f1_score(labels, guess, **macro),
        "auc": np.mean([sk.roc_auc_score(labels == k, probabilities[:, k]) for k in counted]),
    }


@pytest.mark.parametrize(("classes", "counted"), [(2, [0, 1]), (3, [0, 1, 2]), (4, [0, 1, 3])])
def test_scores_and_their_jackknife_agree_with_scikit_learn(classes, counted):
    (labels, probabilities), fits = sample(classes, classes), np.arange(60) // 35
    ours = {metric: score_fits(metric, fits, labels, probabilities, counted) for metric in METRICS}
    for row in (0, 1, 38, 59):
        own = fits == fits[row]
        whole = scikit_learn(labels[own], probabilities[own], counted)
        own[row] = False
        without = scikit_learn(labels[own], probabilities[own], counted)
        for metric, (scores, changes) in ours.items():
            assert scores[fits[row]] == pytest.approx(whole[metric])
            assert changes[row] == pytest.approx(whole[metric] - without[metric])


@pytest.mark.filterwarnings("error")
def test_a_score_that_the_subjects_cannot_give_is_nan():
    probabilities, fits = np.array([[0.9, 0.1], [0.2, 0.8]]), np.zeros(2, int)
    assert np.isnan(score_fits("auc", fits, np.array([0, 0]), probabilities, [0, 1])[0])
    assert np.isnan(score_fits("auc", fits, np.array([1, 1]), probabilities, [0])[0])
    assert score_fits("balanced_accuracy", fits, np.array([0, 0]), probabilities, [0, 1])[0] == 0.5


def test_a_macro_score_is_never_of_one_class_alone():
    for sizes in ([40, 2, 5], [40, 0, 4]):
        subjects = pd.DataFrame({"label": np.repeat(list("abc"), sizes)})
        assert Classification.of_classes("abc").counted_groups(subjects) == [0, 2]


def test_calibration_figures():
    labels, ill = np.array([1, 1, 1, 0, 0, 0]), np.array([0.95, 0.95, 0.25, 0.25, 0.95, 0.25])
    probabilities = np.c_[1 - ill, ill]
    assert brier_score(labels, probabilities) == pytest.approx(sk.brier_score_loss(labels, ill))
    assert calibration_error(labels, probabilities) == pytest.approx(((0.95 - 2 / 3) + (0.75 - 2 / 3)) / 2)


def test_the_papers_t_test():
    plain = plain_t(np.array([0.02, 0.04, 0, 0.06, 0.03]))
    assert (plain.value / plain.error, plain.p) == pytest.approx((3, 0.039942), abs=1e-6)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, np.nan, 0.01]) == pytest.approx([0.6, np.nan, 0.02], nan_ok=True)


def test_clopper_pearson():
    assert bounded_interval(Estimate(39 / 40, 0, 39), subjects=40) == pytest.approx((0.868, 0.999), abs=5e-4)


def test_a_perfect_score_still_has_an_interval():
    assert bounded_interval(Estimate(1, 0, 4), subjects=40) == pytest.approx((0.025 ** (1 / 40), 1))


def test_the_detectable_difference_is_the_textbook_one():
    assert Estimate(0, 0.01, 1e6).detectable == pytest.approx(0.0280, abs=1e-4)


def test_one_subject_a_fold_is_not_certainty():
    labels, folds = np.arange(200) % 2, np.arange(200) // 40
    right = np.eye(2)[labels]
    once_wrong = np.where(np.arange(200)[:, None] % 40 == 0, 1 - right, right)
    one, other = (
        Predictions(task_of(p), np.arange(200), 0 * folds, folds, labels, p, [0, 1], True) for p in (right, once_wrong)
    )
    assert one.minus(other, "accuracy").p > 0.05
    assert one.minus(one, "accuracy").p == 1


def test_folds_that_agree_by_luck_do_not_shrink_the_interval():
    (labels, one), (_, other) = sample(0, size=100), sample(1, size=100)
    rows = np.arange(200)
    one, other = (
        Predictions(task_of(p), rows, 0 * rows, rows // 100, np.tile(labels, 2), np.r_[p, p], [0, 1, 2], True)
        for p in (one, other)
    )
    assert one.minus(other, "auc").margin > 0.05
    assert 0.1 < np.diff(one.interval("auc")) < 0.25


def test_slices_and_row_order_do_not_change_an_interval():
    labels, probabilities = sample(0)
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(len(labels)), 10))
    by_subject, by_slice = held_out(labels, probabilities), held_out(labels[order], probabilities[order], order)
    assert by_slice.interval("auc") == pytest.approx(by_subject.interval("auc"), abs=0.003)


def test_curves_agree_with_the_figures():
    scores = held_out(*sample(1, size=300))
    assert np.trapezoid(*reversed(mean_roc(scores))) == pytest.approx(scores.mean("auc"), abs=0.005)
    constant = held_out(np.repeat([0, 1], [75, 25]), np.tile([0.75, 0.25], (100, 1)))
    assert np.ravel(reliability(constant)) == pytest.approx([0.25, 0.25])


def test_a_true_difference_is_found():
    labels, probabilities = sample(0, size=300)
    guessing = np.random.default_rng(1).permutation(probabilities)
    assert held_out(labels, probabilities).minus(held_out(labels, guessing), "auc").p < 0.001


def test_the_package_and_its_metrics_import_little():
    code = "import sys, alzray.evaluation.predictions; print({'pandas', 'pydantic', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT) == "set()\n"


def test_a_fold_without_a_class_does_not_flatter_the_majority():
    labels, folds = np.array([0, 1, 0, 1, 0, 0]), np.array([0, 0, 1, 1, 2, 2])
    majority = Predictions(
        Classification.of_classes("01"), np.arange(6), 0 * folds, folds, labels, np.tile([1.0, 0], (6, 1)), [0, 1], True
    )
    assert majority.mean("balanced_accuracy") == 0.5
    assert majority.mean("accuracy") == pytest.approx(2 / 3)


@pytest.mark.parametrize("ill", [1, 2])
def test_one_or_two_patients_prove_nothing(ill):
    labels = np.repeat([0, 1], [3, ill])
    right, wrong = held_out(labels, np.eye(2)[labels]), held_out(labels, np.eye(2)[1 - labels])
    assert not right.minus(wrong, "auc").p < 0.01

"""The threshold, the rates at it, the calibration slope and intercept, and net benefit."""

import numpy as np
import pytest
from scipy.special import expit

from alzray.evaluation.clinical import calibration, net_benefit, rate, threshold_at
from alzray.evaluation.predictions import Predictions
from alzray.tasks.classification import Classification

generator = np.random.default_rng(0)
RISK = generator.normal(size=120)
LABELS = (generator.random(120) < expit(RISK - 0.5)).astype(int)
STATED = expit(1.5 * RISK)
FOLDS = np.arange(120) % 4


def scored(labels=LABELS, stated=STATED, folds=0, seeds=1):
    """Every seed repeats the same predictions."""
    size = len(labels)
    return Predictions(
        Classification.of_classes(["well", "ill"]),
        np.tile(np.arange(size), seeds),
        np.arange(seeds).repeat(size),
        np.tile(np.broadcast_to(folds, size), seeds),
        np.tile(labels, seeds),
        np.tile(np.c_[1 - stated, stated], (seeds, 1)),
        [0, 1],
        cross_validated=np.ndim(folds) > 0,
    )


@pytest.mark.parametrize("negatives", [9, 12, 40])
def test_the_threshold_has_its_specificity_on_average(negatives):
    samples = np.random.default_rng(1).random((2000, negatives))  # so a threshold is its own specificity
    assert np.mean([threshold_at((list(own), []), 0.9) for own in samples]) == pytest.approx(0.9, abs=0.006)


def test_tied_subjects_stay_below_the_threshold_by_a_margin():
    assert threshold_at(([0.1] * 6 + [0.4] * 4, [0.4, 0.6, 0.9]), 0.9) == pytest.approx(0.5)
    assert threshold_at(([0.3] * 10, [0.3] * 10), 0.9) == pytest.approx(0.65)
    assert threshold_at(([0.0] * 10, [0.2]), 0.9) == pytest.approx(0.1)


def test_each_fold_is_called_at_its_own_threshold():
    thresholds = np.array([0.3, 0.5, 0.6, 0.8])
    called = thresholds[FOLDS] < STATED
    expected = {
        "sensitivity": called[LABELS == 1].mean(),
        "specificity": 1 - called[LABELS == 0].mean(),
        "ppv": LABELS[called].mean(),
        "npv": 1 - LABELS[~called].mean(),
    }
    for name, share in expected.items():
        value, low, high = rate(name, scored(folds=FOLDS), [([0, one], []) for one in thresholds], 0.9)
        assert 0 < low < value == pytest.approx(share) and value < high < 1


def test_a_threshold_from_fewer_negatives_widens_the_interval_of_sensitivity():
    few, many = (rate("sensitivity", scored(), [(list(np.arange(1, n) / n), [])], 0.8) for n in (10, 1000))
    assert few[0] == many[0]
    assert few[1] < many[1] - 0.02


def test_seeds_that_repeat_the_same_predictions_narrow_nothing():
    assert net_benefit(scored(seeds=3), 0.3) == pytest.approx(net_benefit(scored(), 0.3), abs=0.002)


def test_net_benefit_is_that_of_dcurves():
    values = [net_benefit(scored(folds=FOLDS), risk)[0] for risk in (0.1, 0.3, 0.5, 0.8)]
    assert values == pytest.approx([0.373148148, 0.267857143, 0.125, -0.083333333])


def test_the_calibration_is_that_of_statsmodels():
    assert calibration("calibration_slope", scored(folds=FOLDS))[0] == pytest.approx(0.84589188)
    assert calibration("calibration_intercept", scored(folds=FOLDS))[0] == pytest.approx(-0.50589636)


@pytest.mark.parametrize(
    "predictions",
    [
        scored(stated=expit(RISK / 10 + 2 * LABELS - 1)),
        scored(stated=LABELS.astype(float)),
        scored(stated=np.where(FOLDS == 0, 0.5, 0.2 + 0.6 * LABELS)),
        scored(stated=np.full(120, 0.4)),
        scored(stated=0.4 + FOLDS / 20, folds=FOLDS),
        scored(stated=0.4 + RISK / 1e4),
        scored(LABELS[:6], STATED[:6]),
    ],
    ids=["separated", "certain", "separated but for ties", "constant", "constant by fold", "nearly constant", "tiny"],
)
def test_a_slope_that_the_predictions_do_not_determine_is_blank(predictions):
    assert np.isnan(calibration("calibration_slope", predictions)).all()

"""Noise must not beat a constant, however small or narrow the folds are."""

import numpy as np
import pandas as pd
import pytest
from plans import plan_of
from sklearn.metrics import r2_score

import alzray
from alzray.evaluation.intervals import Estimate, interval_within
from alzray.evaluation.predictions import Predictions
from alzray.tasks.classification import Classification
from alzray.tasks.regression import Regression

pytestmark = pytest.mark.filterwarnings("error")


def dealt(labels, folds, seeds):
    """Stratified folds, by seed and subject."""
    order = np.random.default_rng(0).random((seeds, len(labels)))
    return np.array([np.lexsort([own, labels]).argsort() % folds for own in order])


def cross_validated(labels, folds, **learners):
    """A learner takes the mask of the training subjects, and gives everyone's prediction or probability."""
    parts = []
    for seed, fold_of in enumerate(folds):
        for name, learner in learners.items():
            values = np.empty(len(labels))
            for fold in np.unique(fold_of):
                values = np.where(fold_of == fold, learner(fold_of != fold), values)
            rows = {"variant": name, "seed": seed, "split": "cv", "fold": fold_of, "subject": range(len(labels))}
            if labels.dtype == float:
                rows |= {"label": labels, "prediction": values}
            else:
                rows |= {"label": labels.astype(str), "p_0": 1 - values, "p_1": values}
            parts.append(pd.DataFrame(rows))
    return pd.concat(parts)


def scores(rows, variant):
    if "prediction" in rows:
        return Predictions.of(rows[rows.variant == variant], Regression(""), [0])
    return Predictions.of(rows[rows.variant == variant], Classification.of_classes("01"), [0, 1])


@pytest.mark.parametrize(("metric", "kind"), [("auc", int), ("balanced_accuracy", int), ("correlation", float)])
def test_a_column_that_the_cohort_shows_no_slope_in_is_not_worse_than_a_constant(metric, kind):
    labels = np.repeat([0, 1], 80).astype(kind)
    column = np.tile(np.random.default_rng(0).normal(size=80), 2)
    rows = cross_validated(
        labels,
        dealt(labels, 5, seeds=10),
        noise=lambda train: 0.5 + column * np.mean(column[train] * (labels[train] - 0.5)),
        constant=lambda train: 0.5,
    )
    result = alzray.compare(rows, "noise", "constant", metric=metric)
    assert result.low < result.difference < -0.03 and result.high > 0


def test_a_model_that_is_steadily_wrong_is_still_worse_than_the_majority():
    labels = np.repeat([0, 1], 80)
    wrong = 0.5 - 0.1 * (labels - 0.5 + np.random.default_rng(0).normal(size=160))
    rows = cross_validated(labels, dealt(labels, 5, seeds=3), wrong=lambda train: wrong, majority=lambda train: 0.5)
    assert alzray.compare(rows, "wrong", "majority").p < 0.001


@pytest.mark.parametrize(("folds", "bias"), [(120, 1 / 2), (40, 1 / 6), (60, 0), (5, 0)])
def test_guessing_does_not_beat_a_majority_that_runs_against_its_fold(folds, bias):
    labels = np.repeat([0, 1], 60)
    guess = np.tile([0.3, 0.7], 60)
    rows = cross_validated(
        labels, dealt(labels, folds, seeds=2), guess=lambda train: guess, majority=lambda train: labels[train].mean()
    )
    result = alzray.compare(rows, "guess", "majority", metric="accuracy")
    assert result.difference == pytest.approx(bias) and result.p > 0.2
    majority = scores(rows, "majority")
    assert majority.fold_bias("accuracy") == pytest.approx(bias) and majority.interval("accuracy")[1] > 0.5


def test_guessing_does_not_beat_the_majority_on_sites_of_one_class():
    sites = np.arange(120) // 10
    labels = sites % 2
    guess = np.tile([0.3, 0.7], 60)
    rows = cross_validated(labels, [sites], guess=lambda train: guess, majority=lambda train: labels[train].mean())
    assert alzray.compare(rows, "guess", "majority", metric="accuracy").p > 0.2
    assert np.isnan(alzray.compare(rows, "guess", "majority").p)


def test_the_mean_does_not_beat_a_median_that_runs_against_its_fold():
    labels = np.repeat([0.0, 1], 20)
    rows = cross_validated(labels, [np.arange(40)], mean=lambda _: 0.5, median=lambda train: np.median(labels[train]))
    result = alzray.compare(rows, "mean", "median")
    assert result.difference == -0.5 and result.p > 0.2


def test_seeds_that_leave_the_same_one_out_add_no_certainty():
    labels = np.repeat([0, 1], [25, 15])
    guess = np.random.default_rng(0).random(40)
    rows = cross_validated(labels, dealt(labels, 40, seeds=3), guess=lambda _: guess, majority=lambda _: 0.4)
    one, three = (alzray.compare(rows[rows.seed < seeds], "guess", "majority", metric="accuracy") for seeds in (1, 3))
    assert three.margin == pytest.approx(one.margin, rel=0.05)


def test_subjects_of_folds_without_a_score_add_no_certainty():
    labels = np.arange(60) % 2
    folds = np.r_[0, 0, 1, 1, 2:58]
    rows = cross_validated(labels, [folds], lucky=lambda train: labels, majority=lambda train: 0.5)
    result = alzray.compare(rows, "lucky", "majority")
    assert result.difference == 0.5 and result.p > 0.2


def test_identical_calls_do_not_rule_out_every_difference():
    labels = np.repeat([0, 1], [70, 30])
    rows = cross_validated(labels, dealt(labels, 5, seeds=1), timid=lambda train: 0.35, majority=lambda train: 0.3)
    result = alzray.compare(rows, "timid", "majority", metric="accuracy")
    assert result.p == 1 and result.high == pytest.approx(0.02, abs=0.001)


def test_narrow_and_small_sites_do_not_decide_r2_or_the_correlation():
    generator = np.random.default_rng(0)
    sites = np.repeat(np.arange(6), [40, 40, 40, 40, 30, 3])
    ages = np.array([40, 50, 60, 45, 21, 70])[sites] + np.array([12, 12, 12, 12, 0.2, 9])[sites] * generator.normal(
        size=193
    )
    guesses = ages + generator.normal(0, 6, 193)
    model = scores(cross_validated(ages, [sites], model=lambda train: guesses), "model")
    low, high = model.interval("r2")
    assert model.mean("r2") == pytest.approx(r2_score(ages, guesses))
    assert 0.3 < low < model.mean("r2") < high < 1
    wide = [np.corrcoef(ages[sites == site], guesses[sites == site])[0, 1] for site in range(4)]
    assert model.mean("correlation") == pytest.approx(np.mean(wide))


def test_an_interval_from_two_sites_stays_within_sight():
    estimate = Estimate(0, 1.5, freedom=1)
    low, high = interval_within(estimate, -np.inf, 1)
    assert low == pytest.approx(1 - np.e * estimate.margin) and 0.99 < high < 1


@pytest.mark.parametrize(("task", "metric"), [("nc_vs_ad", "auc"), ({"predict": "Age"}, "correlation")])
def test_folds_without_any_score_are_refused_with_a_number_that_does(task, metric):
    everyone = len(plan_of(task=task).development_scans)
    with pytest.raises(alzray.InputError, match=r"Set evaluation.folds to \d+ or fewer") as refusal:
        plan_of(task=task, evaluation={"folds": everyone, "metric": metric})
    enough = int(str(refusal.value).split("folds to ")[1].split()[0])
    assert enough >= 5
    assert plan_of(task=task, evaluation={"folds": enough, "metric": metric}).splits[enough - 1].fold == enough - 1

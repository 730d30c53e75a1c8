"""How often alzray's paired tests and intervals are wrong, where the truth is known.

    python benchmarks/statistics_simulation.py [--trials 2000]

Each trial draws a cohort from Gaussian classes and trains two nearest-centroid models. Each model has a block of
features of its own; the blocks are correlated and equally informative, so neither model is truly better. The
predictions go through `Scores`, as those of a real run do. Exits with 1 if a target is missed.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from alzray.report.metrics import weighted_metrics
from alzray.report.scores import Scores
from alzray.report.statistics import ALPHA

METRICS = ("auc", "balanced_accuracy", "accuracy", "f1")
FEATURES, FOLDS = 5, 5
MOST_REJECTED, LEAST_COVERED = 0.07, 0.90


@dataclass(frozen=True)
class Scenario:
    name: str
    pool: tuple[int, ...]  # people per class; the test has a quarter as many
    gap: float  # between neighbouring classes, in standard deviations
    seeds: int = 1
    wobble: float = 0  # noise on the learnt weights, as a network's training has


SCENARIOS = (
    Scenario("2 classes, AUC 0.75", (80, 80), 1.0),
    Scenario("2 classes, AUC 0.96", (80, 80), 2.5),
    Scenario("2 classes, 80 against 24", (80, 24), 1.6),
    Scenario("3 classes", (80, 56, 24), 1.0),
    Scenario("no signal", (80, 80), 0.0),
    Scenario("noisy training", (80, 80), 1.4, wobble=0.3),
    Scenario("noisy training, 3 seeds", (80, 80), 1.4, seeds=3, wobble=0.3),
    Scenario("10 seeds", (80, 80), 1.0, seeds=10),
)


def draw(sizes, gap, generator):
    """Labels, and features by model and person."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = generator.normal(size=(3, len(labels), FEATURES)) / np.sqrt(2)
    return labels, noise[0] + noise[1:] + labels[:, None] * gap / np.sqrt(FEATURES)


def train(features, labels, wobble, generator):
    centroids = np.array([features[labels == k].mean(axis=0) for k in np.unique(labels)])
    centroids += generator.normal(0, wobble / np.sqrt(2), centroids.shape)
    offset = np.log(np.bincount(labels)) - np.square(centroids).sum(axis=1) / 2
    return lambda unseen: softmax(unseen @ centroids.T + offset, axis=1)


def scores_of(labels, by_seed, folds, cross_validated):
    seeds = len(by_seed)
    return Scores(
        subjects=np.tile(np.arange(len(labels)), seeds),
        seeds=np.repeat(np.arange(seeds), len(labels)),
        folds=np.ravel(folds),
        labels=np.tile(labels, seeds),
        probabilities=np.concatenate(by_seed),
        counted=np.unique(labels),
        cross_validated=cross_validated,
    )


def true_figures(model, population):
    labels, features = population
    figures = weighted_metrics(labels, model(features[0]), np.unique(labels), np.ones((len(labels), 1)))
    return np.array([figures[metric][0] for metric in METRICS])


def cross_validate(scenario, population, generator):
    """Both models' scores, and the true figures of one fold's model."""
    labels, features = draw(scenario.pool, scenario.gap, generator)
    folds = np.empty((scenario.seeds, len(labels)), int)
    predicted = np.empty((2, scenario.seeds, len(labels), len(scenario.pool)))
    for seed in range(scenario.seeds):
        folds[seed, np.lexsort([generator.random(len(labels)), labels])] = np.arange(len(labels)) % FOLDS
        for fold, side in np.ndindex(FOLDS, 2):
            scored = folds[seed] == fold
            model = train(features[side, ~scored], labels[~scored], scenario.wobble, generator)
            predicted[side, seed, scored] = model(features[side, scored])
    return [scores_of(labels, own, folds, True) for own in predicted], true_figures(model, population)


def refit_and_test(scenario, population, generator):
    """The same on test people. The bootstrap speaks of the models as trained, so both get the same weights."""
    labels, features = draw(scenario.pool, scenario.gap, generator)
    models = [train(features[0], labels, scenario.wobble, generator) for _ in range(scenario.seeds)]
    return score_held_out(scenario, [models, models], population, generator)


def train_apart_and_test(scenario, population, generator):
    """Equal recipes, but two trainings. These models do differ, by luck, so the targets do not apply."""
    labels, features = draw(scenario.pool, scenario.gap, generator)
    models = [[train(own, labels, scenario.wobble, generator) for _ in range(scenario.seeds)] for own in features]
    return score_held_out(scenario, models, population, generator)


def score_held_out(scenario, models, population, generator):
    labels, features = draw([size // 4 for size in scenario.pool], scenario.gap, generator)
    folds = np.zeros((scenario.seeds, len(labels)), int)
    pair = [scores_of(labels, [model(features[side]) for model in models[side]], folds, False) for side in (0, 1)]
    return pair, np.mean([true_figures(model, population) for model in models[0]], axis=0)


TRIALS = {"cv": cross_validate, "test": refit_and_test, "apart": train_apart_and_test}


def simulate(scenario, split, trials):
    """For each metric, the share of trials that rejected, and the share whose interval held the true figure."""
    generator = np.random.default_rng(0)
    population = draw([size * 40 for size in scenario.pool], scenario.gap, generator)
    rejected, intervals, truths = [], [], []
    for _ in range(trials):
        (one, other), truth = TRIALS[split](scenario, population, generator)
        rejected.append([one.minus(other, metric).p < ALPHA for metric in METRICS])
        intervals.append([one.interval(metric) for metric in METRICS])
        truths.append(truth)
    # Cross-validation estimates what the recipe gives on average, over all cohorts of this size.
    truths = np.mean(truths, axis=0) if split == "cv" else np.array(truths)
    low, high = np.moveaxis(intervals, 2, 0)
    covered = (low <= truths) & (truths <= high)
    return pd.DataFrame({"rejected": np.mean(rejected, axis=0), "covered": covered.mean(axis=0)}, index=METRICS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    rates = pd.concat({(split, s.name): simulate(s, split, trials) for split in ("cv", "test") for s in SCENARIOS})
    apart = pd.concat({("apart", s.name): simulate(s, "apart", trials) for s in SCENARIOS if s.wobble})
    print((100 * pd.concat([rates, apart])).unstack(sort=False).round(1).to_string())
    return int(rates.rejected.max() > MOST_REJECTED or rates.covered.min() < LEAST_COVERED)


if __name__ == "__main__":
    raise SystemExit(main())

"""How often alzray's tests and intervals are wrong, and how often they find a true gap, where the truth is known.

    python benchmarks/statistics_simulation.py [--trials 1000] [--seed 0] [--only WORDS]

Each trial draws a cohort, and trains two equal recipes and a weaker one on its folds and on all of it, each apart
from the others (statistics_cohorts.py). The predictions go through `Scores`, as those of a real run do. Exits with 1
if a target is missed.
"""

import argparse

import numpy as np
import pandas as pd
from statistics_cohorts import Scenario, draw, run_seed

from alzray.evaluation.intervals import ALPHA
from alzray.evaluation.scores import Scores

METRICS = ("auc", "balanced_accuracy")
SEEDS = (1, 3, 10)
MOST_FALSE = 0.07
LEAST_COVERED = 0.90
MOST_FORECAST_ERROR = 0.20
SCENARIOS = (
    Scenario("Stable"),
    Scenario("No signal", features=20, signal=0),
    Scenario("Overfit", features=40, signal=0.45),
    Scenario("AUC near 1", gap=3.5, signal=1),
    Scenario("Noisy training", features=20, noise=1),
    Scenario("Noise shared by a seed's folds", features=20, noise=1, noise_per_seed=True),
    Scenario("Three classes, 80:56:24", (80, 56, 24), gap=1.1),
    Scenario("Nearest neighbours", learner="neighbours"),
    Scenario("Random hidden layer", learner="network"),
    Scenario("Folds by site, 5 sites", sites=5),
    Scenario("Folds by site, 12 sites", sites=12),
)


def scores_of(labels, folds, probabilities, development=None):
    """From folds by seed and subject, and probabilities by seed, subject and class."""
    seeds, subjects, classes = probabilities.shape
    return Scores(
        subjects=np.tile(np.arange(subjects), seeds),
        seeds=np.repeat(np.arange(seeds), subjects),
        folds=np.broadcast_to(folds, (seeds, subjects)).ravel(),
        labels=np.tile(labels, seeds),
        predictions=probabilities.reshape(-1, classes),
        counted=range(classes),
        cross_validated=development is None,
        development=development,
    )


def trial(scenario, generator, metrics, seed_counts):
    """A row for each split, metric and number of seeds."""
    development = draw(scenario, scenario.sizes, generator)
    test = draw(scenario, [size // 4 for size in scenario.sizes], generator)
    runs = [run_seed(scenario, development, test.views, generator) for _ in range(max(seed_counts))]
    folds, in_folds, on_test = map(np.array, zip(*runs, strict=True))
    for seeds in seed_counts:
        cv = [scores_of(development.labels, folds[:seeds], own) for own in in_folds[:seeds].swapaxes(0, 1)]
        held_out = [scores_of(test.labels, 0, on_test[:seeds, recipe], own) for recipe, own in enumerate(cv)]
        for split, (one, equal, weaker) in {"cv": cv, "test": held_out}.items():
            for metric in metrics:
                gap = one.minus(weaker, metric)
                (low, high) = one.interval(metric)
                yield {
                    **{"split": split, "metric": metric, "seeds": seeds},
                    **{"false": one.minus(equal, metric).p < ALPHA, "power": gap.p < ALPHA and gap.difference > 0},
                    **{"score": one.mean(metric), "score_low": low, "score_high": high},
                    **{"gap": gap.difference, "gap_low": gap.low, "gap_high": gap.high},
                    **{"margin": gap.margin, "forecast": gap.margin_with(max(seed_counts))},
                }


def add_coverage(rows):
    for name in ("score", "gap"):
        # What a recipe truly gives is its mean over all cohorts of this size.
        truth = rows.groupby(["split", "metric"])[name].transform("mean")
        rows[f"{name}_covered"] = truth.between(rows[f"{name}_low"], rows[f"{name}_high"])


def simulate(scenario, trials, seed=0, metrics=METRICS, seed_counts=SEEDS):
    """By split, metric and seeds: the rates, and the error of the margin that was forecast for the most seeds."""
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame(row for _ in range(trials) for row in trial(scenario, generator, metrics, seed_counts))
    add_coverage(rows)
    columns = ["false", "power", "score_covered", "gap_covered", "gap", "margin", "forecast"]
    rates = rows.groupby(["split", "metric", "seeds"])[columns].mean()
    real = rates.margin.groupby(["split", "metric"]).transform("last")
    return rates.assign(forecast_error=rates.forecast / real - 1).drop(columns="forecast")


def read_options(usage):
    parser = argparse.ArgumentParser(description=usage.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="The scenarios whose names hold these words.")
    return parser.parse_args()


def print_rates(scenarios, simulate_one, options):
    """Each chosen scenario's rates. Returns them all, with the most false findings and the least coverage."""
    parts = []
    for scenario in scenarios:
        if options.only in scenario.name:
            parts.append(simulate_one(scenario, options.trials, options.seed))
            print(f"\n{scenario.name}, in per cent\n{(100 * parts[-1]).round(1).to_string()}", flush=True)
    rates = pd.concat(parts)
    false = rates.false.max()
    covered = rates[["score_covered", "gap_covered"]].min(axis=None)
    return rates, false, covered


def main():
    rates, false, covered = print_rates(SCENARIOS, simulate, read_options(__doc__))
    forecast = rates.forecast_error.abs().max()
    print(f"\nAt worst: {false:.1%} false findings, {covered:.1%} coverage, a forecast {forecast:.1%} off.")
    return int(false > MOST_FALSE or covered < LEAST_COVERED or forecast > MOST_FORECAST_ERROR)


if __name__ == "__main__":
    raise SystemExit(main())

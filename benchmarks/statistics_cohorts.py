"""Simulated cohorts and learners, for statistics_simulation.py.

Three recipes read their own noisy views of one hidden severity. The first two views are equally informative, so
those recipes are equal. The third is weaker.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

FOLDS = 5
INFORMATIVE = 3
STRENGTHS = np.array([1, 1, 0.5])


@dataclass(frozen=True)
class Scenario:
    name: str
    sizes: tuple[int, ...] = (80, 80)  # subjects per class in the development set; the test has a quarter as many
    features: int = 8
    signal: float = 0.6
    gap: float = 1.4  # in severity, between neighbouring classes
    shared: float = 0.6  # the share of their noise that the views have in common
    learner: str = "ridge"
    noise: float = 0  # on the learnt weights, relative to their size
    noise_per_seed: bool = False  # every fit of a seed has the same, as where they start from the same weights
    sites: int = 0  # folds leave whole sites out, and each view is better at some sites than at others


@dataclass(frozen=True)
class Subjects:
    labels: np.ndarray
    views: np.ndarray  # by recipe, subject and feature
    sites: np.ndarray


def draw(scenario, sizes, generator):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    severity = scenario.gap * (labels - labels.mean()) + generator.normal(size=len(labels))
    noise = generator.normal(size=(1 + len(STRENGTHS), len(labels), scenario.features))
    views = np.sqrt(scenario.shared) * noise[0] + np.sqrt(1 - scenario.shared) * noise[1:]
    strength = np.tile(scenario.signal * STRENGTHS[:, None], len(labels))
    sites = np.zeros(len(labels), int)
    if scenario.sites:
        sites = generator.integers(scenario.sites, size=len(labels))
        strength *= generator.uniform(0.2, 1.8, (len(STRENGTHS), scenario.sites))[:, sites]
    views[:, :, :INFORMATIVE] += (strength * severity)[:, :, None]
    return Subjects(labels, views, sites)


def deal(scenario, subjects, generator):
    """Each subject's fold."""
    if scenario.sites:
        return (generator.permutation(scenario.sites) % FOLDS)[subjects.sites]
    folds = np.empty(len(subjects.labels), int)
    folds[np.lexsort([generator.random(len(folds)), subjects.labels])] = np.arange(len(folds)) % FOLDS
    return folds


def train_and_predict(scenario, train, labels, unseen, generator):
    """Probabilities by recipe, unseen subject and class."""
    targets = np.eye(len(scenario.sizes))[labels]
    if scenario.learner == "neighbours":
        distances = np.square(train).sum(axis=2)[:, None] - 2 * unseen @ train.mT
        nearest = np.argpartition(distances, 9, axis=2)[:, :, :9]
        return targets[nearest].mean(axis=2)
    if scenario.learner == "network":  # one hidden layer, which keeps its random starting weights
        first = generator.normal(size=(len(train), scenario.features, 12)) / np.sqrt(scenario.features)
        train = np.maximum(train @ first, 0)
        unseen = np.maximum(unseen @ first, 0)
    centre = train.mean(axis=1, keepdims=True)
    train = train - centre
    weights = np.linalg.solve(train.mT @ train + 50 * np.eye(train.shape[2]), train.mT @ targets)
    size = np.sqrt(np.square(weights).mean(axis=(1, 2), keepdims=True))
    weights += scenario.noise * size * generator.normal(size=weights.shape)
    return softmax(4 * ((unseen - centre) @ weights + targets.mean(axis=0)), axis=2)


def run_seed(scenario, development, held_out, generator):
    """One seed's folds, its cross-validated probabilities, and those of its refit for the held-out subjects."""
    own_seed = generator.integers(2**32)

    def predict(trained_on, unseen):
        luck = np.random.default_rng(own_seed) if scenario.noise_per_seed else generator
        return train_and_predict(
            scenario, development.views[:, trained_on], development.labels[trained_on], unseen, luck
        )

    folds = deal(scenario, development, generator)
    probabilities = np.empty((len(STRENGTHS), len(folds), len(scenario.sizes)))
    for fold in np.unique(folds):
        probabilities[:, folds == fold] = predict(folds != fold, development.views[:, folds == fold])
    return folds, probabilities, predict(slice(None), held_out)

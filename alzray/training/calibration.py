"""Calibrates a network's probabilities, by scaling its logits' distance from those of the training prevalence."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from torch import Tensor

from alzray.tasks.task import Calibration, Task
from alzray.training.fit_inputs import TARGET, FitInputs

# Positive and bounded, so that a small validation set can neither turn a ranking round nor make a network certain.
SLOPES = np.geomspace(0.05, 3, 40)


def calibrated_task(fit: FitInputs, validation_outputs: Tensor) -> Task:
    """The fit's task with a slope from its validation set or, for a refit, from its folds."""
    task = fit.task
    targets = fit.train.values(TARGET)
    weights = np.ones(task.outputs)
    if fit.recipe.training.class_weights == "balanced":
        weights = task.balanced_weights(targets)
    counts = weights * np.bincount(targets, minlength=task.outputs) + 0.5  # a class may have no training sample
    log_prevalence = tuple(np.log(counts / counts.sum()).tolist())
    if fit.slope_of_folds:
        return replace(task, calibration=Calibration(fit.slope_of_folds, log_prevalence))

    scored = fit.validation.arrays[TARGET]
    labels = fit.validation.values(TARGET)
    _, first, scan, samples = np.unique(scored.rows, return_index=True, return_inverse=True, return_counts=True)
    log_likelihoods = []
    for slope in SLOPES:
        predictions = replace(task, calibration=Calibration(slope, log_prevalence)).predictions(validation_outputs)
        of_label = np.bincount(scan, predictions.numpy()[np.arange(len(labels)), labels]) / samples
        log_likelihoods.append(weights[labels[first]] @ np.log(of_label.clip(1e-12)))
    # The posterior mean. Among twenty subjects, the likeliest slope is often an extreme one.
    return replace(task, calibration=Calibration(float(softmax(log_likelihoods) @ SLOPES), log_prevalence))

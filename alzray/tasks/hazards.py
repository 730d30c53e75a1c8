"""Cause-specific hazards in bins of time, and Cox regression. A row of `targets` starts with a time and an event."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

STEPS = 4  # bins up to each horizon, and after the last
PRIOR_EVENTS = 0.1  # in each bin, so that an empty one has a hazard


def life_table(targets: ndarray, horizons: Sequence[float], causes: int) -> tuple[ndarray, ndarray]:
    """For how much of each bin a subject was at risk, and in which their event fell: (subjects, causes, bins) each.

    The bins follow from the horizons alone, so a saved model holds no subject's time. The last has no end.
    """
    times, events = targets[:, :2].T
    last = horizons[-1]
    bins = np.arange(STEPS * (len(horizons) + 1))
    places = np.interp(times, [0, *horizons], bins[::STEPS]) + STEPS * (1 - last / times.clip(last))
    own_bin = np.ceil(places) - 1
    # As in an actuary's table, an event counts as in the middle of its bin. Scheduled visits would put all at the end.
    places = np.where((events > 0) & (times <= last), own_bin + 0.5, places)
    at_risk = (places[:, None, None] - bins).clip(0, 1).repeat(causes, axis=1)
    is_cause = events[:, None] == np.arange(1, causes + 1)
    return at_risk, is_cause[:, :, None] & (own_bin[:, None, None] == bins)


def log_baseline(at_risk: ndarray, happened: ndarray, log_ratios: ndarray) -> ndarray:
    """Breslow's baseline hazard by cause and bin, from a life table and each subject's log hazard ratio by cause."""
    exposure = np.einsum("scb,sc->cb", at_risk, np.exp(log_ratios))
    events = happened.sum(axis=0) + PRIOR_EVENTS
    exposure_per_event = exposure.sum(axis=1, keepdims=True) / events.sum(axis=1, keepdims=True)
    return np.log(events / (exposure + PRIOR_EVENTS * exposure_per_event))


def cox_weights(values: ndarray, targets: ndarray, alpha: float = 1.0) -> ndarray:
    """Maximises Cox's partial likelihood, with Breslow's rule for ties, less `alpha / 2` times the squared weights."""
    from scipy.optimize import minimize

    level = np.unique_inverse(targets[:, 0]).inverse_indices
    happened = targets[:, 1]
    events = np.bincount(level, happened)

    def loss_and_gradient(weights: ndarray) -> tuple[float, ndarray]:
        scores = values @ weights
        scores = (scores - scores.max()).clip(-500)  # so that no risk set rounds to nothing
        ratios = np.exp(scores)
        at_risk = np.bincount(level, ratios)[::-1].cumsum()[::-1]
        expected = ratios * (events / at_risk).cumsum()[level]
        loss = events @ np.log(at_risk) - happened @ scores + alpha / 2 * weights @ weights
        return loss, (expected - happened) @ values + alpha * weights

    return minimize(loss_and_gradient, np.zeros(values.shape[1]), jac=True, method="L-BFGS-B", tol=1e-10).x

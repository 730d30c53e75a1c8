"""Whether a network trained, from its losses. No held-out score enters this."""

import math
from typing import Any

import numpy as np
import pandas as pd

TRAINED = "trained"
DID_NOT_TRAIN = "did not train"
CUT_SHORT = "stopped while still improving"
LEAST_FIT = 0.03  # the share of the loss of guessing by which a training loss must fall below it
LEAST_GAIN = 0.01  # the share by which both losses fall in the last quarter of a fit that is still improving


def judge_fit(history: pd.DataFrame, guessing: float, linear: float, ran_out_of_patience: bool) -> dict[str, Any]:
    """Says how one fit went.

    Args:
        history: Its `train_loss` and `stop_loss` in each epoch.
        guessing: The best training loss that needs no training, or NaN if that is unknown.
        linear: The training loss of a linear model if the network reads only the table, or else NaN.
        ran_out_of_patience: Whether early stopping ended it.
    """
    training = history.train_loss.to_numpy()
    validation = history.stop_loss.to_numpy()
    lowest = training.min()
    # A few columns without signal cannot be memorised as images can, so there is nothing more to fit.
    fits_the_table = lowest < linear + LEAST_FIT * abs(linear)
    return {
        "not_trained": not fits_the_table and lowest > guessing - LEAST_FIT * abs(guessing),
        "still_improving": not ran_out_of_patience and _still_falls(training) and _still_falls(validation),
        "epochs": len(training),
        "first_loss": training[0],
        "lowest_loss": lowest,
        "guessing_loss": guessing,
        "validation_loss": validation.min(),
    }


def summarise_fits(fits: list[dict[str, Any]]) -> dict[str, Any]:
    """A network's `state`, which is that of most of its fits, with their counts and their median losses."""
    table = pd.DataFrame(fits)
    counts = table[["not_trained", "still_improving"]].sum()
    state = TRAINED
    if 2 * counts["not_trained"] > len(fits):
        state = DID_NOT_TRAIN
    elif 2 * counts["still_improving"] > len(fits):
        state = CUT_SHORT
    return {"state": state, "fits": len(fits), **table.median(skipna=False), **counts}


def _still_falls(losses: np.ndarray) -> bool:
    """Whether the last quarter of the epochs lowered the loss. A single epoch cannot show that it has ended."""
    before = losses[: -math.ceil(len(losses) / 4)]
    return not len(before) or losses.min() < before.min() - LEAST_GAIN * abs(before.min())

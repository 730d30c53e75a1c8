"""Whether a network trained, from its losses. No held-out score enters this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

TRAINED = "trained"
DID_NOT_TRAIN = "did not train"
CUT_SHORT = "stopped while still improving"
LEAST_FIT = 0.03  # the share of the loss of guessing by which a training loss must fall below it
LEAST_GAIN = 0.01  # the share by which both losses fall in the last quarter of a fit that is still improving


@dataclass(frozen=True)
class FitLosses:
    training: np.ndarray  # by epoch
    validation: np.ndarray
    guessing: float  # the best training loss that needs no training; NaN in run folders of format 1 and 2
    ran_out_of_patience: bool
    linear: float | None = None  # the training loss of a linear model, if the network reads only the table

    @property
    def did_not_train(self) -> bool:
        # A few columns without signal cannot be memorised as images can, so there is nothing more to fit.
        if self.linear is not None and self.training.min() < self.linear + LEAST_FIT * abs(self.linear):
            return False
        return bool(self.training.min() > self.guessing - LEAST_FIT * abs(self.guessing))

    @property
    def was_improving(self) -> bool:
        return not self.ran_out_of_patience and _still_falls(self.training) and _still_falls(self.validation)


@dataclass(frozen=True)
class TrainingSummary:
    """Of a variant, by most of its fits. The losses are medians over them."""

    state: str
    fits: int
    not_trained: int
    still_improving: int
    epochs: float
    first_loss: float
    lowest_loss: float
    guessing_loss: float
    validation_loss: float  # its lowest

    @classmethod
    def of(cls, fits: Sequence[FitLosses]) -> Self:
        not_trained = sum(fit.did_not_train for fit in fits)
        still_improving = sum(fit.was_improving for fit in fits)
        state = TRAINED
        if 2 * not_trained > len(fits):
            state = DID_NOT_TRAIN
        elif 2 * still_improving > len(fits):
            state = CUT_SHORT
        values = [
            (len(fit.training), fit.training[0], fit.training.min(), fit.guessing, fit.validation.min()) for fit in fits
        ]
        return cls(state, len(fits), not_trained, still_improving, *np.median(values, axis=0).tolist())


def _still_falls(losses: np.ndarray) -> bool:
    """A single epoch cannot show that it has ended."""
    before = losses[: len(losses) - math.ceil(len(losses) / 4)]
    return not len(before) or bool(losses.min() < before.min() - LEAST_GAIN * abs(before.min()))

"""What an epoch trains on, and at which rate."""

import math

import numpy as np
import pandas as pd

from alzray.config.recipe import Training


def learning_rate(settings: Training, step: int, steps_per_epoch: int) -> float:
    """Steps count from 0, over all epochs."""
    warmup_steps = round(settings.warmup * steps_per_epoch)
    if step < warmup_steps:
        return settings.lr * (step + 1) / (warmup_steps + 1)
    if settings.schedule == "constant":
        return settings.lr
    progress = (step - warmup_steps) / (settings.epochs * steps_per_epoch - warmup_steps)
    return settings.lr * (1 + math.cos(math.pi * progress)) / 2


def epoch_order(scans: np.ndarray, slices_per_scan: int | None, seed: int) -> np.ndarray:
    """The samples of one epoch, shuffled. `scans` gives each sample's scan."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(scans))
    if slices_per_scan is None:
        return order
    drawn_before = pd.Series(order).groupby(scans[order]).cumcount().to_numpy()
    return rng.permutation(order[drawn_before < slices_per_scan])

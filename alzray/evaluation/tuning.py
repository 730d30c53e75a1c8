"""How a variant chooses among its candidates: by nested cross-validation, in a ring of folds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from alzray.tasks.metric_info import METRIC_INFO

if TYPE_CHECKING:
    from alzray.config.sweep import Metric


def ring(folds: int) -> list[tuple[int, int]]:
    """The two folds that each inner fit leaves out. Its score on one of them serves the other's choice."""
    return [(fold, (fold + 1) % folds) for fold in range(folds)]


def best_candidate(scores: Sequence[float], metric: Metric) -> int:
    """The place of the best score. A tie goes to the first, and NaN loses."""
    gains = METRIC_INFO[metric].sign * np.array(scores)
    return int(np.nan_to_num(gains, nan=-np.inf).round(12).argmax())

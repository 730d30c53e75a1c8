"""How long a refit trains, since it has no validation set."""

import math
from collections.abc import Sequence
from statistics import median


def refit_epochs(best_epochs: Sequence[int]) -> int:
    """From the best epoch of each of its folds."""
    return math.ceil(median(best_epochs))

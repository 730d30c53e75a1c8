"""Gradient-boosted trees by XGBoost (Chen and Guestrin, 2016)."""

import warnings
from functools import partial
from typing import Any

from alzray.errors import require_extra

require_extra("xgboost", "For `model.estimator: xgboost`", "xgboost")

from xgboost import Booster, XGBClassifier, XGBRegressor  # noqa: E402

ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "seed": "random_state",
    "nthread": "n_jobs",
}

classifier = partial(XGBClassifier, n_jobs=1)  # fits run side by side, a core each
# With XGBoost's default of 1, a regression's leaves describe single subjects.
regressor = partial(XGBRegressor, n_jobs=1, min_child_weight=5)


def further_options(options: dict[str, Any]) -> dict[str, str]:
    """Those that XGBoost uses, with the classes' name for each. It has no list, but it warns of the unused ones."""
    options = {key: value for key, value in options.items() if not key.endswith("_constraints")}  # they need data
    with warnings.catch_warnings(record=True, action="always") as said:
        Booster(options | {"num_feature": 1, "num_class": 1, "validate_parameters": 1, "verbosity": 1}).save_config()
    unused = " ".join(map(str, said))
    return {option: option for option in options if f'"{option}"' not in unused} | ALIASES

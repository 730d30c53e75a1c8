"""Gradient-boosted trees by LightGBM (Ke and others, 2017)."""

from functools import partial

from lightgbm import LGBMClassifier, LGBMRegressor
from lightgbm.basic import _ConfigAliases

classifier = partial(LGBMClassifier, n_jobs=1, verbose=-1)  # fits run side by side, a core each
regressor = partial(LGBMRegressor, n_jobs=1, verbose=-1)


def further_options(options: object) -> dict[str, str]:
    """Every name that LightGBM knows, with the classes' name for it, whose default would otherwise win."""
    arguments = classifier().get_params()
    groups = _ConfigAliases._get_all_param_aliases().values()
    return {alias: max(aliases, key=arguments.__contains__) for aliases in groups for alias in aliases}

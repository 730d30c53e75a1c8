"""The five tree ensembles of NeuroNet-AD's feature vote (section 4.2)."""

from typing import Literal

import numpy as np


def importances(
    role: Literal["Classifier", "Regressor"], values: np.ndarray, targets: np.ndarray, seed: int
) -> np.ndarray:
    """Each ensemble's importance of each column."""
    import lightgbm
    import xgboost
    from sklearn import ensemble

    voters = [
        getattr(ensemble, f"RandomForest{role}")(),
        getattr(xgboost, f"XGB{role}")(n_jobs=1),
        getattr(lightgbm, f"LGBM{role}")(n_jobs=1, verbose=-1),
        getattr(ensemble, f"ExtraTrees{role}")(),
        getattr(ensemble, f"AdaBoost{role}")(),
    ]
    return np.nan_to_num(
        [one.set_params(random_state=seed).fit(values, targets).feature_importances_ for one in voters]
    )

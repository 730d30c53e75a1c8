"""NeuroNet-AD's feature selection (section 4.2): five tree ensembles rank the features, and the ranks vote."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.cohort.cohort import Feature


def vote_shares(importances: np.ndarray) -> np.ndarray:
    """From (models, features): each feature's sum of 1/rank, normalised. Ties share their mean rank."""
    from scipy.stats import rankdata  # a worker never votes, and is spared the import

    votes = (1 / rankdata(-importances, axis=1)).sum(axis=0)
    return np.asarray(votes / votes.sum())


def vote(features: Sequence[Feature], train: pd.DataFrame, targets: np.ndarray, seed: int) -> pd.Series:
    """Each feature's share of the vote, best first. `targets` are class indices, or a regression's values."""
    # The ensembles' random draws follow the columns' positions, so those must not be the table's.
    features = sorted(features, key=lambda feature: feature.name)
    transform = TableTransform.fit(features, train)
    numbers = transform.transform(train)
    starts = np.cumsum([0, *(len(column.mean) for column in transform.columns)])[:-1]
    if targets.dtype.kind == "f":
        importances = _importances(_regressors(seed), numbers, targets)
        explained = np.square(numbers.T @ (targets - targets.mean()))
    else:
        classes = np.unique(targets, return_inverse=True)[1]
        importances = _importances(_classifiers(seed), numbers, classes)
        explained = pd.DataFrame(numbers).groupby(classes).transform("mean").to_numpy().var(axis=0)
    shares = vote_shares(np.add.reduceat(importances, starts, axis=1))
    separation = np.maximum.reduceat(explained, starts)  # settles a tied vote
    order = np.lexsort((-separation, -shares.round(12)))
    return pd.Series(shares[order], index=[features[i].name for i in order])


def _importances(ensembles: Sequence[Any], numbers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.nan_to_num([ensemble.fit(numbers, targets).feature_importances_ for ensemble in ensembles])


def _classifiers(seed: int) -> Sequence[Any]:
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, RandomForestClassifier
    from xgboost import XGBClassifier

    return (
        RandomForestClassifier(random_state=seed),
        XGBClassifier(random_state=seed, n_jobs=1),
        LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1),
        ExtraTreesClassifier(random_state=seed),
        AdaBoostClassifier(random_state=seed),
    )


def _regressors(seed: int) -> Sequence[Any]:
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import AdaBoostRegressor, ExtraTreesRegressor, RandomForestRegressor
    from xgboost import XGBRegressor

    return (
        RandomForestRegressor(random_state=seed),
        XGBRegressor(random_state=seed, n_jobs=1),
        LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1),
        ExtraTreesRegressor(random_state=seed),
        AdaBoostRegressor(random_state=seed),
    )

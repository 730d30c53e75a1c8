"""Whether columns together determine a label: a sparse linear or logistic regression, cross-validated."""

import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from alzray.tasks.audit.scores import DETERMINES_LABEL

FEWEST_SUBJECTS = 10  # of a class, and of the rest
MOST_SUBJECTS = 1000  # likewise. More would take long, and show a leak no better
FOLDS = 5
MOST_TERMS = 60
SEPARATOR = "\x1f"  # in a term's name, between columns and codes


@threadpool_limits.wrap(1)  # on matrices this small, further threads only spin
def determining_columns(values: pd.DataFrame, target: pd.Series) -> list[str]:
    """A set of columns that determines the target, and of which none can be spared. Often none."""
    is_drawn = target.sample(frac=1, random_state=0).groupby(target > target.mean()).cumcount() < MOST_SUBJECTS
    values, target = values.loc[is_drawn], target.loc[is_drawn]
    columns = _columns_of_model(values, target)
    for name in reversed(columns):
        if name in columns:
            columns = _columns_of_model(values[columns].drop(columns=name), target) or columns
    return sorted(columns)


def _columns_of_model(values: pd.DataFrame, target: pd.Series) -> list[str]:
    """The columns of a model that determines the target, if there is one.

    It tries a sum of numbers, codes and gaps; of logarithms, as for a ratio; and if few, of products and ties.
    """
    if values.empty:
        return []
    terms = pd.get_dummies(values, prefix_sep=SEPARATOR).join(values.isna().add_suffix(SEPARATOR)).astype(float)
    terms = terms.loc[:, (terms.nunique() > 1) & (terms.ne(0).sum() > 2)]
    labels = target.to_numpy()
    used = _determining_terms(terms, labels)
    if not used:
        logarithms = np.log(terms.loc[:, terms.min() > 0])
        used = _determining_terms(logarithms, np.log(labels) if labels.min() > 0 else labels)
    if not used and terms.shape[1] <= MOST_TERMS:
        pairs = [
            combine(terms.loc[:, name:], terms[name], axis=0).add_prefix(name + SEPARATOR)
            for combine in (pd.DataFrame.mul, pd.DataFrame.eq)
            for name in terms
        ]
        used = _determining_terms(pd.concat([terms, *pairs], axis=1), labels)
    complete = values.dropna(axis=1, thresh=len(values) // 2).dropna()
    if not used and len(values) / 2 <= len(complete) < len(values):  # filled gaps blur a small difference
        return _columns_of_model(complete, target[complete.index])
    return [name for name in dict.fromkeys(SEPARATOR.join(used).split(SEPARATOR)) if name in values]


def _determining_terms(terms: pd.DataFrame, labels: np.ndarray) -> list[str]:
    """The terms that determine the labels, if any. Each fold chooses its own, so that none fits by chance."""
    from sklearn import linear_model, metrics  # here, since it takes a second

    if terms.empty or not _are_enough(labels):
        return []
    filled = ((terms - terms.mean()) / terms.std()).fillna(0).to_numpy()
    folds = labels.argsort(kind="stable").argsort() % FOLDS
    model, metric = linear_model.LinearRegression(), metrics.r2_score
    if labels.dtype == bool:
        model, metric = linear_model.LogisticRegression(C=100, solver="liblinear"), metrics.roc_auc_score
    # Until their fold comes they are perfect, so the score only falls, and most searches end after one fold.
    predictions = np.where(labels, 1e9, -1e9) if labels.dtype == bool else labels.astype(float)
    used: list[str] = []
    for fold in range(FOLDS):
        train = folds != fold
        chosen = _select(filled[train], labels[train])
        if not chosen:
            return []
        known = terms.iloc[:, chosen].notna().all(axis=1).to_numpy()  # gaps in a leaking column must not hide it
        if known.mean() < 0.5 or not _are_enough(labels[known]):
            known = np.ones_like(known)
        rows = filled[:, chosen]
        model.fit(rows[train & known], labels[train & known])
        predictions[~train] = np.where(known, rows @ model.coef_.ravel() + model.intercept_, np.nan)[~train]
        scored = ~np.isnan(predictions)
        if metric(labels[scored], predictions[scored]) < DETERMINES_LABEL:
            return []
        used.extend(terms.columns[chosen])
    return used


def _are_enough(labels: np.ndarray) -> bool:
    return bool(np.bincount(labels > labels.mean(), minlength=2).min() >= FEWEST_SUBJECTS)


def _select(terms: np.ndarray, labels: np.ndarray) -> list[int]:
    """Least angle regression, then backward elimination of terms no stronger than the best of so many by chance."""
    from sklearn.linear_model import lars_path

    terms = terms - terms.mean(axis=0)
    labels = labels - labels.mean()
    with warnings.catch_warnings(action="ignore"):  # of terms that repeat each other
        chosen = list(lars_path(terms, labels / labels.std(), max_iter=min(MOST_TERMS, len(labels) // 2))[1])
    while chosen:
        kept = terms[:, chosen]
        inverse = np.linalg.pinv(kept.T @ kept, hermitian=True)
        weights = inverse @ (labels @ kept)
        variance = np.var(labels - kept @ weights, ddof=len(chosen)) + 1e-9 * labels.var()
        t_squared = weights**2 / inverse.diagonal() / variance
        if t_squared.min() > 2 * np.log(terms.shape[1]):
            break
        del chosen[t_squared.argmin()]
    return chosen

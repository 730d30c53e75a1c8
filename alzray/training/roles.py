"""A fit's subjects → the samples of its training, validation and held-out sets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from alzray.inputs.samples import Samples
from alzray.plan.fits import Fit, Plan


class Roles(NamedTuple):
    train: Samples
    validation: Samples
    held_out: Samples


def roles_of(fit: Fit, plan: Plan, *, per_slice: bool, validates: bool = True) -> Roles:
    """Every scan of the training subjects, and the others' first. Unless it `validates`, it trains on both sets."""
    split = fit.split
    scans = plan.scans[plan.scan_columns]
    if fit.recipe and fit.recipe.is_control:  # these draw among all of the fit's subjects, and no others
        scans = _of(scans, (*split.train, *split.validation, *split.held_out))
    if fit.recipe and fit.recipe.control.permute_labels:
        scans = _permuted(scans, list(plan.task.label_columns), split.seed)
    if fit.recipe and fit.recipe.control.split_slices:
        return _split_by_sample(Samples.of(scans, per_slice=per_slice), fit)

    train = split.train
    validation = split.validation
    if not validates:
        train += validation
        validation = ()
    elif fit.protocol == "paper" and split.kind == "cv":
        validation = split.held_out
    first = scans.drop_duplicates("subject")
    return Roles(
        train=Samples.of(_of(scans, train), per_slice=per_slice),
        validation=Samples.of(_of(first, validation), per_slice=per_slice),
        held_out=Samples.of(_of(first, split.held_out), per_slice=per_slice),
    )


def with_given_images(roles: Roles, fit: Fit, labelled: pd.DataFrame) -> Roles:
    """The same samples, each pointing to the image that `image.given` deals to it."""
    assert fit.recipe
    if fit.recipe.image.given == "own":
        return roles
    rng = np.random.default_rng([fit.split.seed, fit.split.fold])
    dealt = []
    for samples in roles:
        if fit.recipe.image.given == "constant":
            donors = roles.train.scans.iloc[np.zeros(len(samples.scans), int)]
            position = np.zeros_like(samples.position)
        else:
            donors = shuffled_within_sites(labelled.loc[samples.scans.index], rng)[samples.scans.columns]
            position = samples.position % donors["slices"].to_numpy()[samples.owner]
        # A donor may serve twice, and is listed once.
        distinct = donors[~donors.index.duplicated()]
        dealt.append(Samples(distinct, distinct.index.get_indexer(donors.index)[samples.owner], position))
    return Roles(*dealt)


def shuffled_within_sites(scans: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """For each scan, one of another subject from the same site. A subject's scans all come from one donor."""
    first = scans.drop_duplicates("subject")
    sites = first["site"].where(first["site"].duplicated(keep=False))  # sites of one subject are pooled
    donor_of: dict[str, str] = {}
    for _, subjects in first["subject"].groupby(sites, dropna=False):
        order = rng.permutation(subjects.tolist())
        donor_of.update(zip(order, np.roll(order, 1), strict=True))  # so that nobody keeps their own
    by_subject = scans.groupby("subject")
    rows = []
    for subject, visit in zip(scans["subject"], by_subject.cumcount(), strict=True):
        of_donor = by_subject.indices[donor_of[subject]]
        rows.append(of_donor[visit % len(of_donor)])
    return scans.iloc[rows]


def _of(scans: pd.DataFrame, subjects: Iterable[str]) -> pd.DataFrame:
    """`isin` would make an Arrow scalar of each name, which takes longer than a baseline's whole fit."""
    wanted = set(subjects)
    return scans[np.array([subject in wanted for subject in scans["subject"].tolist()], dtype=bool)]


def _permuted(scans: pd.DataFrame, labels: list[str], seed: int) -> pd.DataFrame:
    first = scans.drop_duplicates("subject")
    permuted = first[labels].iloc[np.random.default_rng(seed).permutation(len(first))]
    return scans.drop(columns=labels).join(permuted.set_axis(first["subject"]), on="subject")


def _split_by_sample(samples: Samples, fit: Fit) -> Roles:
    """The mistake behind many published accuracies, kept only as a control."""
    order = np.random.default_rng(fit.split.seed).permutation(len(samples))
    held_out = np.arange(len(samples)) % fit.evaluation.folds == fit.split.fold
    others = order[~held_out]
    validation_size = max(1, round(len(others) * fit.evaluation.stop_fraction))
    return Roles(
        train=samples.subset(np.sort(others[validation_size:])),
        validation=samples.subset(np.sort(others[:validation_size])),
        held_out=samples.subset(np.sort(order[held_out])),
    )

"""Changing a held-out subject's values, site and images changes no other prediction of that fold."""

from dataclasses import replace

import numpy as np
import pytest
from plans import COHORT, fit_inputs

from alzray.training.shared_device import train_fits

TABLE = {"backbone": "none", "estimator": "logistic"}
FROZEN = {"backbone": "plain_cnn", "freeze": "all"}
NETWORK = {"backbone": "none"}
COMBAT = {"harmonize": "combat"}
BOTH = COMBAT | {"adjust": ["Age", "Education"]}
TRANSFORMS = {
    "imputing and scaling": {"model": TABLE},
    "PCA": {"model": TABLE, "clinical": {"pca": 0.8}},
    "the vote": {"model": TABLE, "clinical": BOTH | {"select": 3}},
    "adjust": {"model": TABLE, "clinical": {"adjust": ["Sex", "Education", "site"]}},
    "ComBat": {"model": TABLE, "clinical": COMBAT},
    "the voxel scaler": {"model": TABLE | {"backbone": "voxels", "options": {"C": 1}}},
    "the feature scaler": {"model": TABLE | FROZEN},
    "ComBat on frozen features": {"model": TABLE | FROZEN, "clinical": COMBAT},
    "a head on frozen features": {"model": FROZEN, "clinical": BOTH, "augmentation": {"views": 1}},
    "a linear model's outputs": {"model": NETWORK, "clinical": BOTH | {"encoder": "logistic"}},
    "sentences": {"model": NETWORK, "clinical": BOTH | {"encoder": "text"}},
}


def predictions(folder, cohort, sections):
    fit = fit_inputs(folder, cohort, **sections)
    train_fits([fit], lambda event: None)
    return fit.folder.predictions().set_index("subject").filter(regex="^p_")


def changed(cohort, subject, rng):
    """All that is known of the subject, but for their label, is far off, new or missing."""
    (row,) = cohort.scans.index[cohort.scans["subject"] == subject]
    scans, values, pixels = cohort.scans.copy(), cohort.values.copy(), cohort.pixels.copy()
    numbers = ["Age", "Education", "Weight", "Mood", "Memory", "HeadVolume"]
    values.loc[row, numbers] = rng.normal(0, 1e4, len(numbers))
    values.loc[row, rng.choice(numbers[:-1])] = np.nan
    values.loc[row, "Sex"] = {"F": "M", "M": "F"}[values.loc[row, "Sex"]]
    site = rng.choice([*sorted(set(scans["site"]) - {scans.loc[row, "site"]}), "new", None])
    scans.loc[row, ["age", "sex", "site"]] = [*values.loc[row, ["Age", "Sex"]], site]
    first = scans.loc[row, "first_slice"]
    pixels[first : first + 2] = rng.integers(256, size=pixels[:2].shape)
    return replace(cohort, scans=scans, values=values, pixels=pixels)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(TRANSFORMS)))
def test_no_other_prediction_changes(tmp_path, seed, name):
    rng = np.random.default_rng(seed)
    volumes = tuple(replace(one, volume=one.volume or one.name == "Weight") for one in COHORT.features)
    cohort = replace(COHORT, features=volumes, scans=COHORT.scans.assign(site=rng.choice(["a", "b"], 70)))
    before = predictions(tmp_path / "before", cohort, TRANSFORMS[name])
    subject = rng.choice(before.index)
    after = predictions(tmp_path / "after", changed(cohort, subject, rng), TRANSFORMS[name])
    assert list(before.index[(before != after).any(axis=1)]) == [subject]

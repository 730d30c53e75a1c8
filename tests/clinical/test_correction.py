"""ComBat and the adjustment for covariates, on a matrix and in a plan."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plans import COHORT, fit_inputs, fits_of, plan_of

from alzray.clinical.correction import Correction
from alzray.cohort.cohort import OWN_COLUMNS, Feature
from alzray.errors import InputError
from alzray.plan.covariates import Covariates

AGE, SEX, _ = OWN_COLUMNS
COMBAT = Covariates(kept=(AGE, SEX), combat=True)
TABLE = {"backbone": "none", "estimator": "logistic"}
HARMONIZE = {"harmonize": "combat"}


def invented():
    """Four measures, the covariates and the sites of thirty subjects."""
    rng = np.random.RandomState(0)
    sites = pd.Series(np.repeat(["a", "b", "c"], [6, 10, 14]))
    values = pd.DataFrame({"age": rng.uniform(60, 90, 30), "sex": rng.choice(["F", "M"], 30)})
    place = sites.factorize()[0]
    measures = rng.normal(size=(30, 4)) * rng.uniform(0.5, 2, (3, 4))[place] + rng.normal(size=(3, 4))[place]
    return pd.DataFrame(measures + values[["age"]].to_numpy() / 10), values, sites


def corrected(measures, values, sites, covariates=COMBAT):
    saved = Correction.fit(measures, values, sites, covariates).model_dump_json()
    gain, offset = Correction.model_validate_json(saved).factors(values, sites)
    return measures * gain + offset


def test_combat_gives_the_values_of_neurocombat():
    """Those of neuroCombat 0.2.12, with sex and age as covariates."""
    expected = [[7.7409, 7.5928, 7.2184, 7.2744], [10.0252, 6.3879, 7.18, 7.2402], [9.7342, 6.3179, 6.343, 6.1499]]
    assert corrected(*invented()).loc[[0, 6, 29]].to_numpy() == pytest.approx(np.array(expected), abs=1e-4)


def test_adjusting_leaves_each_measure_the_residuals_of_its_own_subjects():
    measures, values, sites = invented()
    measures.loc[[0, 7, 20], [1, 2]] = np.nan
    measures.loc[[8, 9], 3] = np.nan
    after = corrected(measures, values, sites, Covariates((AGE, SEX), removes_site=True))
    assert after.isna().equals(measures.isna())
    design = pd.get_dummies(values.assign(site=sites), dtype=float)
    for name in measures:
        known = measures[name].dropna()
        residuals = known - design.loc[known.index] @ np.linalg.lstsq(design.loc[known.index], known)[0]
        assert (after[name] - after[name].mean()).dropna().to_numpy() == pytest.approx(residuals, abs=1e-6)


def test_a_tiny_a_missing_and_an_unseen_site_stay_as_they_are_and_are_not_saved():
    measures, values, sites = invented()
    sites[[27, 28, 29]] = ["pair", "pair", None]
    measures.loc[:3, 0] = np.nan  # two of the first site's subjects have this measure
    correction = Correction.fit(measures, values, sites, COMBAT)
    assert list(correction.sites) == ["a", "b", "c"]
    assert [row[0] for row in correction.sites["a"]] == [0, 1]
    gain, offset = correction.factors(values[:4], pd.Series(["pair", None, "new", "b"]))
    assert (gain[:3], offset[:3]) == (pytest.approx(1), pytest.approx(0))
    assert (gain[3] != 1).all()


@pytest.mark.parametrize("site", ["only", None])
@pytest.mark.parametrize("width", [1, 4])
def test_one_site_or_none_with_gaps_in_the_covariates(site, width):
    measures, values, sites = invented()
    values = values.assign(age=values["age"].mask(values.index < 9), sex=np.nan)
    after = corrected(measures.iloc[:, :width], values, pd.Series(site, sites.index, dtype="str"))
    assert after.to_numpy() == pytest.approx(measures.iloc[:, :width].to_numpy(), abs=0.1)


@pytest.mark.parametrize("combat", [False, True])
def test_a_constant_and_a_copy_of_a_removed_column_become_constant(combat):
    measures, values, sites = invented()
    measures = measures.assign(constant=0.1, months=values["age"] * 12)
    after = corrected(measures, values, sites, Covariates((AGE,), combat=combat))
    assert after.nunique().tolist() == [30, 30, 30, 30, 1, 1]


def with_scans(**columns):
    return replace(COHORT, scans=COHORT.scans.assign(**columns))


@pytest.mark.parametrize(
    ("cohort", "sections", "message"),
    [
        (with_scans(site=None), {"clinical": HARMONIZE}, "no site to remove.*`site:`"),
        (with_scans(site=COHORT.scans["diagnosis"]), {"clinical": HARMONIZE}, "site gives the label away"),
        (COHORT, {"clinical": HARMONIZE | {"use": "Mood"}}, "nothing to harmonize.*`volumes: "),
        (COHORT, {"clinical": {"adjust": "Age", "use": "Sex"}}, "nothing to adjust"),
        (COHORT, {"clinical": {"adjust": "CDR"}}, "'CDR', which is the label or defines it"),
        (COHORT, {"clinical": {"adjust": "age"}, "task": {"predict": "Age"}}, "'age', which is the label"),
        (COHORT, {"clinical": {"adjust": "Wieght"}}, "clinical.adjust names 'Wieght'.*Weight"),
        (COHORT, {"clinical": HARMONIZE, "model": {}}, "needs fixed features"),
        (COHORT, {"clinical": HARMONIZE, "model": {"freeze": "all"}}, "needs fixed features"),
        (COHORT, {"clinical": HARMONIZE, "model": TABLE | {"backbone": "voxels"}}, "needs fixed features"),
    ],
)
def test_refusals(cohort, sections, message):
    with pytest.raises(InputError, match=message):
        fits_of(plan_of(cohort, **{"model": TABLE} | sections))


@pytest.mark.parametrize(
    ("cohort", "sections", "kept"),
    [
        (COHORT, {}, "age and sex"),
        (COHORT, {"task": {"predict": "Age"}}, "sex"),
        (COHORT, {"clinical": HARMONIZE | {"adjust": "Age"}}, "sex"),
        (with_scans(sex=np.where(COHORT.scans["diagnosis"] == "NC", "F", "M")), {}, "age"),
        (with_scans(age=np.where(COHORT.scans["diagnosis"] == "NC", 0, 40) + COHORT.scans["age"]), {}, "sex"),
    ],
)
def test_combat_keeps_age_and_sex_unless_one_is_the_target(cohort, sections, kept):
    fit = fits_of(plan_of(cohort, **{"model": TABLE, "clinical": HARMONIZE} | sections))[0]
    assert fit.key_parts["kept by ComBat"] == kept


@pytest.mark.parametrize("column", ["site", "age", "sex"])
def test_sites_ages_and_sexes_are_in_the_key_of_those_fits_alone_that_use_them(column):
    other = with_scans(**{column: np.roll(COHORT.scans[column], 1)})
    for clinical, count in (({}, 1), (HARMONIZE, 2), ({"adjust": column}, 2)):
        plans = (plan_of(cohort, model=TABLE, clinical=clinical) for cohort in (COHORT, other))
        assert len({fits_of(plan)[0].configuration for plan in plans}) == count


@pytest.mark.parametrize("given", ["slice", "bag"])
def test_frozen_features_lose_a_sites_brightness(tmp_path, given):
    is_dim = np.arange(70) % 2 == 0
    pixels = np.where(is_dim.repeat(2)[:, None, None], COHORT.pixels // 2, COHORT.pixels)
    cohort = replace(with_scans(site=np.where(is_dim, "dim", "bright")), pixels=pixels)
    sections = {"model": {"freeze": "all"}, "image": {"input": given}, "augmentation": {"views": 1}}
    gaps = []
    for clinical in ({}, HARMONIZE):
        fit = fit_inputs(tmp_path, cohort, clinical=clinical, **sections)
        features = fit.held_out.values("images").reshape(len(fit.held_out), -1)
        dim = fit.held_out_rows["subject"].isin(cohort.scans["subject"][is_dim])
        gaps.append(np.linalg.norm(features[dim].mean(axis=0) - features[~dim].mean(axis=0)))
    assert gaps[1] < gaps[0] / 5  # the rest is the chance of 28 held-out subjects


def test_an_adjusted_column_is_no_input_and_leaves_no_trace_in_the_numbers(tmp_path):
    site = Feature("Site", "site", "category")
    values = COHORT.values.assign(Site=COHORT.scans["site"])
    cohort = replace(COHORT, values=values, features=(*COHORT.features, site))
    sections = {"model": TABLE, "clinical": {"adjust": ["age", "HeadVolume", "Site"], "drop": ["Sex", "Education"]}}
    fit = fit_inputs(tmp_path, cohort, fold=-1, **sections)
    assert [feature.name for feature in fit.inputs[1].table.features] == ["Memory", "Mood", "Weight"]
    plan = plan_of(cohort, **sections)
    named = pd.get_dummies(values.loc[plan.development_scans.index, ["Age", "HeadVolume", "Site"]], dtype=float)
    assert (named / named.std()).to_numpy().T @ fit.train.arrays["clinical"].values == pytest.approx(0, abs=1e-3)
    assert "Age" in [feature.name for feature in plan.baselines()["clinical_only"][0].features]

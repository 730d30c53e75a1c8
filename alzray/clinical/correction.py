"""Removes covariates and sites from a matrix of measures.

Each measure has a linear model: a mean, a slope for each covariate, and a shift for each site. ComBat (Johnson and
others, 2007) adds a scale for each site, and shrinks a site's shifts and scales towards those of its other measures.
"""

from typing import Self

import numpy as np
from pandas import DataFrame, Series
from pandas.api.types import is_numeric_dtype
from pydantic import BaseModel

from alzray.clinical.table import TableTransform
from alzray.cohort.names import grouped
from alzray.plan.covariates import Covariates

FEWEST_SUBJECTS = 5  # of a site or a category. The effect of a smaller one would show its subjects' values
RIDGE = 1e-8  # so that a covariate which repeats another, or the site, has a slope
ROUNDING = 1e-6  # of a measure's largest value
ITERATIONS = 10

Row = list[float]  # a value per measure


class Correction(BaseModel, frozen=True):
    """The fitted model, as plain values that a saved model can carry in JSON."""

    covariates: TableTransform
    is_kept: list[bool]  # for each of its outputs
    slopes: list[Row]  # likewise
    mean: Row
    varies: list[bool]  # beyond what the model explains. Any other measure becomes its mean
    sites: dict[str, tuple[Row, Row]]  # each one's shifts and scales

    @classmethod
    def fit(cls, measures: DataFrame, values: DataFrame, sites: Series, covariates: Covariates) -> Self:
        """Learns from the measures, the covariates' values and the sites, each with a row per training subject."""
        sites = common(sites) if covariates.has_site else Series(np.nan, sites.index)
        values = values.assign(**{one.name: common(values[one.name]) for one in covariates.columns})
        table = TableTransform.fit(covariates.columns, values)
        design = table.transform(values)
        slopes = _slopes(DataFrame(design, sites.index), measures, sites)
        unexplained = measures - design @ slopes
        mean = unexplained.mean()
        spread = _centred(unexplained, sites).std(ddof=0)
        varies = spread > ROUNDING * measures.abs().max()  # or scaling would blow up its rounding errors

        by_site = ((unexplained - mean) / spread.where(varies)).groupby(sites)
        count = by_site.count().T
        shifts = by_site.mean().T.where(count >= FEWEST_SUBJECTS)
        variances = count * 0 + 1
        if covariates.combat:
            shifts, variances = _shrunk(count, shifts, by_site.var().T.where(count >= FEWEST_SUBJECTS))
        return cls(
            covariates=table,
            is_kept=[column.feature in covariates.kept for column in table.columns for _ in column.mean],
            slopes=slopes * [varies],
            mean=mean,
            varies=varies,
            sites={site: ((shifts[site] * spread).fillna(0), variances[site].fillna(1) ** 0.5) for site in count},
        )

    def factors(self, values: DataFrame, sites: Series) -> tuple[np.ndarray, np.ndarray]:
        """A gain and an offset for each row and measure, from that row alone. An unknown site has no effect."""
        width = len(self.mean)
        design = self.covariates.transform(values)
        slopes = np.reshape(self.slopes, (-1, width))
        no_effect = [0] * width, [1] * width
        shift, scale = np.reshape([self.sites.get(site, no_effect) for site in sites], (-1, 2, width)).swapaxes(0, 1)
        gain = self.varies / scale
        kept = self.mean + design * self.is_kept @ slopes
        return gain, kept - gain * (self.mean + design @ slopes + shift)


def common(values: Series) -> Series:
    """Blanks the categories that few subjects have, and a number that is known for few."""
    groups = values.notna() if is_numeric_dtype(values) else values
    return values.where(values.groupby(groups).transform("size") >= FEWEST_SUBJECTS)


def _centred(table: DataFrame, sites: Series) -> DataFrame:
    """Subjects without a site are one group."""
    return table - table.groupby(sites, dropna=False).transform("mean")


def _slopes(design: DataFrame, measures: DataFrame, sites: Series) -> np.ndarray:
    """(covariates, measures): by least squares within sites, over the subjects who have the measure."""
    centred = _centred(measures, sites).to_numpy().T
    slopes = np.zeros((design.shape[1], len(centred)))
    for alike in grouped((gaps.tobytes(), place) for place, gaps in enumerate(np.isnan(centred))).values():
        known = ~np.isnan(centred[alike[0]])
        x = _centred(design[known], sites).to_numpy()
        slopes[:, alike] = np.linalg.solve(x.T @ x + RIDGE * np.eye(len(slopes)), x.T @ centred[alike].T[known])
    return slopes


def _shrunk(count: DataFrame, own_mean: DataFrame, own_variance: DataFrame) -> tuple[DataFrame, DataFrame]:
    """ComBat's parametric empirical Bayes estimates of the sites' means and variances. All are (measures, sites)."""
    variance = own_variance = own_variance.replace(0, 1)
    # The priors are a normal and an inverse gamma distribution, with the moments of each site's measures.
    weight = count * own_mean.var()
    prior_count = 2 + 2 * own_variance.mean() ** 2 / own_variance.var()
    for _ in range(ITERATIONS):
        mean = (weight * own_mean + variance * own_mean.mean()) / (weight + variance)
        squares = (count - 1) * own_variance + count * (own_mean - mean) ** 2
        variance = (squares + prior_count * own_variance.mean()) / (count + prior_count)
    return mean.fillna(own_mean), variance.fillna(own_variance)  # a single measure gives no prior

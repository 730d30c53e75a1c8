"""What `clinical.harmonize` and `clinical.adjust` do to a model's table and frozen features."""

from typing import Self

import numpy as np
from pandas import DataFrame, Series
from pydantic import BaseModel

from alzray.clinical.correction import FEWEST_SUBJECTS, Correction, common
from alzray.clinical.table import Column, fit_columns
from alzray.cohort.cohort import Feature
from alzray.cohort.names import grouped, value_key
from alzray.inputs.samples import ScanData
from alzray.plan.covariates import Covariates


class Corrections(BaseModel, frozen=True):
    """Without those settings it is empty, and changes nothing."""

    of_table: list[tuple[list[str], Correction]] = []  # each with the names of its measures
    of_images: dict[str, Correction] = {}  # by the image's name
    # Those measures and the covariates as they were read, which is how a new cohort must have them.
    raw: dict[str, Column] = {}
    covariates: list[Column] = []
    sites: list[str] | None = None  # those whose effects are removed, if any are meant to be

    @classmethod
    def fit(cls, features: tuple[Feature, ...], train: ScanData, covariates: Covariates) -> Self:
        """Fits the table's. ComBat is for the measures of the scan, and `adjust` for all numbers."""
        if not any(covariates):
            return cls()
        train = _once_per_site(train)
        values = train.values
        sites = _sites(train.scans)
        corrected = []
        groups = []
        for one in features:
            own = covariates if one.volume else Covariates(covariates.removed, covariates.removes_site)
            if any(own) and one.kind == "number" and values[one.name].count() >= FEWEST_SUBJECTS:
                groups.append((own, one.name))
                corrected.append(one)
        alike = grouped(groups).items()
        return cls(
            of_table=[(names, Correction.fit(values[names], values, sites, own)) for own, names in alike],
            raw={column.feature.name: column for column in fit_columns(corrected, values)},
            covariates=[Column.fit(one, common(values[one.name])) for one in covariates.columns],
            sites=common(sites).dropna().unique() if covariates.has_site else None,
        )

    def with_image(
        self, name: str, outputs: np.ndarray, owner: np.ndarray, train: ScanData, covariates: Covariates
    ) -> Self:
        """Also fits that of an image's frozen features, on each training scan's mean without augmentation."""
        plain = outputs[..., 0, :].reshape(-1, outputs.shape[-1])
        by_slice = DataFrame(plain, train.scans.index[owner].repeat(len(plain) // len(owner)), dtype=float)
        train = _once_per_site(train._replace(scans=train.scans[train.has(name)]))
        by_scan = by_slice[plain.any(axis=1)].groupby(level=0).mean().reindex(train.scans.index)
        correction = Correction.fit(by_scan, train.values, _sites(train.scans), covariates)
        return self.model_copy(update={"of_images": self.of_images | {name: correction}})

    def table(self, data: ScanData) -> ScanData:
        """The scans with corrected values. Measures that the vote has dropped may be absent."""
        table = data.table
        for names, correction in self.of_table:
            gain, offset = correction.factors(data.values, _sites(data.scans))
            corrected = data.values.reindex(columns=names) * gain + offset
            table = corrected.join(table.drop(columns=names, errors="ignore"))
        return data._replace(table=table)

    def image_factors(self, name: str, data: ScanData) -> np.ndarray:
        """(2, scans, width): the gain and the offset of each scan's frozen features."""
        return np.array(self.of_images[name].factors(data.values, _sites(data.scans)), np.float32)

    def site_stays(self, scans: DataFrame) -> list[bool]:
        """For each scan, whether its site is meant to be removed, but is missing or had too few training subjects."""
        if self.sites is None:
            return [False] * len(scans)
        return [site not in self.sites for site in _sites(scans)]


def _sites(scans: DataFrame) -> Series:
    """Spelt as in any other table."""
    return scans["site"].map(value_key, na_action="ignore")


def _once_per_site(train: ScanData) -> ScanData:
    """Each subject's first scan at each site, since later visits are no independent evidence."""
    return train._replace(scans=train.scans.drop_duplicates(["subject", "site"]))

"""OASIS-1 and OASIS-2: one table, a row per scan, labelled by CDR."""

import re
from dataclasses import replace

from alzray.cohort.cohort import Feature
from alzray.cohort.labels import CLASSES
from alzray.cohort.meanings import feature_named
from alzray.cohort.studies.joining import listed_scans
from alzray.cohort.studies.key_columns import KeyColumns
from alzray.cohort.studies.study import StudyColumn, StudyContents
from alzray.cohort.studies.study_files import StudyFiles

CDR_NOTE = "CDR 0 is read as NC, 0.5 as MCI and 1 or more as AD. CDR 0.5 is not ADNI's clinical diagnosis of MCI."
_CREDIT = (
    "Data were provided by {}: Principal Investigators: D. Marcus, R. Buckner, J. Csernansky, J. Morris; P50 AG05681, "
    "P01 AG03991, P01 AG026276, R01 AG021910, P20 MH071616, U24 RR021382 (doi:{})."
)


def read_oasis1(files: StudyFiles) -> StudyContents:
    keys = KeyColumns(["ID"], "ID", subject_of=lambda scan: re.sub(r"_MR\d+$", "", scan, flags=re.IGNORECASE))
    study = _read(files, Feature("Educ", "education", unit="level 1-5"), keys)
    return replace(
        study,
        preferred_files=("*_t88_gfc.*", "*_t88_masked_gfc.*"),
        credit=_CREDIT.format("OASIS-1: Cross-Sectional", "10.1162/jocn.2007.19.9.1498"),
    )


def read_oasis2(files: StudyFiles) -> StudyContents:
    keys = KeyColumns(["Subject ID"], "MRI ID", visit=["Visit"], subject_of=str.upper, days="MR Delay")
    study = _read(files, Feature("EDUC", "education", unit="years"), keys)
    return replace(
        study,
        preferred_files=("mpr-1.*", "mpr-2.*", "mpr-3.*"),
        credit=_CREDIT.format("OASIS-2: Longitudinal", "10.1162/jocn.2009.21407"),
    )


def _read(files: StudyFiles, education: Feature, keys: KeyColumns) -> StudyContents:
    features = [
        *map(feature_named, ("Age", "M/F")),
        education,
        *map(feature_named, ("SES", "MMSE")),
        replace(feature_named("eTIV"), unit="ml"),
        *map(feature_named, ("nWBV", "ASF", "CDR")),
    ]
    settings = files.settings
    tables = files.read_tables(
        [*keys.subject, keys.scan or "", *filter(None, [keys.days]), *(feature.name for feature in features)]
    )
    keys = replace(keys, subject=[*keys.subject, *settings.subject], label=settings.label.column or "CDR")
    scans = listed_scans(files, tables, keys)
    if files.labelled:
        files.require(settings.label.column or "CDR")
    if files.labelled and files.follows_up and keys.days:
        files.require(keys.days, "Progression needs the days between visits.")
    if settings.features is None and not files.needed:
        for feature in features[:-1]:
            files.require(feature.name, "Or list the columns to use under `features:` in the cohort file.")
    for scan in files.wanted(scans):
        files.label_by_rating(scan, "CDR")
    columns = [StudyColumn(feature) for feature in features]
    notes = [] if files.grouping else [CDR_NOTE]
    return StudyContents(scans, columns, ("CDR",), CLASSES, names_give_order=True, notes=notes)

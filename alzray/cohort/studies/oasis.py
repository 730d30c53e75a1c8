"""OASIS-1 and OASIS-2: one table, a row per scan, labelled by CDR."""

import re
from dataclasses import replace

from alzray.cohort.labelling import label_by_rating
from alzray.cohort.labels import CDR_NOTE, CLASSES
from alzray.cohort.studies.listed import ListedStudy
from alzray.cohort.study import Study, known_column
from alzray.cohort.study_files import StudyFiles

_CREDIT = (
    "Data were provided by {}: Principal Investigators: D. Marcus, R. Buckner, J. Csernansky, J. Morris; P50 AG05681, "
    "P01 AG03991, P01 AG026276, R01 AG021910, P20 MH071616, U24 RR021382 (doi:{})."
)


def read_oasis1(files: StudyFiles) -> Study:
    reader = ListedStudy("ID", ("ID",), "CDR", subject_of=lambda scan: re.sub(r"(?i)_MR\d+$", "", scan))
    return replace(
        _read(files, reader, "Educ", "level 1-5"),
        preferred_files=("*_t88_gfc.*", "*_t88_masked_gfc.*"),
        credit=_CREDIT.format("OASIS-1: Cross-Sectional", "10.1162/jocn.2007.19.9.1498"),
    )


def read_oasis2(files: StudyFiles) -> Study:
    reader = ListedStudy("MRI ID", ("Subject ID",), "CDR", visit="Visit", subject_of=str.upper, days="MR Delay")
    return replace(
        _read(files, reader, "EDUC", "years"),
        preferred_files=("mpr-1.*", "mpr-2.*", "mpr-3.*"),
        credit=_CREDIT.format("OASIS-2: Longitudinal", "10.1162/jocn.2009.21407"),
    )


def _read(files: StudyFiles, reader: ListedStudy, education: str, unit: str) -> Study:
    settings = files.settings
    features = ["Age", "M/F", education, "SES", "MMSE", "eTIV", "nWBV", "ASF"]
    units = {education: unit, "eTIV": "ml"}
    tables = files.read_tables([*reader.subject, reader.scan, reader.days, *features, "CDR"])
    study = reader.read(tables)
    if files.labelled:
        tables.require(reader.label)
    if files.labelled and files.follows_up:
        tables.require(reader.days, otherwise="Progression needs the days between visits.")
    if settings.features is None and not files.needed:
        tables.require(*features, otherwise="Or list the columns to use under `features:` in the cohort file.")
    return replace(
        study,
        label=label_by_rating,
        label_column="CDR",
        columns=[known_column(name, unit=units.get(name, "")) for name in [*features, "CDR"]],
        classes=CLASSES,
        names_give_order=True,
        notes=[] if settings.label.classes else [CDR_NOTE],
    )

"""The layout that NeuroNet-AD's own code reads: subjects.csv, which names a folder of slices each, and metadata.csv."""

import os
import re
from dataclasses import replace

from alzray.cohort.meanings import feature_named, is_recognised
from alzray.cohort.names import column_key
from alzray.cohort.studies.listed import ListedStudy
from alzray.cohort.study import Study
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.tables.table import SourceTable

SUBJECT = "subject_id"
LABEL = "label"
FOLDER = "slice_dir"
_NO_FEATURE = re.compile(r"cdr|^dx|diagnos|group|label|class|date|^(r|pt|image|subject)?id$|^unnamed|^$|slicedir")


def read(files: StudyFiles) -> Study:
    settings = files.settings
    usual = [files.path("subjects.csv"), *files.path(".").glob("metadata.csv")]
    tables = files.read_tables([SUBJECT, LABEL, FOLDER], files.listed or usual)
    folders = [files.path(cell.text) for table in tables.clinical for cell in table.cells(FOLDER)]
    parents = [folder.absolute().parent for folder in folders if folder.is_dir()]
    if "images" not in settings.model_fields_set:  # the table names them, so they must be there
        settings = settings.model_copy(update={"images": os.path.commonpath(parents) if parents else "."})
        tables = replace(tables, files=replace(files, settings=settings))
    study = ListedStudy(FOLDER, (SUBJECT,), LABEL).read(tables)
    features = {
        column_key(name): name for table in tables.clinical for name in table.header if _is_feature(table, name)
    }
    return replace(study, usual_features=[features[key] for key in sorted(features)])


def _is_feature(table: SourceTable, name: str) -> bool:
    if feature_named(name).defines_label:
        return True
    if _NO_FEATURE.search(column_key(name)):
        return False
    return is_recognised(name) or any(cell.is_number for cell in table.cells(name))

"""Any study whose cohort file names the columns itself."""

from alzray.cohort.studies.listed import read_listed
from alzray.cohort.studies.listed_keys import Keys
from alzray.cohort.study import Study
from alzray.cohort.study_files import StudyFiles


def read(files: StudyFiles) -> Study:
    settings = files.settings
    if not settings.subject:
        raise files.error("subject", "'subject' is missing. Name the column of subjects, or a known `dataset`.")
    if files.labelled and files.request and not settings.label.column:
        raise files.error(
            "label",
            "'label' is missing. Name the column of diagnoses: `label: {column: NAME}`. Only a regression, with "
            "`task: {predict: COLUMN}` in the sweep file, needs none.",
        )
    scan = None if settings.scan in settings.subject else settings.scan
    return read_listed(files.read_tables([]), Keys(files, settings.subject, scan, settings.label.column))

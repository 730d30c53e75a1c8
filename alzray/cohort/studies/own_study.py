"""Any study whose cohort file names the columns itself."""

from collections import Counter

from alzray.cohort.labels import CLASS_OF_STAGE, MAX_CLASSES, STAGE_OF_CDR, class_named, stage_named, stage_of_rating
from alzray.cohort.meanings import CDR, feature_named
from alzray.cohort.studies.joining import listed_scans
from alzray.cohort.studies.key_columns import KeyColumns
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.table import Cell


def read(files: StudyFiles) -> StudyContents:
    settings = files.settings
    if not settings.subject:
        raise files.error("subject", "'subject' is missing. Name the column of subjects, or a known `dataset`.")
    if not settings.label.column:
        files.go_without_diagnoses()
    if files.labelled and not settings.label.column:
        raise files.error(
            "label",
            "'label' is missing. Name the column of diagnoses: `label: {column: NAME}`. Only a regression, with "
            "`task: {predict: COLUMN}` in the sweep file, needs none.",
        )
    scan = None if settings.scan in settings.subject else settings.scan
    scans = listed_scans(files, files.read_tables([]), KeyColumns(settings.subject, scan, settings.label.column))
    label_columns = label_by_column(files, scans, settings.label.column)
    return StudyContents(scans, label_columns=label_columns, names_give_order=not settings.visit)


def label_by_column(files: StudyFiles, scans: list[ListedScan], column: str | None) -> tuple[str, ...]:
    """Without `classes`, a CDR and the usual names give NC, MCI and AD, and any other value is a class."""
    if not column:
        return ()
    if files.labelled or files.target:
        files.require(column)
    cells = {scan: cell for scan in files.wanted(scans) if (cell := scan.record.cell(column))}
    grouped = set(files.grouping.by_value) if files.grouping else set()
    is_rating = feature_named(column).meaning == CDR.meaning or {"0", "0.5"} <= grouped <= set(STAGE_OF_CDR)
    counts = Counter(cell.key if cell.is_number else cell.text for cell in cells.values())
    spellings = {text.casefold(): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    if len(spellings) > MAX_CLASSES and not files.grouping:
        problem = f"{column} has {len(spellings)} different values, and the limit for classes is {MAX_CLASSES}."
        raise files.error("label", f"{problem} Name another column, or group its values under `classes`.")

    def usual_class(cell: Cell) -> str:
        if is_rating:
            return CLASS_OF_STAGE[stage_of_rating(cell)]
        return class_named(cell.text) or spellings[cell.key]

    for scan in scans:
        scan.unlabelled = f"no {column}"
    for scan, cell in cells.items():
        files.label(scan, cell, usual_class)
        scan.stage = STAGE_OF_CDR.get(cell.key) if is_rating else stage_named(cell.text)
    return (column,)

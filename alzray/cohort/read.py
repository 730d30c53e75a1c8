"""A cohort file → a Cohort, top to bottom."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path

import pandas as pd

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.cohort_file import EVERY_COLUMN, CohortFile
from alzray.cohort.features import ClinicalColumns
from alzray.cohort.follow_up import FollowUp
from alzray.cohort.identity.duplicates import same_brains
from alzray.cohort.identity.shared_rows import repeated_in_table
from alzray.cohort.identity.turned_copies import find_turned_copy
from alzray.cohort.images.pixels import CohortCache, Pixels, load_pixels
from alzray.cohort.images.scan_files import ScanFiles
from alzray.cohort.images.volumes import Slicer
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.label_rules import stale_targets
from alzray.cohort.labels import STAGES, in_order
from alzray.cohort.meanings import feature_called
from alzray.cohort.names import column_key
from alzray.cohort.notes import merge_notes, reading_notes
from alzray.cohort.provenance import provenance_of
from alzray.cohort.selection import account, nothing_usable, select, usable
from alzray.cohort.sources import image_sources
from alzray.cohort.studies import READERS, class_folders, own_study
from alzray.cohort.studies.region_rows import add_region_volumes
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.errors import InputError, suggest
from alzray.yamlfile import read_yaml, validate


def read_cohort(
    path: Path,
    *,
    labelled: bool = True,
    slicer: Slicer | None = None,
    write_cache: bool = True,
    needed: Sequence[Feature] = (),
    request: LabelRequest | None = None,
) -> Cohort:
    """Read a study's tables and images.

    Args:
        path: A cohort file, or a folder that holds cohort.yaml.
        labelled: If False, scans without a diagnosis are kept, as for a prediction.
        slicer: Turns 3-D scans into slices. A cohort of pictures needs none.
        write_cache: If False, no file is written.
        needed: A saved model's features. Those that a table has are read, whether or not the cohort file lists them.
        request: What a task's labels are made from. Without one, the diagnoses are read if the study has any.

    Returns:
        The usable scans with their labels, features and slices, and an account of all that was left out.

    Raises:
        InputError: A file is faulty or ambiguous. The message names it, the line and the fix.

    Example:
        ```
        cohort = read_cohort(Path("oasis1/cohort.yaml"))
        cohort.first_scans["diagnosis"].value_counts()
        ```
    """
    path = cohort_file_at(Path(path))
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a cohort file, or a folder that holds cohort.yaml.")
    source = read_yaml(path)
    settings = validate(CohortFile, source.content, source.where)
    if request and request.column:  # a regression needs no diagnosis, and its saved model not even the target
        request = request if labelled else LabelRequest()
        labelled = False
    follows_up = bool(request and request.follow_up and labelled)
    if follows_up:
        settings = settings.model_copy(update={"first_visit_only": True})
    files = StudyFiles(source, settings, labelled, CohortCache(write_cache), needed, request)
    dataset = _dataset(files)
    study = _read_study(files, dataset)
    add_region_volumes(files, study.scans)
    for column in files.settings.missing.keys() - {EVERY_COLUMN}:
        files.require(column)

    clinical = ClinicalColumns(files, study)
    select(files, study, clinical)
    clinical.features(usable(study))  # a fault in the table should not wait for hours of registration
    follow_up = FollowUp(files, study, usable(study)) if follows_up and usable(study) else None
    given = [ScanFiles(scan.name, scan.subject, scan.images, scan.in_mni) for scan in usable(study)]
    sources = image_sources(given, files.settings, study.preferred_files, slicer, files.error)
    for scan, chosen in zip(usable(study), sources.scans, strict=True):
        scan.images = tuple(chosen.images)
        scan.other_images += tuple(chosen.other_images)
        scan.given_as = chosen.given_as
        scan.left_out = chosen.left_out
        scan.problem = chosen.problem or scan.problem
    if not (scans := usable(study)):
        raise nothing_usable(files, study)
    pixels = load_pixels(sources.usable, files.cache)
    features, values = clinical.features(scans)
    if follow_up:
        features = follow_up.inputs(features, values)
    table = _scan_table(scans, clinical, pixels.starts)
    unused = clinical.unused_values(scans, features)

    linked = repeated_in_table(table, pd.concat([values, *unused.values()], axis=1, ignore_index=True))
    same_brain = same_brains([scan.subject for scan in scans], pixels, files.cache, linked)
    merged = {name: names[0] for names in same_brain for name in names}
    if study.may_hold_copies and labelled:
        _refuse_turned_copies(files, scans, merged, pixels)
    table["subject"] = table["subject"].replace(merged)
    notes = (*reading_notes(files, study, features), *sources.notes, *merge_notes(table, same_brain))
    skipped = ", ".join(sorted(clinical.skipped.difference(values)))
    if skipped:
        notes += (f"A pattern under `features` skips IDs, dates and free text: {skipped}. List one by name to use it.",)
    if files.target and (target := feature_called(files.target, features)):
        stale = stale_targets(files, study, scans, clinical.column(target.name))
        if any(stale):
            values.loc[stale, target.name] = None
            notes += (f"{target.name} is given for the first visit alone, so {sum(stale):,} later scans have none.",)
    order = table.sort_values("subject", kind="stable").index
    table = table.loc[order].reset_index(drop=True)
    values = values.loc[order].reset_index(drop=True)
    declared = files.grouping.classes if files.grouping else study.classes
    classes = in_order(table["diagnosis"].dropna(), declared)
    return Cohort(
        name=path.resolve().parent.name if path.name == "cohort.yaml" else path.stem,
        dataset=dataset,
        scans=table,
        values=values,
        features=clinical.with_scan_measures(features),
        pixels=pixels.array,
        classes=classes,
        stages=STAGES if table["stage"].notna().any() else (),
        # Without what is guessed from names, so that a better guess does not shut a cohort out of its run folders.
        fingerprint=_fingerprint(table, values, features, classes, [pixels.digests[index] for index in order]),
        slice_digests=tuple(pixels.digests[index] for index in order),
        volumes=sources.volumes(order, files.cache),
        slice_planes=sources.planes,
        left_is_known=sources.oriented,
        image_files={scan.name: [image.path for image in scan.images] for scan in scans},
        rows_read=sum(len(table.rows) for table in files.tables),
        images_read=len(files.found.images),
        left_out=account(files, study),
        notes=notes,
        credit=study.credit,
        same_brain=same_brain,
        scans_left_out=dict(Counter(scan.left_out for scan in study.scans if scan.left_out).most_common()),
        follow_up=follow_up.table([scans[index] for index in order]) if follow_up else None,
        provenance=provenance_of(settings, dataset, study.scans, same_brain, sources.planes),
        unused_values={feature: column.loc[order].reset_index(drop=True) for feature, column in unused.items()},
    )


def cohort_file_at(path: Path) -> Path:
    return path / "cohort.yaml" if path.is_dir() else path


def _dataset(files: StudyFiles) -> str | None:
    written = files.settings.dataset
    if written and column_key(written) not in READERS:
        raise files.error("dataset", f"unknown dataset {written!r}. {suggest(written, READERS)}")
    if not written and not files.settings.table and (files.root / "participants.tsv").is_file():
        return "bids"
    return column_key(written) if written else None


def _read_study(files: StudyFiles, dataset: str | None) -> StudyContents:
    if dataset:
        return READERS[dataset](files)
    if files.settings.table or files.settings.subject:
        return own_study.read(files)
    return class_folders.read(files)


def _refuse_turned_copies(
    files: StudyFiles, scans: Sequence[ListedScan], merged: Mapping[str, str], pixels: Pixels
) -> None:
    """Merging them would not do: where only some classes were enlarged, a turned head gives its class away."""
    subjects = [merged.get(scan.subject, scan.subject) for scan in scans]
    if pair := files.cache.remember(f"turned {subjects} {pixels.digests}", lambda: find_turned_copy(subjects, pixels)):
        one, other = (scans[index].images[len(scans[index].images) // 2] for index in pair)
        raise files.error(
            "images",
            f"the scans that hold {one} and {other} pass for two subjects, but one is a mirrored, rotated or shifted "
            "copy of the other. A set that was enlarged with such copies leaks across splits. Use the original set.",
        )


def _scan_table(scans: Sequence[ListedScan], clinical: ClinicalColumns, starts: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "subject": pd.Series([scan.subject for scan in scans], dtype="str"),
            "scan": pd.Series([scan.name for scan in scans], dtype="str"),
            "diagnosis": pd.Series([scan.diagnosis for scan in scans], dtype="str"),
            "stage": pd.Series([scan.stage for scan in scans], dtype="str"),
            "age": pd.Series(clinical.ages(scans), dtype=float),
            "sex": pd.Series(clinical.sexes(scans), dtype="str"),
            "site": pd.Series(clinical.sites(scans), dtype="str"),
            "first_slice": starts[:-1],
            "slices": [end - start for start, end in pairwise(starts)],
        }
    )


def _fingerprint(
    scans: pd.DataFrame,
    values: pd.DataFrame,
    features: Sequence[Feature],
    classes: Sequence[str],
    pixels: Sequence[str],
) -> str:
    def plain(value: object) -> str | None:
        if pd.isna(value):
            return None
        # Twelve digits, because spreadsheets disturb the last ones.
        return f"{value:.12g}" if isinstance(value, float) else str(value).casefold()

    features = sorted(features, key=lambda feature: column_key(feature.name))
    columns = [scans.drop(columns="first_slice"), values[[feature.name for feature in features]]]
    rows = pd.concat(columns, axis=1).itertuples(index=False, name=None)
    content = [
        [[column_key(feature.name), *map(plain, astuple(feature)[1:])] for feature in features],
        list(classes),
        list(scans["subject"]),
        [[*map(plain, row), digest] for row, digest in zip(rows, pixels, strict=True)],
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()

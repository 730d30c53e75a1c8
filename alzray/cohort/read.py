"""A cohort file → a Cohort, top to bottom."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd

from alzray.cohort.accounting import Usage, account, some_usable
from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.cohort_file import CohortFile
from alzray.cohort.features import choose_columns
from alzray.cohort.follow_up import FollowUp
from alzray.cohort.identity.duplicates import same_brains
from alzray.cohort.identity.shared_rows import repeated_in_table
from alzray.cohort.identity.turned_copies import find_turned_copy
from alzray.cohort.images.pixels import CohortCache, Pixels, load_pixels
from alzray.cohort.images.scan_files import ScanFiles
from alzray.cohort.images.volumes import Slicer
from alzray.cohort.join import join
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.labelling import add_labels
from alzray.cohort.labels import STAGES, in_order
from alzray.cohort.meanings import feature_called
from alzray.cohort.names import column_key
from alzray.cohort.notes import merge_notes, reading_notes
from alzray.cohort.provenance import provenance_of
from alzray.cohort.region_rows import add_region_volumes
from alzray.cohort.selection import exclude, select, usable
from alzray.cohort.sources import ImageSources, image_sources
from alzray.cohort.studies import READERS, class_folders, own_study
from alzray.cohort.study import Study
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.values import is_stale_target, mark_scan_measures, read_features, read_scans, read_unused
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
        if not labelled:
            request = LabelRequest()
        labelled = False
    follows_up = request and request.follow_up and labelled
    if follows_up:
        settings = settings.model_copy(update={"first_visit_only": True})
    files = StudyFiles(source, settings, labelled, CohortCache(write_cache), needed, request)
    dataset, study = _read_study(files)

    # The tables come first, since a fault in one should not wait for hours of registration.
    study, scans = add_region_volumes(study, join(study, exclude(study)))
    study.tables.require(*settings.missing_by_column)
    some_usable(study, scans)
    scans = select(study, add_labels(study, scans))
    kept = some_usable(study, scans)
    columns, notes = choose_columns(study, scans)
    table = read_scans(study, kept)
    features, values = read_features(study, kept, columns)
    follow_up = None
    if follows_up:
        follow_up = FollowUp(study, kept)
        features = follow_up.inputs(features, values)

    scans, sources = _choose_images(study, scans, slicer)
    kept = some_usable(study, scans)
    pixels = load_pixels(sources.usable, files.cache)
    table = table.loc[kept.index].assign(first_slice=pixels.starts[:-1], slices=np.diff(pixels.starts))
    unused = read_unused(study, kept, features)

    known = pd.concat([values.loc[kept.index], *unused.values()], axis=1, ignore_index=True)
    linked = repeated_in_table(table.reset_index(drop=True), known.reset_index(drop=True))
    same_brain = same_brains(list(table.subject), pixels, files.cache, linked)
    table["subject"] = table.subject.replace({name: names[0] for names in same_brain for name in names})
    if study.may_hold_copies and labelled:
        _refuse_turned_copies(files, list(table.subject), list(kept.images), pixels)
    target = feature_called(files.target, features)
    if files.target and target:
        stale = kept.index[is_stale_target(study, kept, study.column(target.name))]
        if len(stale):
            values.loc[stale, target.name] = None
            notes.append(f"{target.name} is given for the first visit alone, so {len(stale):,} later scans have none.")
    usage = Usage(study, scans, [*columns, *(study.column(feature.name) for feature in unused)])
    notes = [*reading_notes(study, scans, features, usage), *sources.notes, *merge_notes(table, same_brain), *notes]

    order = list(table.subject.argsort(kind="stable"))  # merged subjects come together

    def in_final_order(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.loc[kept.index[order]].reset_index(drop=True)

    table = in_final_order(table)
    values = in_final_order(values)
    digests = tuple(pixels.digests[index] for index in order)
    classes = in_order(table.diagnosis.dropna(), settings.label.classes or study.classes)
    return Cohort(
        name=path.resolve().parent.name if path.name == "cohort.yaml" else path.stem,
        dataset=dataset,
        scans=table,
        values=values,
        features=mark_scan_measures(study, features),
        pixels=pixels.array,
        classes=classes,
        stages=STAGES if any(kept.stage) else (),
        # Without what is guessed from names, so that a better guess does not shut a cohort out of its run folders.
        fingerprint=_fingerprint(table, values, features, classes, digests),
        slice_digests=digests,
        volumes=sources.volumes(order, files.cache),
        slice_planes=sources.planes,
        left_is_known=sources.oriented,
        image_files={scan.name: [image.path for image in scan.images] for scan in kept.itertuples()},
        rows_read=sum(len(table.rows) for table in study.tables.all),
        images_read=len(study.files.found.images),
        left_out=account(study, scans),
        notes=tuple(notes),
        credit=study.credit,
        same_brain=same_brain,
        scans_left_out=dict(Counter(filter(None, scans.left_out.sort_index())).most_common()),
        follow_up=follow_up and in_final_order(follow_up.table),
        provenance=provenance_of(settings, dataset, scans, same_brain, sources.planes),
        unused_values={feature: in_final_order(column) for feature, column in unused.items()},
    )


def cohort_file_at(path: Path) -> Path:
    return path / "cohort.yaml" if path.is_dir() else path


def _read_study(files: StudyFiles) -> tuple[str | None, Study]:
    """The known dataset that the files are of, if any, and what its reader makes of them."""
    settings = files.settings
    if settings.dataset:
        dataset = column_key(settings.dataset)
        if dataset not in READERS:
            raise files.error("dataset", f"unknown dataset {settings.dataset!r}. {suggest(settings.dataset, READERS)}")
        return dataset, READERS[dataset](files)
    if not settings.table and (files.root / "participants.tsv").is_file():
        return "bids", READERS["bids"](files)
    if settings.table or settings.subject:
        return None, own_study.read(files)
    return None, class_folders.read(files)


def _choose_images(study: Study, scans: pd.DataFrame, slicer: Slicer | None) -> tuple[pd.DataFrame, ImageSources]:
    """The scans with the images that are used, without those whose images cannot be, and where their slices are."""
    kept = usable(scans)
    given = [ScanFiles(scan.name, scan.subject, scan.images, study.in_mni) for scan in kept.itertuples()]
    sources = image_sources(given, study.settings, study.preferred_files, slicer, study.files.error)
    chosen = pd.DataFrame(map(vars, sources.scans), kept.index)
    chosen["other_images"] = kept.other_images.map(list) + chosen.other_images.map(list)
    scans = scans.assign(given_as="")
    scans.update(chosen)
    return scans, sources


def _refuse_turned_copies(
    files: StudyFiles, subjects: Sequence[str], images: Sequence[Sequence[object]], pixels: Pixels
) -> None:
    """Merging them would not do: where only some classes were enlarged, a turned head gives its class away."""
    pair = files.cache.remember(f"turned {subjects} {pixels.digests}", lambda: find_turned_copy(subjects, pixels))
    if pair:
        one, other = (images[index][len(images[index]) // 2] for index in pair)
        raise files.error(
            "images",
            f"the scans that hold {one} and {other} pass for two subjects, but one is a mirrored, rotated or shifted "
            "copy of the other. A set that was enlarged with such copies leaks across splits. Use the original set.",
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
        if isinstance(value, float):
            return f"{value:.12g}"  # spreadsheets disturb the last digits
        return str(value).casefold()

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

"""A folder per class and no table, as on Kaggle."""

from collections.abc import Iterator

import pandas as pd

from alzray.cohort.identity.unnamed_subjects import MAX_IMAGES, recover_subjects
from alzray.cohort.images.choice import ImageKind, best_images
from alzray.cohort.images.files import without_suffix
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.slices import is_volume
from alzray.cohort.labels import CDR_NOTE, Label, class_named, classed, stage_named
from alzray.cohort.names import grouped, value_key
from alzray.cohort.studies.folder_names import STUDY_ID, add_owners, sort_into_classes
from alzray.cohort.study import Scan, ScanRow, Study, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.errors import InputError


def read(files: StudyFiles) -> Study:
    filed = sort_into_classes(files)
    scans = [Scan("", str(one.image), [one.image], left_out=one.left_out) for one in filed.itertuples() if one.left_out]
    filed = filed[filed.left_out == ""].copy()
    filed["content"] = [str(image) if image.is_dicom else file_digest(image.path) for image in filed.image]

    notes = ["There is no table, so there are no clinical features."]
    owned = add_owners(files, filed)
    if owned is None:
        owned = _recover_owners(files, filed)
        notes.append(
            f"The files name no one. The images themselves show {owned.subject.nunique()} subjects, who are split as "
            "such."
        )
    for own in grouped(((one.subject, one.visit, one.repeat), one) for one in owned.itertuples()).values():
        scans += _scans(own)

    splits = sorted(set(owned.split) - {""})
    if len(splits) > 1:
        counts = owned[owned.split != ""].groupby("subject").split.nunique()
        notes.append(
            f"The folders {' and '.join(splits)} are pooled and split afresh by subject: {sum(counts > 1)} of the "
            f"{owned.subject.nunique()} subjects were in more than one."
        )
    if any(map(stage_named, owned.folder)) and not files.class_by_value:
        notes.append(f"The folders' stages are taken for CDR 0, 0.5, 1 and 2. {CDR_NOTE}")
    may_hold_copies = not all(map(STUDY_ID.fullmatch, owned.subject))
    names = grouped({(scan.subject, scan.name) for scan in scans if not scan.left_out})
    several = sum(len(own) > 1 for own in names.values())
    if may_hold_copies and several and not files.settings.subject_pattern:
        notes.append(
            f"By their paths, {several} of the subjects have several scans. If those are of different subjects, give "
            "`subject_pattern`."
        )
    return Study(
        Tables(files), *frames(scans), _label, names_give_order=True, may_hold_copies=may_hold_copies, notes=notes
    )


def _label(study: Study, scan: ScanRow) -> Label:
    by_value = study.files.class_by_value
    usual = class_named(scan.folder) or scan.folder
    return classed(by_value.get(value_key(scan.folder)) if by_value else usual, stage_named(scan.folder), scan.folder)


def _recover_owners(files: StudyFiles, filed: pd.DataFrame) -> pd.DataFrame:
    """The files with the subjects that their images show, in their order through each head."""
    images = filed.groupby("content").image.first()  # sorted, so that the files' names decide nothing
    digests = list(images.index)
    subjects: list[list[int]] = []
    doubt = f"there are over {MAX_IMAGES:,} images, the limit for that"
    if len(images) <= MAX_IMAGES:
        paths = [image.path for image in images]
        subjects, doubt = files.cache.remember(f"subjects {digests}", lambda: recover_subjects(paths))
    if doubt and (files.labelled or not subjects):
        raise files.error(
            "images",
            f"the files in {files.root} name no one, and subjects cannot be told apart by the images: {doubt}. "
            "Splitting such slices would leak. Put each subject's slices in a folder, or give `subject_pattern:`. "
            "Of a set that was enlarged with altered copies, use the original.",
        )
    # The word in these names is part of the cohort's fingerprint.
    names = [(digests[index], f"person-{digests[min(own)][:10]}") for own in subjects for index in own]
    return pd.DataFrame(names, columns=["content", "subject"]).merge(filed).assign(visit="", repeat=0)


def _scans(own: list[ScanRow]) -> Iterator[Scan]:
    """The scans among the files of one subject, visit and repeat, and the copies that are left out."""
    first = own[0]
    for one in own:
        if value_key(one.folder) != value_key(first.folder):
            raise InputError(
                f"{first.image.path} and {one.image.path} show the same subject, but lie in different classes. "
                "Remove one, or give a table that says whose each image is."
            )
    distinct = {one.content: one.image for one in own}
    name = f"{first.subject}_{first.visit}" if first.visit else first.subject
    scan = Scan(first.subject, name, list(distinct.values()), folder=first.folder)
    yield from _visits(scan) or [scan._replace(kind=ImageKind(repeat=first.repeat))]
    repeated = [one.image for one in own if distinct[one.content] is not one.image]
    if repeated:
        yield Scan(first.subject, name, repeated, left_out="a copy of another file")


def _visits(scan: Scan) -> list[Scan]:
    """Several volumes that are equally good are visits that only numbers tell. Empty for any other scan."""
    if len(scan.images) == 1 or not all(map(is_volume, scan.images)):
        return []
    kind, best = best_images(scan.images, scan.subject.rpartition("/")[2])
    if len(best) == 1 or kind.unusable:
        return []
    stems_differ = len({image.stem for image in best}) == len(best)
    scan = scan._replace(other_images=[image for image in scan.images if image not in best])
    visits = []
    for image in best:
        name = image.stem if stems_differ and scan.name in image.stem else without_suffix(str(image))
        visits.append(scan._replace(name=name, images=[image]))
    return visits

"""A folder per class and no table, as on Kaggle."""

from collections.abc import Iterator

from alzray.cohort.identity.unnamed_subjects import MAX_IMAGES, recover_subjects
from alzray.cohort.images.choice import ImageKind, best_images
from alzray.cohort.images.files import without_suffix
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.slices import is_volume
from alzray.cohort.labels import CDR_NOTE, Label, class_named, classed, stage_named
from alzray.cohort.names import grouped, natural, value_key
from alzray.cohort.studies.folder_names import STUDY_ID, FiledImage, Owner, named_owners, sort_into_classes
from alzray.cohort.study import Scan, ScanRow, Study, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.errors import InputError


def read(files: StudyFiles) -> Study:
    filed = []
    scans = []
    for one in sort_into_classes(files):
        if files.labelled and (one.left_out or not one.label):
            scans.append(Scan("", str(one.image), [one.image], left_out=one.left_out or "in no class folder"))
        else:
            filed.append(one)
    content = {one: str(one.image) if one.image.is_dicom else file_digest(one.image.path) for one in filed}

    notes = ["There is no table, so there are no clinical features."]
    owners = named_owners(files, filed)
    if owners:
        groups = grouped((owners[one], one) for one in sorted(filed, key=lambda one: natural("/".join(one.inside))))
    else:
        groups = _recovered_owners(files, grouped((content[one], one) for one in filed))
        notes.append(
            f"The files name no one. The images themselves show {len(groups)} subjects, who are split as such."
        )
    for owner, own in groups.items():
        scans += _scans(owner, own, content)

    splits = {(owner.subject, one.split) for owner, own in groups.items() for one in own if one.split}
    names = sorted({one.split for one in filed} - {""})
    if len(names) > 1:
        notes.append(
            f"The folders {' and '.join(names)} are pooled and split afresh by subject: {_with_several(splits)} of "
            f"the {len({owner.subject for owner in groups})} subjects were in more than one."
        )
    if any(stage_named(scan.folder) for scan in scans) and not files.class_by_value:
        notes.append(f"The folders' stages are taken for CDR 0, 0.5, 1 and 2. {CDR_NOTE}")
    may_hold_copies = not all(STUDY_ID.fullmatch(owner.subject) for owner in groups)
    several = _with_several({(scan.subject, scan.name) for scan in scans if not scan.left_out})
    if may_hold_copies and several and not files.settings.subject_pattern:
        notes.append(
            f"By their paths, {several} of the subjects have several scans. If those are of different subjects, give "
            "`subject_pattern`."
        )
    return Study(
        Tables(files), *frames(scans), _label, names_give_order=True, may_hold_copies=may_hold_copies, notes=notes
    )


def _with_several(pairs: set[tuple[str, str]]) -> int:
    """How many subjects are in more than one of these pairs."""
    return sum(len(own) > 1 for own in grouped(pairs).values())


def _label(study: Study, scan: ScanRow) -> Label:
    by_value = study.files.class_by_value
    usual = class_named(scan.folder) or scan.folder
    return classed(by_value.get(value_key(scan.folder)) if by_value else usual, stage_named(scan.folder), scan.folder)


def _recovered_owners(files: StudyFiles, copies: dict[str, list[FiledImage]]) -> dict[Owner, list[FiledImage]]:
    digests = sorted(copies)  # so that the files' names decide nothing
    if len(digests) > MAX_IMAGES:
        raise _unknown_subjects(files, f"there are over {MAX_IMAGES:,} images, the limit for that")
    paths = [copies[digest][0].image.path for digest in digests]
    subjects, doubt = files.cache.remember(f"subjects {digests}", lambda: recover_subjects(paths))
    if files.labelled and doubt:
        raise _unknown_subjects(files, doubt)
    # The word in these names is part of the cohort's fingerprint.
    return {
        Owner(f"person-{digests[min(subject)][:10]}"): [one for index in subject for one in copies[digests[index]]]
        for subject in subjects
    }


def _unknown_subjects(files: StudyFiles, reason: str) -> InputError:
    return files.error(
        "images",
        f"the files in {files.root} name no one, and subjects cannot be told apart by the images: {reason}. "
        "Splitting such slices would leak. Put each subject's slices in a folder, or give `subject_pattern:`. "
        "Of a set that was enlarged with altered copies, use the original.",
    )


def _scans(owner: Owner, own: list[FiledImage], content: dict[FiledImage, str]) -> Iterator[Scan]:
    """An owner's scans, and the copies of its files that are left out."""
    first = own[0]
    for one in own:
        if value_key(one.label) != value_key(first.label):
            raise InputError(
                f"{first.image.path} and {one.image.path} show the same subject, but lie in different classes. "
                "Remove one, or give a table that says whose each image is."
            )
    distinct = {content[one]: one.image for one in own}
    name = "_".join(filter(None, (owner.subject, owner.visit)))
    scan = Scan(owner.subject, name, list(distinct.values()), folder=first.label)
    yield from _visits(scan) or [scan._replace(session=name, kind=ImageKind(repeat=owner.repeat))]
    repeated = [one.image for one in own if distinct[content[one]] is not one.image]
    if repeated:
        yield Scan(owner.subject, name, repeated, left_out="a copy of another file")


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

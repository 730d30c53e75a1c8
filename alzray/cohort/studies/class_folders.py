"""A folder per class and no table, as on Kaggle."""

from collections import Counter, defaultdict
from dataclasses import asdict

from alzray.cohort.identity.unnamed_subjects import MAX_IMAGES, RecoveredSubjects, recover_subjects
from alzray.cohort.images.choice import ImageKind, best_images
from alzray.cohort.images.files import ImageFile, without_suffix
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.slices import is_volume
from alzray.cohort.labels import class_named, stage_named
from alzray.cohort.names import natural, value_key
from alzray.cohort.studies.folder_names import FiledImage, Owner, has_study_id, named_owners, sort_into_classes
from alzray.cohort.studies.oasis import CDR_NOTE
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.errors import InputError


def read(files: StudyFiles) -> StudyContents:
    filed = []
    scans = []
    for one in sort_into_classes(files):
        if files.labelled and (one.left_out or not one.label):
            reason = one.left_out or "in no class folder"
            scans.append(ListedScan("", str(one.image), images=(one.image,), left_out=reason))
        else:
            filed.append(one)
    copies: dict[str, list[FiledImage]] = defaultdict(list)
    for one in filed:
        copies[str(one.image) if one.image.is_dicom else file_digest(one.image.path)].append(one)

    notes = ["There is no table, so there are no clinical features."]
    if (owners := named_owners(files, filed)) is not None:
        groups: dict[Owner, list[FiledImage]] = defaultdict(list)
        for one in sorted(filed, key=lambda one: natural("/".join(one.inside))):
            groups[owners[one]].append(one)
    else:
        groups = _recovered_owners(files, copies)
        notes.append(
            f"The files name no one. The images themselves show {len(groups)} subjects, who are split as such."
        )

    content = {one: digest for digest, same in copies.items() for one in same}
    splits: dict[str, set[str]] = defaultdict(set)
    for owner, own in groups.items():
        scans += _scans(files, owner, own, content)
        splits[owner.subject].update(one.split for one in own if one.split)
    if len(names := sorted(set().union(*splits.values()))) > 1:
        notes.append(
            f"The folders {' and '.join(names)} are pooled and split afresh by subject: "
            f"{sum(len(own) > 1 for own in splits.values())} of the {len(splits)} subjects were in more than one."
        )
    if any(scan.stage for scan in scans) and not files.grouping:
        notes.append(f"The folders' stages are taken for CDR 0, 0.5, 1 and 2. {CDR_NOTE}")
    may_hold_copies = not all(has_study_id(owner.subject) for owner in groups)
    if may_hold_copies and not files.settings.subject_pattern and (several := _with_several_scans(scans)):
        notes.append(
            f"By their paths, {several} of the subjects have several scans. If those are of different subjects, give "
            "`subject_pattern`."
        )
    return StudyContents(scans, names_give_order=True, may_hold_copies=may_hold_copies, notes=notes)


def _with_several_scans(scans: list[ListedScan]) -> int:
    visits = {(scan.subject, scan.name) for scan in scans if not scan.left_out}
    return sum(count > 1 for count in Counter(subject for subject, _ in visits).values())


def _recovered_owners(files: StudyFiles, copies: dict[str, list[FiledImage]]) -> dict[Owner, list[FiledImage]]:
    digests = sorted(copies)  # so that the files' names decide nothing
    if len(digests) > MAX_IMAGES:
        raise _unknown_subjects(files, f"there are over {MAX_IMAGES:,} images, the limit for that")
    paths = [copies[digest][0].image.path for digest in digests]
    found = RecoveredSubjects(**files.cache.remember(f"subjects {digests}", lambda: asdict(recover_subjects(paths))))
    if files.labelled and found.doubt:
        raise _unknown_subjects(files, found.doubt)
    # The word in these names is part of the cohort's fingerprint.
    return {
        Owner(f"person-{digests[min(subject)][:10]}"): [one for index in subject for one in copies[digests[index]]]
        for subject in found.subjects
    }


def _unknown_subjects(files: StudyFiles, reason: str) -> InputError:
    return files.error(
        "images",
        f"the files in {files.root} name no one, and subjects cannot be told apart by the images: {reason}. "
        "Splitting such slices would leak. Put each subject's slices in a folder, or give `subject_pattern:`. "
        "Of a set that was enlarged with altered copies, use the original.",
    )


def _scans(files: StudyFiles, owner: Owner, own: list[FiledImage], content: dict[FiledImage, str]) -> list[ListedScan]:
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
    scans = _versions(owner, name, tuple(distinct.values()))
    if first.label:
        diagnosis: str | None = class_named(first.label) or first.label
        if files.grouping:
            diagnosis = files.grouping.by_value.get(value_key(first.label))
        for scan in scans:
            scan.stage = stage_named(first.label)
            scan.set_label(diagnosis, first.label)
    if repeated := tuple(one.image for one in own if distinct[content[one]] is not one.image):
        scans.append(ListedScan(owner.subject, name, images=repeated, left_out="a copy of another file"))
    return scans


def _versions(owner: Owner, name: str, images: tuple[ImageFile, ...]) -> list[ListedScan]:
    """One scan, unless there are several volumes that are equally good: those are visits that only numbers tell."""
    if len(images) > 1 and all(map(is_volume, images)):
        kind, best = best_images(images, owner.subject.rpartition("/")[2])
        if len(best) > 1 and not kind.unusable:
            stems_differ = len({image.stem for image in best}) == len(best)
            scans = []
            for image in best:
                own_name = image.stem if stems_differ and name in image.stem else without_suffix(str(image))
                scans.append(ListedScan(owner.subject, own_name, images=(image,)))
            scans[0].other_images = tuple(image for image in images if image not in best)
            return scans
    return [ListedScan(owner.subject, name, images=images, session=name, kind=ImageKind(repeat=owner.repeat))]

"""A folder per class and no table, as on Kaggle. The paths give each image's class, subject and visit."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from alzray.cohort.identity.unnamed_subjects import recover_subjects
from alzray.cohort.images.choice import ImageKind, best_images, kind_described
from alzray.cohort.images.files import without_suffix
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.slices import is_volume
from alzray.cohort.labels import CDR_NOTE, MAX_CLASSES, Label, class_named, classed, stage_named
from alzray.cohort.names import grouped, natural, value_key
from alzray.cohort.study import Scan, ScanRow, Study, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.cohort.visits.codes import visit_code, visit_in_path
from alzray.errors import InputError

_SPLIT = re.compile(r"(train|test|val|valid|validation|eval)(ing)?([ _-]?(set|data))?", re.IGNORECASE)
_AUGMENTED = re.compile(r"(?<!un)(?<!non)(?<!non[ _-])augment", re.IGNORECASE)
_STUDY_ID = re.compile(r"OAS[12]_\d{4}|OAS3\d{4}|\d{3}_S_\d{4,5}|miriad_\d+|NACC\d{6}", re.IGNORECASE)
_SUBJECT = re.compile(
    rf"({_STUDY_ID.pattern}|(?<![a-z])(sub-[a-z0-9]+|(subj(ect)?|patient|participant|person)[ _-]?\d+))", re.IGNORECASE
)
_VISIT = re.compile(r"(?<=[_/])(MR\d+|MR_d\d+|ses-[a-zA-Z0-9]+|I\d{3,})(?![a-zA-Z0-9])")
_REPEAT = re.compile(r"(?:mpr|run)-(\d+)")
_MOST_VISITS = 20  # more files than this under one name are a site or a batch, and not a subject

Folders = tuple[str, ...]


def read(files: StudyFiles) -> Study:
    filed = _sort_into_classes(files)
    scans = [Scan("", str(one.image), [one.image], left_out=one.left_out) for one in filed.itertuples() if one.left_out]
    filed = filed[filed.left_out == ""].copy()
    filed["content"] = [str(image) if image.is_dicom else file_digest(image.path) for image in filed.image]

    notes = ["There is no table, so there are no clinical features."]
    owned = _add_owners(files, filed)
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
    may_hold_copies = not all(map(_STUDY_ID.fullmatch, owned.subject))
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


def _sort_into_classes(files: StudyFiles) -> pd.DataFrame:
    """A row for each `image`, with its `split`, its class's `folder`, its path `inside` that, and why it is `left_out`.

    Folders above the classes, such as an archive's own or train/ and test/, are passed over.
    """
    paths = {image: tuple(part for part in image.parts if not _SPLIT.fullmatch(part)) for image in files.images}
    parents = _parents_of_classes(files, {path[:-1] for path in paths.values()})
    reasons = _wrappers_left_out(parents)
    rows = []
    for image, path in paths.items():
        split = next(filter(_SPLIT.fullmatch, image.parts), "")
        depths = [depth for depth in range(len(path) - 1) if path[:depth] in parents]
        if depths:
            depth = depths[-1]
            rows.append((image, split, path[depth], "/".join(path[depth + 1 :]), reasons[path[:depth]]))
        else:
            rows.append((image, split, "", "/".join(path[-1:] if path[:-1] in parents else path), "in no class folder"))
    filed = pd.DataFrame(rows, columns=["image", "split", "folder", "inside", "left_out"], dtype=object)

    labels = set(filed.folder) - {""}
    are_classes = 0 < len(labels) <= MAX_CLASSES and not any(map(_SUBJECT.search, labels))
    if not files.labelled:
        if are_classes and (files.class_by_value or all(map(class_named, labels))):
            return filed.assign(left_out="")
        return filed.assign(left_out="", folder="", inside=(filed.folder + "/" + filed.inside).str.lstrip("/"))
    if not are_classes:
        raise files.error(
            "table",
            f"there is no `table`, and {files.root} does not hold a folder for each class, such as NC and AD. "
            "Add `table:` with `subject:` and `label:`, or a known `dataset:`.",
        )
    if all(filed.left_out):
        raise files.error(
            "images", f"{files.root} holds only augmented copies, which would leak. Use the original set."
        )
    return filed


def _wrappers_left_out(parents: set[Folders]) -> dict[Folders, str]:
    """For each folder of classes, why it is not used, if it is not: as with masks/ beside images/."""
    augmented = {parent for parent in parents if any(map(_AUGMENTED.search, parent))}
    originals = parents - augmented
    reasons = {}
    for parent in originals:
        own_names = [name for name in parent if not all(name in other for other in originals)]
        reasons[parent] = kind_described(" ".join(own_names)).unusable
    if all(reasons.values()):
        reasons = dict.fromkeys(originals, "")
    return reasons | dict.fromkeys(augmented, "in a folder of augmented copies")


def _parents_of_classes(files: StudyFiles, folders: set[Folders]) -> set[Folders]:
    """The folders whose subfolders are classes."""
    children = grouped({(folder[:depth], name) for folder in folders for depth, name in enumerate(folder)})
    names = {name for folder in folders for name in folder}
    classes = set(filter(class_named, names))
    if files.class_by_value:
        classes = {name for name in names if value_key(name) in files.class_by_value}
    known = _deepest_with_classes(children, classes)
    if known:
        return known
    top: Folders = ()
    while len(children[top]) == 1 and top not in folders:
        below = (*top, *children[top])
        if not children[below] or below in folders or below[-1] in classes:
            break
        top = below
    inner = [sorted(children[(*top, name)]) for name in sorted(children[top])]
    if files.labelled and len(inner) > 1 and _may_be_classes(inner[0]) and all(names == inner[0] for names in inner):
        raise files.error(
            "images",
            f"either {', '.join(sorted(children[top])[:4])} or {', '.join(inner[0][:4])} could be the classes "
            f"in {files.root}. Name their folders under `label: {{classes: …}}`, or point `images:` further in.",
        )
    return {top}


def _deepest_with_classes(children: dict[Folders, list[str]], classes: set[str]) -> set[Folders]:
    """An archive may itself be called Alzheimer, so a lone folder with a class's name counts only if none is in it."""
    named = {parent: classes.intersection(names) for parent, names in children.items()}
    parents = {parent for parent in named if named[parent]}
    several = {parent for parent in parents if len(named[parent]) > 1}
    above_classes = {parent[:depth] for parent in parents for depth in range(len(parent))}
    inside_a_class = {parent for parent in parents if any(parent[:depth] in several for depth in range(len(parent)))}
    found = several | (parents - above_classes - inside_a_class)
    # Subjects' folders numbered 0, 1 and 2 are not the classes 0, 1 and 2.
    found -= {parent for parent in inside_a_class if all(map(str.isdecimal, named[parent]))}
    if len(found) == 1 and not several:
        lone = min(found)
        wrapper = (*lone, *children[lone])
        if len(children[lone]) == 1 and _may_be_classes(children[wrapper]) and len(children[wrapper]) <= MAX_CLASSES:
            return {wrapper}
    return found


def _may_be_classes(names: Sequence[str]) -> bool:
    return len(names) > 1 and not re.search(r"\d", "".join(names))


def _add_owners(files: StudyFiles, filed: pd.DataFrame) -> pd.DataFrame | None:
    """Add each image's `subject`, `visit` and `repeat`, or return None if the paths name no one.

    The subject is an ID in the path, or else the folder or volume that the image is in.
    """
    pattern = files.settings.subject_pattern
    ids = [re.search(pattern or _SUBJECT, path) for path in filed.inside]
    has_ids = all(ids)
    if has_ids:
        names = [found[1] or found[0] for found in ids if found]
        spellings = {name.casefold(): name for name in sorted(names)}
        subjects = [spellings[name.casefold()] for name in names]
    elif pattern:
        image = filed.image.iloc[ids.index(None)]
        raise files.error("subject_pattern", f"{pattern!r} finds no subject in {image}. Correct it.")
    elif not all("/" in one.inside or is_volume(one.image) for one in filed.itertuples()):
        return None
    elif files.labelled and _are_wrappers(filed):
        return _add_owners(files, filed.assign(inside=filed.inside.str.partition("/")[2]))
    else:
        subjects = _without_visits([without_suffix(path).split("/")[0] for path in filed.inside])

    filed = filed.assign(subject=subjects, repeat=[next(map(int, _REPEAT.findall(path)), 0) for path in filed.inside])
    filed["visit"] = _visit_names(filed, has_ids=has_ids)
    is_formal = has_ids and (pattern or any(_STUDY_ID.fullmatch(name) or name.startswith("sub-") for name in subjects))
    # Informal names may start again in every class: AD/1 is not NC/1, but AD/1_m24 is MCI/1_bl two years on.
    if not is_formal and filed.groupby(["subject", "visit"]).folder.nunique().max() > 1:
        is_in_several = filed.groupby("subject").folder.transform("nunique") > 1
        filed.loc[is_in_several, "subject"] = filed.folder + "/" + filed.subject
    return filed.loc[filed.inside.map(natural).sort_values(kind="stable").index]


def _are_wrappers(filed: pd.DataFrame) -> bool:
    """One folder in each class is a wrapper and not a subject, unless it holds visits."""
    paths = filed.inside.str.split("/")
    if any(len(path) == 1 or (len(path) > 2 and visit_in_path(path[1])) for path in paths):
        return False
    return paths.str[0].groupby(filed.folder).nunique().max() == 1


def _without_visits(names: list[str]) -> list[str]:
    """`P7_m12`, `P7_2` and `P7_mask` are the subject P7: a name up to its first number that differs among the files."""
    ends = {stem: [word.end() for word in re.finditer(r"[^\W_]*\d[^\W_]*", stem)] for stem in names}
    shared = 0
    while all(len(own) > shared + 1 for own in ends.values()) and len({s[: ends[s][shared]] for s in ends}) == 1:
        shared += 1
    subjects = {}
    for stem, own in ends.items():
        visit = visit_in_path(stem)
        before_visit = stem[: stem.find(visit)].rstrip(" _-.")
        subjects[stem] = before_visit or (stem[: own[shared]] if own else stem)
    sizes = Counter(subjects.values())
    is_one_series = len(sizes) == 1 and not any(map(visit_in_path, names))
    if max(sizes.values()) > _MOST_VISITS or is_one_series:
        return names
    # A subject with one file keeps its whole name.
    return [subjects[name] if sizes[subjects[name]] > 1 else name for name in names]


def _visit_names(filed: pd.DataFrame, *, has_ids: bool) -> list[str]:
    """Each image's visit, in one spelling. A subject's only visit needs no name, unless it is part of their ID."""
    spellings: dict[str, dict[object, str]] = defaultdict(dict)
    visits = []
    for one in filed.itertuples():
        path = without_suffix(one.inside)
        formal = has_ids and _VISIT.search(path)
        without_subject = re.sub(rf"(?<![^\W_]){re.escape(one.subject)}(?![^\W_])", " ", path, count=1)
        visit = formal[1] if formal else visit_in_path(without_subject)
        visits.append((one.subject, spellings[one.subject].setdefault(visit_code(visit), visit)))
    return [
        visit if len(spellings[subject]) > 1 or (has_ids and _VISIT.search(f"_{visit}")) else ""
        for subject, visit in visits
    ]


def _recover_owners(files: StudyFiles, filed: pd.DataFrame) -> pd.DataFrame:
    """The files with the subjects that their images show, in their order through each head."""
    images = filed.groupby("content").image.first()  # sorted, so that the files' names decide nothing
    digests = list(images.index)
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

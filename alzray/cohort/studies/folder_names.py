"""What the paths in a folder without a table say: each image's class, subject and visit."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from alzray.cohort.images.choice import kind_described
from alzray.cohort.images.files import ImageFile, without_suffix
from alzray.cohort.images.slices import is_volume
from alzray.cohort.labels import MAX_CLASSES, class_named
from alzray.cohort.names import grouped, value_key
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.visits.codes import visit_code, visit_in_path

_SPLIT = re.compile(r"(train|test|val|valid|validation|eval)(ing)?([ _-]?(set|data))?", re.IGNORECASE)
_AUGMENTED = re.compile(r"(?<!un)(?<!non)(?<!non[ _-])augment", re.IGNORECASE)
STUDY_ID = re.compile(r"OAS[12]_\d{4}|OAS3\d{4}|\d{3}_S_\d{4,5}|miriad_\d+|NACC\d{6}", re.IGNORECASE)
_SUBJECT = re.compile(
    rf"({STUDY_ID.pattern}|(?<![a-z])(sub-[a-z0-9]+|(subj(ect)?|patient|participant|person)[ _-]?\d+))", re.IGNORECASE
)
_VISIT = re.compile(r"(?<=[_/])(MR\d+|MR_d\d+|ses-[a-zA-Z0-9]+|I\d{3,})(?![a-zA-Z0-9])")
_REPEAT = re.compile(r"(?:mpr|run)-(\d+)")
_MOST_VISITS = 20  # more files than this under one name are a site or a batch, and not a subject

Folders = tuple[str, ...]


@dataclass(frozen=True)
class FiledImage:
    """An image, and what its folders say."""

    image: ImageFile
    split: str
    label: str
    inside: tuple[str, ...]  # the rest of its path
    left_out: str = ""  # why, if a folder above its class says that it is no original T1


@dataclass(frozen=True)
class Owner:
    subject: str
    visit: str = ""
    repeat: int = 0


def sort_into_classes(files: StudyFiles) -> list[FiledImage]:
    """Folders above the classes, such as an archive's own or train/ and test/, are passed over."""
    paths = {image: tuple(part for part in image.parts if not _SPLIT.fullmatch(part)) for image in files.images}
    parents = _parents_of_classes(files, {path[:-1] for path in paths.values()})
    reasons = _wrappers_left_out(parents)
    filed = []
    for image, path in paths.items():
        split = next((part for part in image.parts if _SPLIT.fullmatch(part)), "")
        depths = [depth for depth in range(len(path)) if path[:depth] in parents]
        in_class = [depth for depth in depths if depth < len(path) - 1]
        if in_class:
            depth = in_class[-1]
            filed.append(FiledImage(image, split, path[depth], path[depth + 1 :], reasons[path[:depth]]))
        else:
            filed.append(FiledImage(image, split, "", path[min(depths, default=0) :]))

    labels = {one.label for one in filed if one.label}
    are_classes = 0 < len(labels) <= MAX_CLASSES and not any(map(_SUBJECT.search, labels))
    if not files.labelled:
        if are_classes and (files.class_by_value or all(map(class_named, labels))):
            return filed
        return [replace(one, label="", inside=tuple(filter(None, (one.label, *one.inside)))) for one in filed]
    if not are_classes:
        raise files.error(
            "table",
            f"there is no `table`, and {files.root} does not hold a folder for each class, such as NC and AD. "
            "Add `table:` with `subject:` and `label:`, or a known `dataset:`.",
        )
    if all(one.left_out for one in filed if one.label):
        raise files.error(
            "images", f"{files.root} holds only augmented copies, which would leak. Use the original set."
        )
    return filed


def _wrappers_left_out(parents: set[Folders]) -> dict[Folders, str]:
    """For each folder of classes, why it is not used, if it is not: as with masks/ beside images/."""
    augmented = {parent for parent in parents if any(map(_AUGMENTED.search, parent))}
    originals = parents - augmented
    shared = {name for parent in originals for name in parent if all(name in other for other in originals)}
    reasons = {own: kind_described(" ".join(name for name in own if name not in shared)).unusable for own in originals}
    if all(reasons.values()):
        reasons = dict.fromkeys(originals, "")
    return reasons | dict.fromkeys(augmented, "in a folder of augmented copies")


def _parents_of_classes(files: StudyFiles, folders: set[Folders]) -> set[Folders]:
    """The folders whose subfolders are classes."""
    children = grouped({(folder[:depth], name) for folder in folders for depth, name in enumerate(folder)})

    def is_class(name: str) -> bool:
        if files.class_by_value:
            return value_key(name) in files.class_by_value
        return bool(class_named(name))

    known = _deepest_with_classes(children, is_class)
    if known:
        return known
    top: Folders = ()
    while len(children[top]) == 1 and top not in folders:
        below = (*top, *children[top])
        if not children[below] or below in folders or is_class(below[-1]):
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


def _deepest_with_classes(children: dict[Folders, list[str]], is_class: Callable[[str], bool]) -> set[Folders]:
    """An archive may itself be called Alzheimer, so a lone folder with a class's name counts only if none is in it."""
    named = {parent: set(filter(is_class, names)) for parent, names in children.items()}
    parents = {parent for parent, names in named.items() if names}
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


def named_owners(files: StudyFiles, filed: Sequence[FiledImage]) -> dict[FiledImage, Owner]:
    """Whose each image is, by an ID in its path, or else by the folder or volume that it is in. Empty if unknown."""
    pattern = files.settings.subject_pattern
    subjects = {}
    for one in filed:
        found = re.search(pattern or _SUBJECT, "/".join(one.inside))
        if found:
            subjects[one] = found[1] or found[0]
        elif pattern:
            raise files.error("subject_pattern", f"{pattern!r} finds no subject in {one.image}. Correct it.")
    spellings = {subject.casefold(): subject for subject in sorted(subjects.values())}
    subjects = {one: spellings[subject.casefold()] for one, subject in subjects.items()}
    has_ids = len(subjects) == len(filed)
    if not has_ids:
        if not all(len(one.inside) > 1 or is_volume(one.image) for one in filed):
            return {}
        if files.labelled and _are_wrappers(filed):
            unwrapped = {replace(one, inside=one.inside[1:]): one for one in filed}
            return {unwrapped[one]: owner for one, owner in named_owners(files, list(unwrapped)).items()}
        subjects = _without_visits({one: one.inside[0] if len(one.inside) > 1 else one.image.stem for one in filed})

    owners = _with_visits(subjects, has_ids=has_ids)
    if has_ids and (pattern or any(STUDY_ID.fullmatch(name) or name.startswith("sub-") for name in subjects.values())):
        return owners
    # Informal names may start again in every class: AD/1 is not NC/1, but AD/1_m24 is MCI/1_bl two years on.
    places = {(one.label, owner.subject, owner.visit) for one, owner in owners.items()}
    if len({place[1:] for place in places}) < len(places):
        classes = grouped((subject, label) for label, subject, _ in places)
        for one, owner in owners.items():
            if len(set(classes[owner.subject])) > 1:
                owners[one] = replace(owner, subject=f"{one.label}/{owner.subject}")
    return owners


def _are_wrappers(filed: Sequence[FiledImage]) -> bool:
    """One folder in each class is a wrapper and not a subject, unless it holds visits."""
    if any(len(one.inside) == 1 or (len(one.inside) > 2 and visit_in_path(one.inside[1])) for one in filed):
        return False
    return len({(one.label, one.inside[0]) for one in filed}) == len({one.label for one in filed})


def _without_visits(names: dict[FiledImage, str]) -> dict[FiledImage, str]:
    """`P7_m12`, `P7_2` and `P7_mask` are the subject P7: a name up to its first number that differs among the files."""
    stems = set(names.values())
    ends = {stem: [word.end() for word in re.finditer(r"[^\W_]*\d[^\W_]*", stem)] for stem in stems}
    shared = 0
    while all(len(own) > shared + 1 for own in ends.values()) and len({s[: ends[s][shared]] for s in stems}) == 1:
        shared += 1
    subjects = {}
    for stem in stems:
        visit = visit_in_path(stem)
        before_visit = stem[: stem.find(visit)].rstrip(" _-.")
        subjects[stem] = before_visit or (stem[: ends[stem][shared]] if ends[stem] else stem)
    sizes = Counter(subjects.values())
    is_one_series = len(sizes) == 1 and not any(map(visit_in_path, stems))
    if max(sizes.values()) > _MOST_VISITS or is_one_series:
        return names
    # A subject with one file keeps its whole name.
    return {one: subjects[name] if sizes[subjects[name]] > 1 else name for one, name in names.items()}


def _with_visits(subjects: dict[FiledImage, str], *, has_ids: bool) -> dict[FiledImage, Owner]:
    owners = {}
    spellings: dict[tuple[str, object], str] = {}
    for one, subject in subjects.items():
        path = without_suffix("/".join(one.inside))
        formal = has_ids and _VISIT.search(path)
        without_subject = re.sub(rf"(?<![^\W_]){re.escape(subject)}(?![^\W_])", " ", path, count=1)
        visit = formal[1] if formal else visit_in_path(without_subject)
        repeat = next(map(int, _REPEAT.findall(path)), 0)
        owners[one] = Owner(subject, spellings.setdefault((subject, visit_code(visit)), visit), repeat)
    visits = Counter(subject for subject, _ in spellings)
    for one, owner in owners.items():
        is_part_of_id = has_ids and _VISIT.search(f"_{owner.visit}")
        if visits[owner.subject] == 1 and not is_part_of_id:  # a lone visit needs no name
            owners[one] = replace(owner, visit="")
    return owners

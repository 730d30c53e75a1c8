"""Which of a study's scans are used, and an account of every row and image that is not."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

from alzray.cohort.cohort import LeftOut
from alzray.cohort.features import ClinicalColumns
from alzray.cohort.label_rules import remove_other_dementias, remove_stale_labels
from alzray.cohort.names import natural, value_key
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.visit_order import number_visits
from alzray.errors import InputError, suggest

ANOTHER_VERSION = "another version of a scan that counts once"
LATER_VISIT = "a later visit, which gives no input"


def usable(study: StudyContents) -> list[ListedScan]:
    """The scans that nothing has ruled out, by subject and then by visit."""
    scans = [scan for scan in study.scans if not scan.left_out]
    return sorted(scans, key=lambda scan: (scan.subject, scan.visit_number, scan.kind, natural(scan.name)))


def select(files: StudyFiles, study: StudyContents, clinical: ClinicalColumns) -> None:
    """Mark the scans that the files or the cohort file rule out, each with the first reason that applies."""
    settings = files.settings
    excluded = _excluded(files, study.scans)
    for column in settings.keep:
        files.require(column)
    for scan in excluded:
        scan.left_out = scan.left_out or "listed under `exclude`"
    remove_stale_labels(files, study, clinical.ages)
    remove_other_dementias(files, study)
    for scan in usable(study):
        if not scan.images:
            scan.left_out = "no image"
        elif files.labelled and scan.diagnosis is None:
            scan.left_out = scan.unlabelled
        elif unmet := [c for c, kept in settings.keep.items() if not _is_among(scan.record.text(c), kept)]:
            scan.left_out = f"{unmet[0]} is not among the values under `keep`"

    if settings.min_age is not None:
        scans = usable(study)
        if not clinical.age:
            raise files.error("min_age", "`min_age` needs ages. Name their column with `age:`.")
        for scan, age in zip(scans, clinical.ages(scans), strict=True):
            if age is None or float(age) < settings.min_age:
                scan.left_out = "age unknown" if age is None else f"younger than {settings.min_age:g}"

    number_visits(files, study, usable(study), clinical.ages)
    sessions = set()
    subjects = set()
    for scan in usable(study):
        if scan.session and (scan.subject, scan.session) in sessions:
            scan.left_out = ANOTHER_VERSION
        elif settings.first_visit_only and scan.subject in subjects:
            scan.left_out = "not the first visit"
        sessions.add((scan.subject, scan.session))
        subjects.add(scan.subject)


def _is_among(text: str, patterns: Sequence[str]) -> bool:
    expressions = (".*".join(map(re.escape, value_key(pattern).split("*"))) for pattern in patterns)
    return bool(text) and any(re.fullmatch(expression, value_key(text)) for expression in expressions)


def _excluded(files: StudyFiles, scans: Sequence[ListedScan]) -> set[ListedScan]:
    exact: dict[str, list[ListedScan]] = defaultdict(list)
    loose: dict[str, list[ListedScan]] = defaultdict(list)
    for scan in scans if files.settings.exclude else ():
        for name in (scan.name, scan.subject):
            exact[name].append(scan)
            loose[value_key(name)].append(scan)
    excluded: set[ListedScan] = set()
    for name in files.settings.exclude:
        if not (named := exact.get(name) or loose.get(value_key(name))):
            hint = suggest(name, exact) if get_close_matches(name, exact, n=1) else "Correct or remove it."
            raise files.error("exclude", f"no scan or subject is called {name!r}. {hint}")
        excluded.update(named)
    return excluded


def account(files: StudyFiles, study: StudyContents) -> tuple[LeftOut, ...]:
    """Every row and image that no usable scan draws on, by reason."""
    used = usable(study)
    seen_rows = {row for scan in used for row in scan.record.all_rows}
    seen_images = {image for scan in used for image in scan.images}
    names: dict[tuple[Literal["rows", "images"], str], list[str]] = defaultdict(list)
    later = dict.fromkeys(row for scan in used for row in scan.later_visits if row not in seen_rows)
    names["rows", LATER_VISIT] = [f"{row.table.path.name}, line {row.line}" for row in later]
    seen_rows.update(later)
    for scan in sorted(study.scans, key=lambda scan: natural(scan.name)):
        detail = f": {scan.problem}" if scan.problem else ""
        names["rows", scan.left_out] += [scan.name + detail for row in scan.record.all_rows if row not in seen_rows]
        names["images", scan.left_out] += [f"{image}{detail}" for image in scan.images if image not in seen_images]
        names["images", ANOTHER_VERSION] += [str(image) for image in scan.other_images]
        seen_rows.update(scan.record.all_rows)
        seen_images.update(scan.images, scan.other_images)
    for table in files.tables:
        for row in table.rows:
            if row not in seen_rows:
                reason = "repeats another row" if row in table.repeats else "belongs to no scan"
                names["rows", reason].append(f"{table.path.name}, line {row.line}")
    chosen = set(files.images)
    for image in files.found.images:
        if image not in seen_images:
            reason = "not the image of any scan" if image in chosen else "does not fit `files`"
            names["images", reason].append(str(image))
    groups = [LeftOut(what, reason, tuple(found)) for (what, reason), found in names.items() if found]
    return tuple(sorted(groups, key=lambda group: (group.what != "rows", -len(group.names), group.reason)))


def nothing_usable(files: StudyFiles, study: StudyContents) -> InputError:
    reasons = "; ".join(
        f"{len(group.names)} {group.what}: {group.reason} (such as {group.names[0]})"
        for group in account(files, study)[:8]
    )
    return InputError(
        f"{files.source.path}: no scan can be used. {reasons}. Check that the table's names are those of the "
        "image files or folders, and the cohort file's label and filters."
    )

"""Which of a study's scans are used. Each of the others gets the first reason that applies, under `left_out`."""

import re
from difflib import get_close_matches

import pandas as pd

from alzray.cohort.cohort import LeftOut
from alzray.cohort.names import grouped, natural, value_key
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.visit_order import number_visits
from alzray.errors import InputError, suggest

ANOTHER_VERSION = "another version of a scan that counts once"


def usable(scans: pd.DataFrame) -> pd.DataFrame:
    """The scans that nothing has ruled out."""
    return scans[scans.left_out == ""]


def exclude(study: Study) -> pd.DataFrame:
    """The study's scans, with those left out that are listed under `exclude` or have no image."""
    names = {*study.scans.name, *study.scans.subject}
    spellings = grouped((value_key(name), name) for name in names)
    excluded: set[str] = set()
    for name in study.settings.exclude:
        named = {name} & names or spellings[value_key(name)]
        if not named:
            hint = suggest(name, names) if get_close_matches(name, names) else "Correct or remove it."
            raise study.files.error("exclude", f"no scan or subject is called {name!r}. {hint}")
        excluded.update(named)

    def why(scan: ScanRow) -> str:
        if excluded & {scan.name, scan.subject}:
            return "listed under `exclude`"
        return "" if scan.images else "no image"

    return study.scans.assign(left_out=[scan.left_out or why(scan) for scan in study.scans.itertuples()])


def select(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """Apply the cohort file's filters to labelled scans, and keep one version of each.

    The usable scans get a `visit_number`, and come first: by subject, and then by visit.
    """
    study.tables.require(*study.settings.keep)
    if study.settings.min_age is not None and not study.age:
        raise study.files.error("min_age", "`min_age` needs ages. Name their column with `age:`.")
    scans = scans.assign(left_out=[scan.left_out or _why_filtered(study, scan) for scan in scans.itertuples()])
    numbers = number_visits(study, scans)
    scans = scans.assign(visit_number=pd.Series(numbers)).loc[[*numbers, *scans.index.difference(numbers)]]
    kept = usable(scans)
    if study.settings.first_visit_only:
        scans.loc[kept.index[kept.duplicated("subject")], "left_out"] = "not the first visit"
    scans.loc[kept.index[kept.duplicated(["subject", "session"])], "left_out"] = ANOTHER_VERSION
    return scans


def _why_filtered(study: Study, scan: ScanRow) -> str:
    settings = study.settings
    if study.needs_labels and not scan.diagnosis:
        return scan.unlabelled
    for column, patterns in settings.keep.items():
        value = value_key(scan.record.text(column))
        wanted = "|".join(re.escape(value_key(pattern)).replace(r"\*", ".*") for pattern in patterns)
        if not value or not re.fullmatch(wanted, value):
            return f"{column} is not among the values under `keep`"
    if settings.min_age is not None:
        age = study.age_at(scan)
        if age is None:
            return "age unknown"
        if age < settings.min_age:
            return f"younger than {settings.min_age:g}"
    return ""


def account(study: Study, scans: pd.DataFrame) -> tuple[LeftOut, ...]:
    """Every row and image that no usable scan draws on, under the first reason that applies."""
    rows = {row: ("", "") for record in usable(scans).record for row in record.all_rows}  # the reason, and a name
    images = {image: ("", "") for own in usable(scans).images for image in own}
    for later in usable(scans).later:
        for row in later:
            rows.setdefault(row, ("a later visit, which gives no input", f"{row.table.path.name}, line {row.line}"))
    for scan in sorted(scans.sort_index().itertuples(), key=lambda scan: natural(scan.name)):
        detail = f": {scan.problem}" if scan.problem else ""
        for row in scan.record.all_rows:
            rows.setdefault(row, (scan.left_out, scan.name + detail))
        for image in scan.images:
            images.setdefault(image, (scan.left_out, f"{image}{detail}"))
        images |= {image: (ANOTHER_VERSION, str(image)) for image in scan.other_images}
    for table in study.tables.all:
        for row in table.rows:
            reason = "repeats another row" if row in study.repeats else "belongs to no scan"
            rows.setdefault(row, (reason, f"{table.path.name}, line {row.line}"))
    for image in study.files.images:
        images.setdefault(image, ("not the image of any scan", str(image)))
    for image in study.files.found.images:
        images.setdefault(image, ("does not fit `files`", str(image)))

    groups = [LeftOut("rows", reason, tuple(own)) for reason, own in grouped(rows.values()).items() if reason]
    groups += [LeftOut("images", reason, tuple(own)) for reason, own in grouped(images.values()).items() if reason]
    return tuple(sorted(groups, key=lambda group: (group.what != "rows", -len(group.names), group.reason)))


def some_usable(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """The usable scans. Raises InputError, with the reasons, if there is none."""
    if len(usable(scans)):
        return usable(scans)
    reasons = "; ".join(
        f"{len(group.names)} {group.what}: {group.reason} (such as {group.names[0]})"
        for group in account(study, scans)[:8]
    )
    raise InputError(
        f"{study.files.source.path}: no scan can be used. {reasons}. Check that the table's names are those of the "
        "image files or folders, and the cohort file's label and filters."
    )

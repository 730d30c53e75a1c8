"""How a cohort was drawn from its study, for a methods section. It names no subject, and is in no fingerprint."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import TYPE_CHECKING

import pandas as pd

from alzray.cohort.names import grouped, natural, value_key

if TYPE_CHECKING:
    from alzray.cohort.cohort_file import CohortFile

LABELLED_BY_NEAREST_VISIT = ("adni", "oasis3")
SUBJECTS_PER_VALUE = 5
SECOND_NAME = "merged with another subject who has the same brain"


@dataclass(frozen=True)
class Provenance:
    label_columns: tuple[str, ...] = ()  # none where folders give the classes
    label_values: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the common ones that mean each diagnosis
    window_days: int | None = None  # how far from a scan the visit that labels it may be
    min_age: float | None = None
    keep: dict[str, tuple[str, ...]] = field(default_factory=dict)  # without values that might name a subject
    first_visit_only: bool = False
    given_as: dict[str, int] = field(default_factory=dict)  # usable scans, by `ScanFiles.given_as`
    planes: tuple[str, ...] = ()  # none for ready slices whose cohort file does not state theirs
    subjects_left_out: dict[str, int] = field(default_factory=dict)  # by reason


def provenance_of(
    settings: "CohortFile",
    dataset: str | None,
    scans: pd.DataFrame,
    same_brain: Sequence[Sequence[str]],
    planes: Sequence[str],
) -> Provenance:
    """From all of a study's scans, with their labels and the reasons for which they are left out."""
    kept = list(scans[scans.left_out == ""].itertuples())
    if not planes and "plane" in settings.slices.model_fields_set:
        planes = settings.slices.planes
    has_window = dataset in LABELLED_BY_NEAREST_VISIT or settings.window_days is not None
    # A subject without a usable scan counts once, under their commonest reason. A stray file has no subject.
    lost = scans[~scans.subject.isin(["", *(scan.subject for scan in kept)])].sort_values(["left_out", "subject"])
    left_out = Counter(lost.groupby("subject", sort=False).left_out.agg(mode))
    left_out[SECOND_NAME] = sum(len(names) - 1 for names in same_brain)
    labels = zip(scans.subject, scans.label_cell, strict=True)
    rare_labels = _rare((subject, cell.text) for subject, cell in labels if cell and not cell.is_number)
    # A folder such as VeryMildDemented gives a stage in place of a cell.
    values = {(s.diagnosis, s.label_cell.spelling if s.label_cell else s.stage.replace("_", " ")) for s in kept}
    found = grouped(sorted(filter(all, values), key=lambda pair: (pair[0], natural(pair[1]))))
    classes = settings.label.classes or found
    withheld = {column: () for column in settings.keep if _rare((s.subject, s.record.text(column)) for s in kept)}
    return Provenance(
        label_columns=tuple(sorted({scan.label_cell.column.name for scan in kept if scan.label_cell})),
        label_values={name: tuple(v for v in classes[name] if value_key(v) not in rare_labels) for name in classes},
        window_days=settings.window if has_window else None,
        min_age=settings.min_age,
        keep=settings.keep | withheld,
        first_visit_only=settings.first_visit_only,
        given_as=dict(Counter(scan.given_as for scan in kept)),
        planes=tuple(dict.fromkeys(planes)),
        subjects_left_out=dict((+left_out).most_common()),
    )


def _rare(subjects_and_texts: Iterable[tuple[str, str]]) -> set[str]:
    """The keys of the texts that too few subjects share."""
    counts = Counter(value_key(text) for _, text in set(subjects_and_texts))
    return {key for key, count in counts.items() if count < SUBJECTS_PER_VALUE}

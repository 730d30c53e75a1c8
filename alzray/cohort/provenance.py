"""How a cohort was drawn from its study, for a methods section. It names no subject, and is in no fingerprint."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from alzray.cohort.names import natural, value_key

if TYPE_CHECKING:
    from alzray.cohort.cohort_file import CohortFile
    from alzray.cohort.studies.study import ListedScan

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
    given_as: dict[str, int] = field(default_factory=dict)  # usable scans, by `ListedScan.given_as`
    planes: tuple[str, ...] = ()  # none for ready slices whose cohort file does not state theirs
    subjects_left_out: dict[str, int] = field(default_factory=dict)  # by reason


def provenance_of(
    settings: CohortFile,
    dataset: str | None,
    listed: Sequence[ListedScan],
    same_brain: Sequence[Sequence[str]],
    cut_planes: Sequence[str],
) -> Provenance:
    scans = [scan for scan in listed if not scan.left_out]
    stated_planes = settings.slices.planes if "plane" in settings.slices.model_fields_set else ()
    has_window = dataset in LABELLED_BY_NEAREST_VISIT or settings.window_days is not None
    left_out = _subjects_left_out(listed)
    left_out[SECOND_NAME] = sum(len(names) - 1 for names in same_brain)
    labels = [(scan.subject, scan.label_cell) for scan in listed if scan.label_cell]
    rare_labels = _rare((subject, cell.text) for subject, cell in labels if not cell.is_number)
    classes = settings.label.classes or _label_values(scans)
    withheld = {column: () for column in settings.keep if _rare((s.subject, s.record.text(column)) for s in scans)}
    return Provenance(
        label_columns=tuple(sorted({scan.label_cell.column for scan in scans if scan.label_cell})),
        label_values={name: tuple(v for v in classes[name] if value_key(v) not in rare_labels) for name in classes},
        window_days=settings.window if has_window else None,
        min_age=settings.min_age,
        keep=settings.keep | withheld,
        first_visit_only=settings.first_visit_only,
        given_as=dict(Counter(scan.given_as for scan in scans)),
        planes=tuple(dict.fromkeys(cut_planes or stated_planes)),
        subjects_left_out={reason: count for reason, count in left_out.most_common() if count},
    )


def _rare(subjects_and_texts: Iterable[tuple[str, str]]) -> set[str]:
    """The keys of the texts that too few subjects share."""
    counts = Counter(value_key(text) for _, text in set(subjects_and_texts))
    return {key for key, count in counts.items() if count < SUBJECTS_PER_VALUE}


def _label_values(scans: Sequence[ListedScan]) -> dict[str, tuple[str, ...]]:
    values = defaultdict(set)
    for scan in scans:
        if scan.diagnosis and (cell := scan.label_cell):
            values[scan.diagnosis].add(cell.key if cell.is_number else cell.text)
        elif scan.diagnosis and scan.stage:  # a folder such as VeryMildDemented
            values[scan.diagnosis].add(scan.stage.replace("_", " "))
    return {name: tuple(sorted(values[name], key=natural)) for name in sorted(values)}


def _subjects_left_out(listed: Sequence[ListedScan]) -> Counter[str]:
    """A subject without a usable scan counts once, under the commonest reason among their scans."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for scan in sorted(listed, key=lambda scan: scan.left_out):
        if scan.subject:  # a file outside the class folders has none
            reasons[scan.subject][scan.left_out] += 1
    return Counter(own.most_common(1)[0][0] for own in reasons.values() if "" not in own)

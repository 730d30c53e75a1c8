"""Describes a cohort. What the run folder does not record is left to the author, in square brackets."""

from typing import Any

from alzray.cohort.cohort import Provenance
from alzray.cohort.labels import CLASSES, STAGES
from alzray.report.prose import listed
from alzray.report.results import Results
from alzray.runs.demographics import demographics
from alzray.runs.records import CohortRecord

STUDIES: dict[str | None, tuple[str, str]] = {  # the short name, and the long one
    "adni": ("ADNI", "the Alzheimer's Disease Neuroimaging Initiative"),
    "oasis1": ("OASIS-1", "the cross-sectional release of the Open Access Series of Imaging Studies"),
    "oasis2": ("OASIS-2", "the longitudinal release of the Open Access Series of Imaging Studies"),
    "oasis3": ("OASIS-3", "the third release of the Open Access Series of Imaging Studies"),
}
STAGE_RATINGS = dict(zip(STAGES, ("CDR 0", "CDR 0.5", "CDR 1", "CDR 2 or 3"), strict=True))


def study_name(cohort: CohortRecord) -> str:
    return STUDIES.get(cohort.dataset, [cohort.name])[0]


def cohort_words(results: Results, cohort: CohortRecord) -> Any:
    """What `templates/methods/cohort.jinja` says of the run's own cohort, or of the external one."""
    provenance = cohort.provenance or Provenance()
    task = results.manifest.task
    groups, size, sizes = demographics(results.subjects, results.task.classes), task.subjects, task.classes
    if cohort is results.manifest.external:
        groups, size = cohort.demographics, cohort.people
        sizes = {group.group: group.subjects for group in groups[:-1]}
    criteria = [
        f"{listed(values or ['one of a list of values'], 'or')} as {column}"
        for column, values in provenance.keep.items()
    ]
    if provenance.min_age is not None:
        criteria.insert(0, f"an age of {provenance.min_age:g} or over")
    ratings = [feature.name for feature in cohort.features if feature.defines_label]
    inputs = {feature for name in results.ordinary for feature in results.variants[name].features}
    facts = {
        "cohort": cohort,
        "study": STUDIES.get(cohort.dataset),
        "is_real": cohort.dataset != "synthetic",
        "criteria": criteria,
        # In subjects, where the run folder has counted them from the start.
        "steps": [step for step in cohort.flow if step.unit == "people" or not cohort.provenance],
        "sizes": ", ".join(f"{number:,} {name}" for name, number in sizes.items()),
        "size": size,
        "everyone": next(reversed(groups), None),  # without the subjects of a sealed test
        "meanings": _label_meanings(cohort, provenance),
        "classes": [_class_meaning(name, members, provenance) for name, members in task.groups.items()],
        "decimals": results.digits,
        "ratings": ratings,
        "given": [name for name in ratings if name in inputs],
    }
    return results.words("methods/cohort.jinja", facts=facts, **facts, **vars(provenance))


def _label_meanings(cohort: CohortRecord, provenance: Provenance) -> list[str]:
    """Which values were read as each diagnosis, the mildest first."""
    labels = provenance.label_values
    # ADNI's tables code one diagnosis in many ways, which would tell a reader nothing.
    if cohort.dataset == "adni" and set(labels) <= set(CLASSES):
        return []
    names = dict.fromkeys([*CLASSES, *labels])
    return [f"{listed(labels[name], 'or')} as {name}" for name in names if labels.get(name, ()) not in ((), (name,))]


def _class_meaning(name: str, members: list[str], provenance: Provenance) -> str:
    """A class with its diagnoses, or with the ratings of its stages."""
    if STAGE_RATINGS.keys() - provenance.label_values >= set(members):
        members = [STAGE_RATINGS[member] for member in members]
    return name if members == [name] else f"{name} ({listed(members, 'or')})"

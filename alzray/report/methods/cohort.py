"""Describes a cohort. What the run folder does not record is left to the author, in square brackets."""

from typing import Any

from alzray.cohort.labels import CLASSES, STAGES
from alzray.cohort.provenance import Provenance
from alzray.report.prose import listed, task_words, words
from alzray.report.results import Results
from alzray.runs.demographics import demographics
from alzray.runs.records import CohortRecord

STUDIES = {  # the short name, and the long one
    "adni": ("ADNI", "the Alzheimer's Disease Neuroimaging Initiative"),
    "oasis1": ("OASIS-1", "the cross-sectional release of the Open Access Series of Imaging Studies"),
    "oasis2": ("OASIS-2", "the longitudinal release of the Open Access Series of Imaging Studies"),
    "oasis3": ("OASIS-3", "the third release of the Open Access Series of Imaging Studies"),
}
STAGE_RATINGS = dict(zip(STAGES, ("CDR 0", "CDR 0.5", "CDR 1", "CDR 2 or 3"), strict=True))


def study_name(cohort: CohortRecord) -> str:
    return STUDIES.get(cohort.dataset or "", [cohort.name])[0]


def cohort_words(results: Results, cohort: CohortRecord) -> Any:
    """What `templates/methods/cohort.jinja` says of the run's own cohort, or of the external one."""
    task = task_words(results.task)
    provenance = cohort.provenance or Provenance()
    criteria = ["a usable scan", task.label]
    if provenance.min_age is not None:
        criteria.append(f"an age of {provenance.min_age:g} or over")
    for column, values in provenance.keep.items():
        criteria.append(f"{listed(values or ['one of a list of values'], 'or')} as {column}")
    # In subjects, where the run folder has counted them from the start.
    steps = [step for step in cohort.flow if step.unit == "people" or not cohort.provenance]
    return words(
        "methods/cohort",
        **vars(provenance),
        cohort=cohort,
        task=task,
        study=STUDIES.get(cohort.dataset or ""),
        is_real=cohort.dataset != "synthetic",
        criteria=criteria,
        steps=steps,
        meanings=_label_meanings(cohort, provenance),
    )


def outcome_facts(results: Results) -> dict[str, Any]:
    """What a task's paragraph can say of the outcome."""
    manifest = results.manifest
    groups = manifest.task.groups or {name: [name] for name in results.classes}
    members = {member for group in groups.values() for member in group}
    provenance = manifest.cohort.provenance or Provenance()
    are_stages = members <= set(STAGES) and members.isdisjoint(provenance.label_values)
    classes = []
    for name, group in groups.items():
        if are_stages:
            group = [STAGE_RATINGS[member] for member in group]
        classes.append(name if group == [name] else f"{name} ({listed(group, 'or')})")
    ratings = [feature.name for feature in manifest.cohort.features if feature.defines_label]
    inputs = {feature for name in results.ordinary for feature in results.variants[name].features}
    return {
        "classes": classes,
        "ratings": ratings,
        "given": [name for name in ratings if name in inputs],
        "everyone": demographics(results.subjects, results.classes)[-1],
        "is_sealed": len(results.subjects) < manifest.task.size,
        "digits": results.digits,
    }


def _label_meanings(cohort: CohortRecord, provenance: Provenance) -> list[str]:
    """Which values were read as each diagnosis, the mildest first."""
    labels = provenance.label_values
    # ADNI's tables code one diagnosis in many ways, which would tell a reader nothing.
    if cohort.dataset == "adni" and set(labels) <= set(CLASSES):
        return []
    names = dict.fromkeys([*CLASSES, *labels])
    return [f"{listed(labels[name], 'or')} as {name}" for name in names if labels.get(name, ()) not in ((), (name,))]

"""The cohorts, as a methods section words them. What the run folder does not record is left to the author, in
square brackets.
"""

from collections.abc import Iterator, Mapping, Sequence

from alzray.cohort.labels import CLASSES, STAGES
from alzray.cohort.provenance import Provenance
from alzray.report import footnotes
from alzray.report.cells import number
from alzray.report.prose import count, listed
from alzray.report.results import Results
from alzray.runs.demographics import demographics
from alzray.runs.records import CohortRecord, Demographics
from alzray.tasks.progression import Progression

STUDIES = {  # the short name, and the long one
    "adni": ("ADNI", "the Alzheimer's Disease Neuroimaging Initiative"),
    "oasis1": ("OASIS-1", "the cross-sectional release of the Open Access Series of Imaging Studies"),
    "oasis2": ("OASIS-2", "the longitudinal release of the Open Access Series of Imaging Studies"),
    "oasis3": ("OASIS-3", "the third release of the Open Access Series of Imaging Studies"),
}
STAGE_RATINGS = dict(zip(STAGES, ("CDR 0", "CDR 0.5", "CDR 1", "CDR 2 or 3"), strict=True))
PREPARATION = {  # by `ListedScan.given_as`
    "native": "were raw T1-weighted volumes, which were masked with deepbet, corrected for bias with N4, and "
    "registered affinely to the MNI152 template",
    "mni": "were given as volumes in MNI space",
    "aligned": "were given as volumes on one grid, and were not registered again",
    "slices": "were given as 2-D slices",
}


def study_name(cohort: CohortRecord) -> str:
    return STUDIES[cohort.dataset][0] if cohort.dataset in STUDIES else cohort.name


def participants(results: Results) -> str:
    manifest = results.manifest
    cohort = manifest.cohort
    analysed = f"We analysed {footnotes.subjects(manifest.task.size)}{_sizes(manifest.task.classes)}."
    whose = "Their" if len(results.subjects) == manifest.task.size else "The development set's"
    described = _age_and_sex(demographics(results.subjects, results.classes)[-1], whose)
    sentences = [
        f"The data came from {_source(cohort)}.",
        *_selection(cohort, bool(results.classes)),
        analysed,
        described,
    ]
    if cohort.scans > cohort.people:
        sentences.append(f"The {footnotes.subjects(cohort.people)} with a usable scan had {cohort.scans:,} such scans.")
    return " ".join(filter(None, sentences))


def outcome(results: Results) -> str:
    cohort = results.manifest.cohort
    if not results.classes:
        return _target(results)
    if isinstance(results.task, Progression):
        return f"{results.task.rule} Nothing from a later visit was an input."
    ratings = [feature.name for feature in cohort.features if feature.defines_label]
    fed = [name for name in ratings if any(name in results.variants[v].features for v in results.ordinary)]
    sentences = [*_diagnoses(cohort), _classes(results)]
    if fed:
        sentences.append(f"Models were given {listed(fed)}, by which the label is defined.")
    elif ratings:
        sentences.append(f"The inputs left out {listed(ratings)}, by which the label is defined.")
    return " ".join(sentences)


def _target(results: Results) -> str:
    group = demographics(results.subjects, ())[-1]
    text = f"The target was {results.task.description}, from the study's table, and it was never an input."
    if group.target is None or group.target_sd is None:
        return text
    mean, sd = (number(value, results.digits("mae")) for value in (group.target, group.target_sd))
    where = "" if group.subjects == results.manifest.task.size else " in the development set"
    return f"{text} Its mean{where} was {mean} (SD {sd})."


def images(results: Results) -> str:
    recipes = [recipe for name in results.of_kind("model") if (recipe := results.variants[name].recipe)]
    if not any(recipe.uses_images for recipe in recipes):
        return ""
    return " ".join(_images(results.manifest.cohort, _uses_slices(results)))


def external(results: Results) -> str:
    if not (cohort := results.manifest.external):
        return ""
    sizes = _sizes({group.group: group.subjects for group in cohort.demographics[:-1]})
    sentences = [
        f"The tested models were also scored on {_source(cohort)}, without retraining and with the first cohort's "
        "preprocessing.",
        *_selection(cohort, bool(results.classes)),
        f"We scored {footnotes.subjects(cohort.people)}{sizes}.",
        _age_and_sex(cohort.demographics[-1], "Their") if cohort.demographics else "[Give their age and sex.]",
        *(_diagnoses(cohort) if results.task.kind == "classification" else ()),
        *(_images(cohort, _uses_slices(results)) if images(results) else ()),
    ]
    return " ".join(filter(None, sentences))


def _source(cohort: CohortRecord) -> str:
    if cohort.dataset in STUDIES:
        short, long = STUDIES[cohort.dataset]
        return f"{short}, {long}"
    return (
        "a synthetic cohort, which alzray invented" if cohort.dataset == "synthetic" else f"the cohort “{cohort.name}”"
    )


def _sizes(classes: Mapping[str, int]) -> str:
    return f" ({', '.join(f'{size:,} {name}' for name, size in classes.items())})" if classes else ""


def _selection(cohort: CohortRecord, has_classes: bool) -> Iterator[str]:
    """Who could be included, and who was not."""
    if provenance := cohort.provenance:
        yield f"Inclusion required {listed(_criteria(provenance, has_classes))}."
        if provenance.first_visit_only:
            yield "Only each subject's first such scan was used."
    elif cohort.dataset != "synthetic":
        yield "[State the criteria for inclusion.]"
    yield exclusions(cohort)


def exclusions(cohort: CohortRecord) -> str:
    """In subjects, where the run folder has counted them from the start."""
    steps = [step for step in cohort.flow if step.unit == "people" or not cohort.provenance]
    if not (left_out := [step for step in steps if step.left_out]):
        return ""
    if not cohort.provenance:
        return f"Left out were {listed(f'{step.count:,} {step.unit_word} ({step.text})' for step in left_out)}."
    reasons = listed(f"{step.count:,} ({step.text.replace('`', '')})" for step in left_out)
    return f"Of the {footnotes.subjects(steps[0].count)} in the study's files, we left out {reasons}."


def _criteria(provenance: Provenance, has_classes: bool) -> Iterator[str]:
    yield "a usable scan"
    yield "a label" if has_classes else "a value of the target"
    if provenance.min_age is not None:
        yield f"an age of {provenance.min_age:g} or over"
    for column, values in provenance.keep.items():
        yield f"{_either(values)} as {column}" if values else f"one of a list of values as {column}"


def _age_and_sex(group: Demographics, whose: str) -> str:
    facts = []
    if group.age is not None:
        facts.append(f"mean age was {group.age:.1f} years (SD {group.age_sd:.1f})")
    if group.women is not None:
        facts.append(f"{group.women:.0%} were women" if facts else f"share of women was {group.women:.0%}")
    return f"{whose} {', and '.join(facts)}." if facts else ""


def _diagnoses(cohort: CohortRecord) -> Iterator[str]:
    if not (provenance := cohort.provenance):
        if cohort.dataset != "synthetic":
            yield "[State how the diagnoses were defined.]"
        return
    source = f"the column {_either(provenance.label_columns)}" if provenance.label_columns else "its folder's name"
    if provenance.window_days is not None:
        source += f" at the nearest visit within {count(provenance.window_days, 'day')}"
    meanings = [
        f"{_either(values)} as {name}"
        for name, values in sorted(provenance.label_values.items(), key=lambda item: _severity(item[0]))
        if values not in ((), (name,))
    ]
    # ADNI's tables code one diagnosis in many ways, which would tell a reader nothing.
    is_coded = cohort.dataset == "adni" and set(provenance.label_values) <= set(CLASSES)
    reading = f", reading {listed(meanings)}" if meanings and not is_coded else ""
    yield f"A scan's diagnosis was taken from {source}{reading}."
    if provenance.label_values.get("MCI") == ("0.5",):
        yield "MCI thus stands for a rating, and not for a clinical diagnosis."


def _severity(diagnosis: str) -> int:
    return CLASSES.index(diagnosis) if diagnosis in CLASSES else len(CLASSES)


def _classes(results: Results) -> str:
    groups = results.manifest.task.groups or {name: [name] for name in results.classes}
    provenance = results.manifest.cohort.provenance
    members = {member for group in groups.values() for member in group}
    are_stages = members <= set(STAGES) and not (provenance and members & provenance.label_values.keys())
    described = []
    for name, group in groups.items():
        meant = [STAGE_RATINGS[member] for member in group] if are_stages else group
        described.append(name if meant == [name] else f"{name} ({_either(meant)})")
    return f"The classes to predict were {listed(described)}."


def _uses_slices(results: Results) -> bool:
    recipes = (results.variants[name].recipe for name in results.of_kind("model"))
    return any(recipe and recipe.uses_images and not recipe.uses_volumes for recipe in recipes)


def _images(cohort: CohortRecord, uses_slices: bool) -> Iterator[str]:
    provenance = cohort.provenance
    given_as = provenance.given_as if provenance else {}
    for form, scans in given_as.items():
        yield f"{'The scans' if len(given_as) == 1 else f'Of the scans, {scans:,}'} {PREPARATION[form]}."
    unknown = []
    if uses_slices:
        plane = listed(provenance.planes) if provenance and provenance.planes else ""
        yield f"Each scan gave {_slices(cohort, plane)}{_where(given_as)}."
        if not plane:
            unknown.append("the slices' plane and position")
    if set(given_as) != {"native"}:
        unknown.append("how the scans had been prepared")
    if unknown and cohort.dataset != "synthetic":
        yield f"[State {', and '.join(unknown)}.]"


def _slices(cohort: CohortRecord, plane: str) -> str:
    noun = f"{plane} slice".strip()
    if not cohort.slices_per_scan:
        return f"{cohort.slices / cohort.scans:.3g} {noun}s on average"
    fewest, most = cohort.slices_per_scan
    return count(most, noun) if fewest == most else f"{fewest} to {most} {noun}s"


def _where(given_as: Mapping[str, int]) -> str:
    return ", evenly spaced through the hippocampi" if given_as and set(given_as) <= {"native", "mni"} else ""


def _either(words: Sequence[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} or {last}" if first else last

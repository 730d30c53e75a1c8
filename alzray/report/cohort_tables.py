"""Who was analysed: the classes, the flow from the table, and the audit."""

from collections.abc import Mapping, Sequence

import pandas as pd

from alzray.report.cells import Panel, mean_and_sd, number
from alzray.report.cohort_text import study_name
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.runs.demographics import SMALLEST_GROUP, demographics
from alzray.runs.records import Demographics, FlowStep

AUDIT_KINDS = {
    "determines_label": "Determines the label",
    "cognitive": "Cognitive score",
    "age": "Age",
    "sex": "Sex",
    "site": "Site",
    "missing": "Missing values",
    "images": "How the images came",
}


def cohort_table(results: Results) -> ReportTable:
    manifest = results.manifest
    subjects = results.subjects
    development = subjects[~subjects.test.astype(bool)]
    data = _described(results, demographics(subjects, results.classes))
    data["subjects"] = [*manifest.task.classes.values(), manifest.task.size]  # with those of a sealed test
    data.insert(2, "pool", [*results.task.class_sizes(development).values(), len(development)])
    data.insert(3, "test", data.subjects - data.pool)
    counts = {"pool": "Cross-validation" if "cv" in results.splits else "Training", "test": "Test"}
    notes = []
    if len(subjects) < manifest.task.size:
        notes.append("The test set is sealed, so all but the counts describe only the development set.")
    notes += _small_classes(results, list(results.task.class_sizes(subjects).values()))
    title = "The subjects, by class" if results.classes else "The subjects"
    return ReportTable(title, data, [_panel(results, data, counts)], notes, manifest.marks)


def external_cohort_table(results: Results) -> ReportTable | None:
    if not (cohort := results.manifest.external) or not cohort.demographics:
        return None
    data = _described(results, cohort.demographics)
    title = f"The external subjects, of {study_name(cohort)}"
    notes = _small_classes(results, list(data.subjects))
    return ReportTable(title, data, [_panel(results, data, {})], notes, results.manifest.marks)


def _described(results: Results, groups: Sequence[Demographics]) -> pd.DataFrame:
    means = ["age", "age_sd", "women", *([] if results.classes else ["target", "target_sd"])]
    data = pd.DataFrame(group.model_dump() for group in groups).rename(columns={"group": "class"})
    return data[["class", "subjects", *means]].astype(dict.fromkeys(means, float))


def _panel(results: Results, data: pd.DataFrame, counts: Mapping[str, str]) -> Panel:
    columns = {"Class" if results.classes else "Group": list(data["class"])}
    for name, heading in {"subjects": "Subjects", **counts}.items():
        columns[heading] = [f"{size:,}" for size in data[name]]
    if "target" in data and not data.target.equals(data.age):
        digits = [results.digits("mae")] * len(data)
        columns[f"{results.task.description}, mean ± SD"] = list(map(mean_and_sd, data.target, data.target_sd, digits))
    columns["Age, mean ± SD"] = [mean_and_sd(row.age, row.age_sd, 1) for row in data.itertuples()]
    columns["Women (%)"] = [number(100 * share, 0) for share in data.women]
    return Panel("", list(columns), list(zip(*columns.values(), strict=True)))


def _small_classes(results: Results, sizes: Sequence[int]) -> list[str]:
    if results.classes and any(0 < size < SMALLEST_GROUP for size in sizes):
        return [f"Age and sex leave out classes of under {SMALLEST_GROUP} subjects."]
    return []


def flow_table(results: Results) -> ReportTable | None:
    manifest = results.manifest
    cohorts = [cohort for cohort in (manifest.cohort, manifest.external) if cohort and cohort.flow]
    if not cohorts:
        return None
    data = pd.DataFrame([{"cohort": cohort.name, **step.model_dump()} for cohort in cohorts for step in cohort.flow])
    panels = [
        Panel(
            f"{study_name(cohort)}: {unit}" if len(cohorts) > 1 else "",
            ["Step", unit.capitalize(), "Left out"],
            [[_capital(step.text), *_counts(step)] for step in steps],
        )
        for cohort in cohorts
        for unit, steps in _by_unit(cohort.flow).items()
    ]
    notes = []
    if manifest.cohort.provenance:
        notes.append("A subject without a usable scan counts once, under the commonest reason among their scans.")
    return ReportTable("From the study to the analysis", data, panels, notes, manifest.marks)


def _by_unit(flow: Sequence[FlowStep]) -> dict[str, list[FlowStep]]:
    """Subjects come first. Scans are left out where they would repeat those counts."""
    steps: dict[str, list[FlowStep]] = {"subjects": []}
    for step in flow:
        steps.setdefault(step.unit_word, []).append(step)
    scans = [step.count for step in steps.get("scans", ())]
    if scans == [step.count for step in steps["subjects"][: len(scans)]]:
        steps.pop("scans", None)
    return steps


def _counts(step: FlowStep) -> tuple[str, str]:
    return ("", f"{step.count:,}") if step.left_out else (f"{step.count:,}", "")


def audit_table(results: Results) -> ReportTable | None:
    audit = sorted(results.manifest.audit, key=lambda finding: not finding.notable)
    if not audit:
        return None
    rows = [[AUDIT_KINDS[found.kind], found.column, "notable" if found.notable else "", found.text] for found in audit]
    return ReportTable(
        "The audit before training",
        pd.DataFrame(audit),
        [Panel("", ["Check", "Column", "Flag", "Finding"], rows)],
        ["The audit never sees the test subjects."],
        results.manifest.marks,
    )


def _capital(text: str) -> str:
    return (text[:1].upper() + text[1:]).replace("`", "")

"""The topics of CLAIM and TRIPOD+AI that a run can answer, and those that only its author can."""

import pandas as pd

from alzray.report.cells import Panel, one_line
from alzray.report.methods.sections import methods_words
from alzray.report.prose import task_words, words
from alzray.report.results import Results
from alzray.report.sheet import ReportTable

FOR_THE_AUTHOR = {
    "Aim and intended use": "Who would use the model, for which patients, and at what point of care?",
    "Setting": "Where and when were subjects recruited, and was the study prospective?",
    "Eligibility": "Who could enter the source study? This run knows only who left its table.",
    "Reference standard": "Who diagnosed, by which criteria, how well did they agree, and did they see the scans?",
    "Image acquisition": "Which scanners and sequences were used, and how were the images prepared?",
    "Timing and treatment": "How far apart were scan, tests and diagnosis, and was anyone treated in between?",
    "Earlier looks": "Were these test subjects scored in another run folder, or by another tool?",
    "Errors": "What do the worst predictions have in common, and what would each kind of error cost?",
    "Fairness": "Which groups does the cohort lack? This run knows no ethnicity.",
    "Ethics and privacy": "Which board approved the study, how was consent given, and how were the data de-identified?",
    "Registration": "Is there a protocol or a registration, and what departed from it?",
    "Patients and public": "How were they involved?",
    "Sharing": "Where can others get the data, the sweep file and the models?",
    "Funding and interests": "Who paid, and what conflicts are there?",
    "Limits": "To whom do the results not apply, and what would use in a clinic need?",
}


def checklist(results: Results) -> ReportTable:
    answers = [(topic, one_line(answer)) for topic, answer in _answers(results).items() if answer.strip()]
    questions = list(FOR_THE_AUTHOR.items())
    rows = [(topic, "the run", answer) for topic, answer in answers]
    rows += [(topic, "the author", question) for topic, question in questions]
    panels = [
        Panel("Answered by this run", ["Topic", "Answer"], answers),
        Panel("For the author", ["Topic", "Question"], questions),
    ]
    note = "The topics follow CLAIM and TRIPOD+AI, in our own words. A journal will want the official forms."
    data = pd.DataFrame(rows, columns=["topic", "answered_by", "text"])
    return ReportTable("Reporting sheet", data, panels, [note], results.manifest.marks)


def _answers(results: Results) -> dict[str, str]:
    methods = methods_words(results)
    task = task_words(results.task)
    pairs = results.design.mri_pairs(results.leading_fused or "")
    compared = results.comparisons.dropna(subset="low").itertuples()
    text = words(
        "methods/checklist",
        results=results,
        methods=methods,
        pairs=[row for row in compared if row.split == results.main_split and (row.variant, row.against) in pairs],
        traits=[trait for trait in ("sex", "age", "site") if results.subjects[trait].notna().any()],
    )
    return {
        "Data": text.data,
        "Exclusions": methods.exclusions,
        "Outcome": methods.outcomes,
        "Images": methods.images,
        "Partitions": methods.partitions,
        "Use of the test subjects": text.looks,
        "Sample size": text.size,
        "Missing values": text.missing,
        "Model and predictors": text.model,
        "Training": methods.training,
        "Tuning": text.tuning,
        "Comparators": methods.comparators,
        "Threshold": task.threshold,
        "Statistics": methods.statistics(),
        "Discrimination and calibration": task.performance,
        "Subgroups": text.subgroups,
        "External validation": methods.validation.strip() or "None.",
        "Software and hardware": f"{methods.versions} {results.hardware}",
    }

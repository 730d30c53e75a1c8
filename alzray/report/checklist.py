"""The topics of CLAIM and TRIPOD+AI that a run can answer, and those that only its author can."""

import pandas as pd

from alzray.report import cohort_text, footnotes, methods, model_text, prose
from alzray.report.added_value import of_the_leading_model
from alzray.report.cells import Panel, signed_span
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.report.tuning import tuning_methods

THRESHOLD = "The most probable class is predicted. No threshold was tuned."
PERFORMANCE = {  # by whether the task has classes
    True: "See the summary, the results by class, and the ROC and calibration figures.",
    False: "See the summary, and the figure of predicted against true values.",
}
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
    answers = {topic: answer for topic, answer in _answers(results).items() if answer}
    rows = [(topic, "the run", answer) for topic, answer in answers.items()]
    rows += [(topic, "the author", question) for topic, question in FOR_THE_AUTHOR.items()]
    panels = [
        Panel("Answered by this run", ["Topic", "Answer"], list(answers.items())),
        Panel("For the author", ["Topic", "Question"], list(FOR_THE_AUTHOR.items())),
    ]
    note = "The topics follow CLAIM and TRIPOD+AI, in our own words. A journal will want the official forms."
    data = pd.DataFrame(rows, columns=["topic", "answered_by", "text"])
    return ReportTable("Reporting sheet", data, panels, [note], results.manifest.marks)


def _answers(results: Results) -> dict[str, str]:
    manifest = results.manifest
    traits = [trait for trait in ("sex", "age", "site") if results.subjects[trait].notna().any()]
    tested = prose.count(results.run.configurations_tested(), "configuration")
    pairs = of_the_leading_model(results, results.main_split)
    return {
        "Data": f"{cohort_text.participants(results)} {manifest.cohort.credit}".strip(),
        "Exclusions": cohort_text.exclusions(manifest.cohort),
        "Outcome": cohort_text.outcome(results),
        "Images": cohort_text.images(results),
        "Partitions": methods.partitions(results),
        "Use of the test subjects": f"This run folder has scored {tested} on its test subjects, baselines aside.",
        "Sample size": "All usable subjects were taken."
        + "".join(
            f" Against “{results.variants[pair.against].label}”, they place the difference in "
            f"{footnotes.metric_word(results)} at "
            f"{signed_span(pair.result.low, pair.result.high, results.digits())} (95% interval)."
            for pair in pairs
            if pd.notna(pair.result.low)
        ),
        "Missing values": "Imputed, from each fit's training subjects alone." if manifest.cohort.features else "",
        "Model and predictors": model_text.model(results),
        "Training": model_text.training(results),
        "Tuning": f"{tuning_methods(results)} {methods.search(results)}".strip() or "This run tuned no setting.",
        "Comparators": methods.baselines(results),
        "Threshold": THRESHOLD if results.classes else "",
        "Statistics": methods.analysis(results),
        "Discrimination and calibration": PERFORMANCE[bool(results.classes)],
        "Subgroups": f"Results are given by {prose.listed(traits)}." if traits else "The cohort records none.",
        "External validation": cohort_text.external(results) or "None.",
        "Software and hardware": f"{methods.software(results)} {results.hardware}".strip(),
    }

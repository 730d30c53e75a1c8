"""The topics of CLAIM and TRIPOD+AI that a run can answer, and those that only its author can."""

from collections import defaultdict

import pandas as pd

from alzray.report.cells import Panel
from alzray.report.methods.cohort import cohort_words
from alzray.report.methods.sections import hardware, methods, sections_of
from alzray.report.results import Results
from alzray.report.tables.layout import ReportTable


def checklist(results: Results) -> ReportTable:
    text = results.words(
        "methods/checklist.jinja",
        methods=defaultdict(str, {title: section.text for title, section in methods(results).items()}),
        exclusions=cohort_words(results, results.manifest.cohort).exclusions,
        pairs=[row for row in results.main.mri_pairs(results.leading_fused) if pd.notna(row["low"])],
        hardware=hardware(results),
        traits=list(results.subjects[["sex", "age", "site"]].dropna(axis=1, how="all")),
    )
    rows = []
    panels = []
    for author, heading, column, document in [
        ("the run", "Answered by this run", "Answer", text.answers),
        ("the author", "For the author", "Question", text.questions),
    ]:
        topics = [(topic, section.text) for topic, section in sections_of(document).items()]
        panels.append(Panel(heading, ["Topic", column], topics))
        rows += [(topic, author, words) for topic, words in topics]
    data = pd.DataFrame(rows, columns=["topic", "answered_by", "text"])
    return ReportTable("Reporting sheet", data, panels, [text.note])

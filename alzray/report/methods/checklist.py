"""The topics of CLAIM and TRIPOD+AI that a run can answer, and those that only its author can."""

from collections import defaultdict

import pandas as pd

from alzray.report.cells import Panel
from alzray.report.footnotes import words_on
from alzray.report.formats.sheet import ReportTable
from alzray.report.methods.cohort import cohort_words
from alzray.report.methods.sections import methods, sections_of
from alzray.report.results import Results
from alzray.report.rows import mri_pairs


def checklist(results: Results) -> ReportTable:
    text = words_on(
        results,
        "methods/checklist",
        methods=defaultdict(str, {title: section.text for title, section in methods(results).items()}),
        exclusions=cohort_words(results, results.manifest.cohort).exclusions,
        pairs=[row for row in mri_pairs(results, results.main_split) if pd.notna(row["low"])],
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
    return ReportTable("Reporting sheet", data, panels, [text.note], results.manifest.marks)

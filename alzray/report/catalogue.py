"""Every table that a run has, by file name."""

from collections.abc import Callable
from dataclasses import replace

from alzray.report.breakdowns import per_class, subgroups
from alzray.report.cohort_tables import audit_table, cohort_table, external_cohort_table, flow_table
from alzray.report.comparisons import effects_table, limits_table, mri_table
from alzray.report.controls import controls_table
from alzray.report.leaderboard import leaderboard
from alzray.report.learning_curve import learning_curve_table
from alzray.report.methods.checklist import checklist
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.report.tables import external_table, summary, variant_table
from alzray.report.training import training_table
from alzray.report.tuning import tuning_table

# Each gives None for a run that has nothing to put in it.
AUTOMATIC: dict[str, Callable[[Results], ReportTable | None]] = {
    "cohort": cohort_table,
    "external_cohort": external_cohort_table,
    "flow": flow_table,
    "audit": audit_table,
    "effects": effects_table,
    "learning_curve": learning_curve_table,
    "controls": controls_table,
    "tuning": tuning_table,
    "training": training_table,
    "leaderboard": leaderboard,
    "external": external_table,
    "mri_adds": mri_table,
    "limits": limits_table,
    "summary": summary,
    "per_class": per_class,
    "subgroups": subgroups,
    "checklist": checklist,
}
OF_SOME_TASKS = {"per_class"}  # `Task.tables` names those that a task has


def all_sheets(results: Results) -> dict[str, ReportTable]:
    """The sweep's own tables come first. One that is named like an automatic table gains `_table`."""
    foreign = OF_SOME_TASKS.difference(results.task.tables)
    made = {name: make(results) for name, make in AUTOMATIC.items() if name not in foreign}
    automatic = {name: sheet for name, sheet in made.items() if sheet}
    own: dict[str, ReportTable] = {}
    for name, table in results.manifest.tables.items():
        file = name
        # Some file systems ignore case.
        while file.lower() in map(str.lower, [*automatic, *own, "methods"]):
            file += "_table"
        own[file] = variant_table(results, table.title or name, table, results.own_splits)
    return {name: replace(sheet, marks=results.manifest.marks) for name, sheet in (own | automatic).items()}

"""Every table that a run has, by file name."""

from collections.abc import Callable

from alzray.report.added_value import added_value_table
from alzray.report.breakdowns import per_class, subgroups
from alzray.report.cohort_tables import audit_table, cohort_table, external_cohort_table, flow_table
from alzray.report.controls import controls_table
from alzray.report.effects import effects_table
from alzray.report.leaderboard import leaderboard
from alzray.report.learning_curve import learning_curve_table
from alzray.report.limits import limits_table
from alzray.report.methods.checklist import checklist
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.report.tables import external_table, summary, sweep_table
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
    "mri_adds": added_value_table,
    "limits": limits_table,
    "summary": summary,
    "per_class": per_class,
    "subgroups": subgroups,
    "checklist": checklist,
}


def all_sheets(results: Results) -> dict[str, ReportTable]:
    """The sweep's own tables come first. One that is named like an automatic table gains `_table`."""
    automatic = {name: sheet for name, make in AUTOMATIC.items() if (sheet := make(results))}
    own: dict[str, ReportTable] = {}
    for name in results.manifest.tables:
        file = name
        # Some file systems ignore case.
        while file.lower() in {taken.lower() for taken in (*automatic, *own, "methods")}:
            file += "_table"
        own[file] = sweep_table(results, name)
    return own | automatic

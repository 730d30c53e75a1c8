"""Everything that a run folder holds for people."""

from alzray.report.results import Results
from alzray.report.tables import summary, sweep_table
from alzray.runs.folder import RunFolder


def write_report(run: RunFolder) -> None:
    results = Results(run)
    for name in results.manifest.tables:
        sweep_table(results, name).write(run.tables, name)
    summary(results).write(run.tables, "summary")

"""The main job, top to bottom: a sweep file and a cohort → a run folder with tables."""

import re
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from alzray.cohort.synthetic import synthetic_cohort
from alzray.engine.session import cluster_address
from alzray.plan.audit import audit
from alzray.plan.digest import refuse_edited_source
from alzray.plan.fits import Plan, make_plan, refuse_too_many
from alzray.plan.splits import splits_table
from alzray.plan.sweep_file import read_sweep
from alzray.report.terminal import show_tables
from alzray.report.write import write_report
from alzray.runs.folder import RunFolder
from alzray.runs.lock import locked
from alzray.steps.cohorts import load_cohort
from alzray.steps.places import earlier_places


@dataclass(frozen=True)
class Request:
    """The options of `alzray sweep`."""

    sweep: Path
    cohort: Path | None = None
    out: str | None = None
    only: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    quick: bool = False
    external: Path | None = None
    address: str | None = None
    dry_run: bool = False
    ray_dashboard: bool = False


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    failures: dict[str, str]  # the cause, by the fit's name


def run_sweep(request: Request, console: Console) -> Outcome:
    plan = _plan(request, console)
    run = RunFolder.at(request.out or _default_folder(plan))

    # These import PyTorch, which takes seconds that a mistake in a file should not have to wait for.
    from alzray.steps.announce import announce, show_plan, warn_if_slow
    from alzray.steps.checks import inputs_of, try_out_models
    from alzray.steps.external import match_external
    from alzray.steps.manifest import make_manifest, people_table
    from alzray.steps.on_ray import train_on_ray
    from alzray.steps.queue import Queue
    from alzray.steps.recorder import Recorder
    from alzray.steps.roster import make_roster
    from alzray.steps.searching import Searching
    from alzray.training.baselines import fit_baseline
    from alzray.training.supplies import Supplies

    # Check everything that can be checked, before any file changes.
    supplies, queue = Supplies(plan, run), Queue(run)
    roster = make_roster(plan, supplies, request.only)
    search = Searching(settings, plan, roster, supplies, queue) if (settings := plan.sweep.study.search) else None
    inputs = inputs_of(plan, roster, search)
    findings = audit(plan, [feature for feature in inputs if feature in plan.cohort.features])
    try_out_models(supplies, roster, search, queue.done)
    second = load_cohort(request.external, console, write_cache=not request.dry_run) if request.external else None
    external = match_external(second, plan, inputs, write_cache=not request.dry_run) if second else None
    recorder = Recorder(
        run, make_manifest(plan, roster, findings, external.record if external else None), roster, search
    )
    announce(plan, recorder.manifest, recorder.why_retrained(queue.done), console, in_full=request.dry_run)
    if not cluster_address(request.address):
        warn_if_slow(roster, search, queue, supplies, console)

    if request.dry_run:
        show_plan(roster, search, queue, console)
        return Outcome(run, {})

    with locked(run):
        recorder.write()
        run.write_splits(splits_table(plan.splits), people_table(plan))
        for fit in roster.fits(baselines=True):
            if fit.key not in queue.done:
                fit_baseline(fit, plan, run.fit(fit.key))

        # Long fits go first, so that the sweep does not end waiting for one.
        fits = roster.fits(baselines=False)
        queue.add(sorted(fits, key=lambda fit: 0 if fit.key in queue.done else -supplies.cost(fit)))
        recorder.advance_search()
        if queue.open:
            train_on_ray(queue, supplies, recorder, console, request.address, request.ray_dashboard)
        else:
            console.print("Every fit is done already.")

        if external:
            external.score([fit for entry in roster.entries.values() for fit in entry.fits], run)
        run.write_predictions(recorder.manifest)
        write_report(run)
    show_tables(run, console)
    return Outcome(run, {queue.fits[key].name: failure.cause for key, failure in queue.failures.items()})


def _plan(request: Request, console: Console) -> Plan:
    refuse_edited_source()
    sweep = read_sweep(request.sweep, quick=request.quick, overrides=request.overrides, cohort=request.cohort)
    refuse_too_many(sweep, len(sweep.variants))
    source = sweep.study.cohort
    cohort = load_cohort(Path(source), console, write_cache=not request.dry_run) if source else synthetic_cohort()
    return make_plan(sweep, cohort, earlier_places(sweep.study.evaluation.splits))


def _default_folder(plan: Plan) -> Path:
    name = "-".join([plan.sweep.name, plan.cohort.name, plan.task.name, *["quick"] * plan.sweep.quick])
    return Path("runs") / re.sub(r"[^\w.-]+", "_", name)

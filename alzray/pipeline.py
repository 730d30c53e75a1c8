"""The main job, top to bottom: a sweep file and a cohort → a run folder with tables."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.synthetic import synthetic_cohort
from alzray.config.grid import size_of
from alzray.config.recipe import Recipe
from alzray.config.sweep import Sweep
from alzray.engine.start import Engine
from alzray.launch import Request, folder_name, launched
from alzray.load import load_cohort
from alzray.plan.audit import audit
from alzray.plan.fits import Plan, make_plan, one_of_each_model, refuse_too_many
from alzray.plan.variants import Variants, naming_variant, plan_variants
from alzray.report.terminal import show_tables
from alzray.report.write import write_report
from alzray.runs.folder import RunFolder
from alzray.runs.lock import locked
from alzray.runs.manifest import make_manifest
from alzray.runs.winners import with_earlier_searches
from alzray.scheduling.earlier_run import EarlierRun
from alzray.scheduling.inner_scores import StoredInnerScores
from alzray.scheduling.recorder import Recorder, with_schedule
from alzray.scheduling.rung_scores import StoredRungScores
from alzray.scheduling.scheduler import Scheduler
from alzray.scheduling.search import SearchRule
from alzray.scheduling.seed_scores import StoredSeedScores
from alzray.scheduling.seeds import SeedRule
from alzray.scheduling.tuning import TuningRule
from alzray.sides.assignment import SideAssignment
from alzray.tasks.task import label_request, make_task

if TYPE_CHECKING:
    from alzray.training.input_builder import InputBuilder


@dataclass(frozen=True)
class Outcome:
    run: RunFolder
    failures: dict[str, str]  # the cause, by the fit's name


def run_sweep(request: Request, console: Console) -> Outcome:
    with launched(request) as (sweep, engine):
        return run_launched(request, sweep, engine, console)


def run_launched(request: Request, sweep: Sweep, engine: Engine, console: Console) -> Outcome:
    tuned = [size_of(variant.grid) for variant in sweep.variants.values() if variant.grid]
    refuse_too_many(sweep, len(sweep.variants) + sum(tuned))
    labels = label_request(sweep.settings.task)
    load = partial(load_cohort, request=labels, console=console, write_cache=not request.dry_run, engine=engine)
    source = sweep.settings.cohort
    cohort = load(Path(source)) if source else synthetic_cohort(**sweep.settings.synthetic.model_dump())
    run = RunFolder.at(request.out or _default_folder(sweep, cohort))
    if run.has_manifest():
        sweep = with_earlier_searches(sweep, run.manifest())
    sides = SideAssignment(sweep, cohort, run, write_cache=not request.dry_run)
    plan = make_plan(sweep, cohort, sides.places)
    other_cohort = load(request.external) if request.external else None
    every_visit = None
    if source and request.external and labels.follow_up:
        every_visit = (load(Path(source), labelled=False), load(request.external, labelled=False))
    if not request.dry_run and not run.report.exists():
        engine.start_early(sweep, request.only)

    # These import PyTorch, which takes seconds that a mistake in a file should not have to wait for.
    from alzray.announce import announce, show_plan, warn_if_slow
    from alzray.engine.baselines import fit_baselines
    from alzray.engine.local import fit_estimators_here
    from alzray.engine.run import train_on_ray
    from alzray.inference.external import match_external
    from alzray.training.input_builder import InputBuilder

    # Check everything that can be checked, before any file changes.
    builder = InputBuilder(plan, run)
    variants, notes = plan_variants(plan, builder.fingerprints, request.only)
    seeds = SeedRule(plan, variants, StoredSeedScores(plan, run)) if sweep.auto_seeds else None
    tuning = TuningRule(StoredInnerScores(plan, run))
    scheduler = Scheduler(variants, run.done_keys(), _search(plan, variants, builder), seeds, tuning)
    features = _features_in_use(plan, scheduler)
    findings = audit(plan, [feature for feature in features if feature in plan.cohort.features])
    _try_out_models(scheduler, builder, trains_here=not engine.address)
    external = None
    if other_cohort:
        recipes = [recipe for _, recipe in _searched_recipes(scheduler)]
        models = one_of_each_model(fit for variant in variants.values() for fit in variant.fits)
        recipes += [fit.recipe for fit in models if fit.recipe and not fit.recipe.is_control]
        external = match_external(other_cohort, plan, features, recipes, every_visit, write_cache=not request.dry_run)

    notes = [*sides.notes, *sweep.notes, *notes]
    manifest = make_manifest(plan, findings, external.record if external else None, sides.record_path, notes)
    earlier = EarlierRun(run, with_schedule(manifest, scheduler), variants)
    scheduler.resume(earlier.manifest, earlier.damaged)
    manifest = with_schedule(earlier.carried_over(scheduler.variants, scheduler.done), scheduler)

    announce(plan, manifest, earlier.why_retrained(manifest, scheduler.done), console, in_full=request.dry_run)
    if sides.record_path:
        console.print(f"Record of who is in the test set: {sides.record_path}", soft_wrap=True)
    if not engine.address:
        warn_if_slow(scheduler, builder, console)
    if request.dry_run:
        show_plan(scheduler, run, console)
        return Outcome(run, {})

    with locked(run), ExitStack() as until_unlocked:
        sides.save(plan)
        earlier.set_aside_damaged()
        recorder = Recorder(run, manifest, earlier.manifest, scheduler)
        recorder.write(trains=bool(scheduler.fits_left(baselines=True)))
        recorder.write_splits(plan)
        status = until_unlocked.enter_context(recorder.status)
        _take_from_neighbours(scheduler, recorder, console)

        scheduler.start(builder.cost)
        fit_baselines(scheduler, plan, run)
        recorder.update()
        if scheduler.open:
            recorder.write(trains=True)
            fit_estimators_here(scheduler, builder, recorder, console)
            if scheduler.open:
                train_on_ray(scheduler, builder, recorder, console, engine)
        else:
            engine.close()
            console.print("Every fit is done already.")

        status.update(stage="reporting")
        if external:
            external.score([fit for variant in scheduler.variants.values() for fit in variant.fits], run)
        run.write_predictions(recorder.manifest)
        results = write_report(run)
    show_tables(results, console)
    return Outcome(run, {scheduler.fits[key].name: failure.cause for key, failure in scheduler.failures.items()})


def _take_from_neighbours(scheduler: Scheduler, recorder: Recorder, console: Console) -> None:
    done_before = len(scheduler.done)
    for _ in range(2):  # the inner fits, and then the folds that those choose
        left = scheduler.fits_left(baselines=False)
        scheduler.count_as_done([fit.key for fit in left if recorder.take_from_neighbours(fit)])
    if len(scheduler.done) > done_before:
        console.print(f"Took {len(scheduler.done) - done_before} finished fits from the run folders beside this one.")


def _search(plan: Plan, variants: Variants, builder: InputBuilder) -> SearchRule | None:
    if not plan.sweep.settings.search:
        return None
    scores = StoredRungScores(plan, builder.run)
    return SearchRule(plan.sweep.settings.search, plan, variants, builder.fingerprints, scores)


def _searched_recipes(scheduler: Scheduler) -> list[tuple[str, Recipe]]:
    """The extremes of a search's space, each with the searched variant's name."""
    search = scheduler.search
    if not search or not search.wanted:
        return []
    return [(search.variant.name, recipe) for recipe in search.space.extremes()]


def _features_in_use(plan: Plan, scheduler: Scheduler) -> list[Feature]:
    """Every feature that a model or a baseline of the sweep is offered. Controls are meant to leak."""
    features: set[Feature] = set()
    for variant in scheduler.variants.values():
        if variant.kind != "control":
            features.update(*(fit.features for fit in one_of_each_model(variant.fits)))
    for _, recipe in _searched_recipes(scheduler):
        if recipe.uses_clinical:
            features.update(plan.features(recipe))
    return sorted(features, key=lambda feature: feature.name)


def _try_out_models(scheduler: Scheduler, builder: InputBuilder, *, trains_here: bool) -> None:
    from alzray.training.volume_memory import refuse_too_large

    left = one_of_each_model(scheduler.fits_left(baselines=False))
    to_train = [(fit.variant, fit.recipe) for fit in left if fit.recipe]
    for name, recipe in [*to_train, *_searched_recipes(scheduler)]:
        with naming_variant(builder.plan, name):
            refuse_too_large(recipe, builder, trains_here=trains_here)
            builder.try_out(recipe)
            if recipe.model.estimator:
                builder.try_out_estimator(recipe)


def _default_folder(sweep: Sweep, cohort: Cohort) -> Path:
    task = make_task(sweep.settings.task, cohort, str(sweep.path))
    name = f"{sweep.name}-{cohort.name}-{task.name}"
    if sweep.quick:
        name += "-quick"
    return Path("runs") / folder_name(name)

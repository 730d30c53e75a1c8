"""Every variant of a sweep with its fits, and which of them this command is to train."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

from alzray.config.grid import Grid, Values
from alzray.config.recipe import Recipe
from alzray.config.sweep import AUTOMATIC_ROWS, Searched, Variant
from alzray.config.sweep_file import changed
from alzray.errors import InputError, suggest
from alzray.plan.fits import BASELINE_LABELS, Fit, Plan
from alzray.plan.image_controls import IMAGE_CONTROLS

UNTRAINABLE = "needs clinical features that the cohort lacks"  # a variant's note

Kind = Literal["model", "baseline", "image_control", "control", "candidate"]
# Of a recipe's pretrained weights and the user's code. The second argument allows a download.
Fingerprints = Callable[[Recipe, bool], Mapping[str, str]]


@dataclass(frozen=True)
class PlannedVariant:
    label: str
    kind: Kind
    recipe: Recipe | None  # a baseline has none
    fits: Sequence[Fit] = ()
    wanted: bool = True  # --only leaves the others as they are
    note: str = ""
    selected: bool = False  # by a search
    searched: Searched = field(default_factory=Searched)
    candidates: Sequence[Values] = ()  # that `tune` chooses among


Variants = Mapping[str, PlannedVariant]


def plan_variants(plan: Plan, fingerprints: Fingerprints, only: Sequence[str] = ()) -> tuple[Variants, list[str]]:
    """The sweep's variants and the automatic rows, and notes for the user. A searched variant has no fits yet."""
    sweep = plan.sweep
    known = [*sweep.variants, *AUTOMATIC_ROWS]
    for name in only:
        if name not in known:
            raise InputError(f"--only: {sweep.path} has no variant {name!r}. {suggest(name, known)}")

    variants = {}
    skipped = []
    for name, variant in sweep.variants.items():
        kind: Kind = "control" if variant.recipe.is_control else "model"
        wanted = not only or name in only
        if plan.can_train(variant.recipe):
            variants[name] = PlannedVariant(variant.label, kind, variant.recipe, wanted=wanted, note=variant.note)
        else:
            variants[name] = PlannedVariant(variant.label, kind, variant.recipe, wanted=False, note=UNTRAINABLE)
            if wanted:
                skipped.append(name)

    notes = []
    if skipped:
        notes.append(f"Skipped, since the cohort lacks the clinical features they need: {', '.join(skipped)}.")
        if only or not any(variant.wanted for variant in variants.values()):
            raise InputError(f"{sweep.path}: {notes[0]} Train a variant with `model.fusion: none`, or add a table.")

    lead = sweep.leading_fused_model
    if lead and variants[lead].note != UNTRAINABLE and sweep.settings.evaluation.image_controls:
        for name, (label, change) in IMAGE_CONTROLS.items():
            wanted = variants[lead].wanted or name in only
            variants[name] = PlannedVariant(label, "image_control", change(sweep.variants[lead].recipe), wanted=wanted)
    searched = sweep.settings.search.variant if sweep.settings.search else None
    for name, variant in sweep.variants.items():
        variants[name] = replace(variants[name], selected=variant.selected, searched=variant.searched)
        if name != searched and variants[name].note != UNTRAINABLE:
            variants |= with_fits(plan, fingerprints, variant, variants)
    for name, fits in plan.baselines().items():
        variants[name] = PlannedVariant(BASELINE_LABELS[name], "baseline", None, fits)
    return variants, notes


def with_fits(plan: Plan, fingerprints: Fingerprints, variant: Variant, planned: Variants) -> dict[str, PlannedVariant]:
    """One of the sweep's variants with its fits, and the same for its image controls, if it has any."""
    changes: dict[str, Callable[[Recipe], Recipe]] = {variant.name: lambda recipe: recipe}
    if variant.name == plan.sweep.leading_fused_model and variant.recipe.is_fused:  # a search's winner may not be
        changes |= {name: change for name, (_, change) in IMAGE_CONTROLS.items() if name in planned}

    def with_own_fits(name: str) -> PlannedVariant:
        def first_fit(values: Values) -> Fit:
            recipe = variant.recipe
            if values:
                recipe = changed(recipe, values, f"{plan.sweep.path}, variant {name!r}, tune")
            recipe = changes[name](recipe)
            return plan.first_fit(name, recipe, fingerprints(recipe, planned[name].wanted))

        try:
            with naming_variant(plan, name):
                values, candidates = zip(*_distinct_candidates(variant.grid, first_fit), strict=True)
        except InputError:
            if planned[name].wanted:
                raise
            return planned[name]  # left out by --only, so weights that it lacks must not stop the others
        fits = plan.fits_like(candidates, plan.splits)
        if len(candidates) == 1:
            return replace(planned[name], recipe=candidates[0].recipe, fits=fits)
        return replace(planned[name], recipe=changes[name](variant.recipe), fits=fits, candidates=values)

    return {name: with_own_fits(name) for name in changes}


def _distinct_candidates(grid: Grid, first_fit: Callable[[Values], Fit]) -> list[tuple[Values, Fit]]:
    """Each combination that is another model, with one of its fits. Settings without effect are left out."""
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    candidates = [(values, first_fit(values)) for values in combinations]
    for setting in grid:
        others = [{key: value for key, value in values.items() if key != setting} for values, _ in candidates]
        if all(
            first_fit(own).configuration == fit.configuration for own, (_, fit) in zip(others, candidates, strict=True)
        ):
            return _distinct_candidates({key: grid[key] for key in others[0]}, first_fit)
    distinct: dict[str, tuple[Values, Fit]] = {}
    for values, fit in candidates:
        distinct.setdefault(fit.configuration, (values, fit))
    return list(distinct.values())


def wanted_fits(variants: Variants) -> list[Fit]:
    """A model that several variants name is there once."""
    unique: dict[str, Fit] = {}
    for variant in variants.values():
        if variant.wanted:
            for fit in variant.fits:
                unique.setdefault(fit.key, fit)
    return list(unique.values())


@contextmanager
def naming_variant(plan: Plan, variant: str) -> Iterator[None]:
    """Put the sweep file and the variant in front of an InputError."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(plan.sweep.path)):
            raise
        raise InputError(f"{plan.sweep.path}, variant {variant!r}: {error}") from None

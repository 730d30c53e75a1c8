"""Every variant of a sweep with its fits, and which of them this command is to train."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Literal

from alzray.config.recipe import NO_AUGMENTATION, Recipe
from alzray.config.sweep import (
    AUTOMATIC_ROWS,
    CONFOUNDS_ONLY,
    SHUFFLED_IMAGES,
    WITHOUT_IMAGES,
    Grid,
    Searched,
    Values,
    Variant,
)
from alzray.config.sweep_file import changed
from alzray.errors import InputError, naming, suggest
from alzray.plan.fits import Fit, Plan

UNTRAINABLE = "needs clinical features that the cohort lacks"  # a variant's note
# The leading fused model's. The MRI adds only if that beats both.
IMAGE_CONTROLS = {SHUFFLED_IMAGES: "With shuffled images", WITHOUT_IMAGES: "With no images"}
# Any other baseline is labelled with its name.
BASELINE_LABELS = {
    "majority": "Majority class",
    "age_only": "Age alone",
    CONFOUNDS_ONLY: "Confounds alone",
    "clinical_volumes": "Clinical + volumes",
}

Kind = Literal["model", "baseline", "image_control", "control", "candidate"]
# Of a recipe's pretrained weights and the user's code. The second argument allows a download.
Fingerprints = Callable[[Recipe, bool], Mapping[str, str]]


@dataclass(frozen=True)
class PlannedVariant:
    """A row of the tables, and its fits."""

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
        recipe = variant.recipe
        kind: Kind = "control" if recipe.is_control else "model"
        wanted = not only or name in only
        variants[name] = PlannedVariant(
            variant.label, kind, recipe, (), wanted, variant.note, variant.selected, variant.searched
        )
        if recipe.uses_clinical and not plan.features(recipe):
            variants[name] = replace(variants[name], wanted=False, note=UNTRAINABLE)
            if wanted:
                skipped.append(name)

    notes = []
    if skipped:
        notes.append(f"Skipped, since the cohort lacks the clinical features they need: {', '.join(skipped)}.")
        if only or not any(variant.wanted for variant in variants.values()):
            raise InputError(f"{sweep.path}: {notes[0]} Train a variant with `model.fusion: none`, or add a table.")

    lead = sweep.leading_fused_model
    if lead and variants[lead].note != UNTRAINABLE and plan.evaluation.image_controls:
        for name, label in IMAGE_CONTROLS.items():
            recipe = _recipe_of_row(name, sweep.variants[lead].recipe)
            variants[name] = PlannedVariant(
                label, "image_control", recipe, wanted=variants[lead].wanted or name in only
            )
    search = sweep.settings.search
    for name, variant in sweep.variants.items():
        if variants[name].note != UNTRAINABLE and not (search and name == search.variant):
            variants |= with_fits(plan, fingerprints, variant, variants)
    for name, fits in plan.baselines().items():
        label = BASELINE_LABELS.get(name, name.replace("_", " ").capitalize())
        variants[name] = PlannedVariant(label, "baseline", None, fits)
    return variants, notes


def with_fits(plan: Plan, fingerprints: Fingerprints, variant: Variant, planned: Variants) -> Variants:
    """One of the sweep's variants with its fits, and the same for its image controls, if it has any."""

    def first_fit(name: str, values: Values) -> Fit:
        recipe = variant.recipe
        if values:
            recipe = changed(recipe, values, f"{plan.sweep.path}, variant {name!r}, tune")
        recipe = _recipe_of_row(name, recipe)
        if recipe.uses_images and not plan.cohort.has_images:
            raise InputError(
                f"it reads images, and {plan.cohort.name} is only a table. Set `model.backbone: none`, as "
                "sweeps/table.yaml does, or name the folder of scans with `images:` in the cohort file."
            )
        return plan.first_fit(name, recipe, fingerprints(recipe, planned[name].wanted))

    names = [variant.name]
    if variant.name == plan.sweep.leading_fused_model and variant.recipe.is_fused:  # a search's winner may not be
        names += [name for name in IMAGE_CONTROLS if name in planned]
    rows = {name: planned[name] for name in names}
    for name, row in rows.items():
        try:
            with naming_variant(plan, name):
                values, candidates = zip(*_distinct_candidates(variant.grid, partial(first_fit, name)), strict=True)
        except InputError:
            if row.wanted:
                raise
            continue  # left out by --only, so weights that it lacks must not stop the others
        rows[name] = replace(row, recipe=candidates[0].recipe, fits=plan.fits_like(candidates, plan.splits))
        if len(candidates) > 1:
            rows[name] = replace(rows[name], recipe=_recipe_of_row(name, variant.recipe), candidates=values)
    return rows


def _recipe_of_row(name: str, recipe: Recipe) -> Recipe:
    """A variant's recipe as its image control has it, if `name` is one."""
    if name not in IMAGE_CONTROLS:
        return recipe
    changes: Values = {"image.given": "shuffled"}
    if name == WITHOUT_IMAGES and not recipe.model.stock_backbone:  # a user's code may need the usual size
        changes = {"image.given": "constant", "augmentation": NO_AUGMENTATION.model_dump()}
    elif name == WITHOUT_IMAGES:  # the other fusions need an image
        changes = {
            "model.backbone": "none",
            "model.fusion": "concat",
            "model.cbam": False,
            "model.freeze": None,
            "training.backbone_lr": None,
        }
        if "fusion" in recipe.model.own_parts:
            changes["model.options"] = None
    return changed(recipe, changes, "evaluation.image_controls")


def _distinct_candidates(grid: Grid, first_fit: Callable[[Values], Fit]) -> Iterable[tuple[Values, Fit]]:
    """Each combination that is another model, with one of its fits. Settings without effect are left out."""
    combinations = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    candidates = [(values, first_fit(values)) for values in combinations]
    for setting in grid:
        others = {key: grid[key] for key in grid if key != setting}
        if all(
            first_fit({key: values[key] for key in others}).configuration == fit.configuration
            for values, fit in candidates
        ):
            return _distinct_candidates(others, first_fit)
    distinct: dict[str, tuple[Values, Fit]] = {}
    for values, fit in candidates:
        distinct.setdefault(fit.configuration, (values, fit))
    return distinct.values()


def wanted_fits(variants: Variants) -> list[Fit]:
    """The fits that this command is to train. A model that several variants name is there once."""
    unique: dict[str, Fit] = {}
    for variant in variants.values():
        if variant.wanted:
            for fit in variant.fits:
                unique.setdefault(fit.key, fit)
    return list(unique.values())


def naming_variant(plan: Plan, variant: str) -> AbstractContextManager[None]:
    """Puts the sweep file and the variant in front of an InputError."""
    return naming(plan.sweep.path, f", variant {variant!r}")

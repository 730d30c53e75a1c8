"""What is checked before any training: that each model runs, and that no input gives the label away."""

from alzray.cohort.cohort import Feature
from alzray.plan.fits import Plan
from alzray.plan.recipe import Recipe
from alzray.steps.roster import Roster, blaming
from alzray.steps.searching import Searching
from alzray.training.supplies import Supplies


def inputs_of(plan: Plan, roster: Roster, search: Searching | None) -> list[Feature]:
    """Every feature that a model or a baseline of the sweep is offered. Controls are meant to leak."""
    entries = [entry for entry in roster.entries.values() if entry.kind != "control"]
    features = {feature for entry in entries for fit in entry.fits[:1] for feature in fit.features}
    for recipe in _searched(search):
        features.update(plan.features(recipe) if recipe.uses_clinical else ())
    return sorted(features, key=lambda feature: feature.name)


def try_out_models(supplies: Supplies, roster: Roster, search: Searching | None, done: set[str]) -> None:
    recipes = [
        (name, entry.recipe)
        for name, entry in roster.entries.items()
        if entry.wanted and entry.recipe and not all(fit.key in done for fit in entry.fits)
    ]
    for name, recipe in recipes + [(search.variant.name, recipe) for recipe in _searched(search) if search]:
        with blaming(supplies.plan, name):
            supplies.try_out(recipe)


def _searched(search: Searching | None) -> list[Recipe]:
    return search.space.extremes() if search and search.wanted else []

"""`clinical.use`: names, patterns and the word `volumes` → the cohort's features."""

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.names import fits_column
from alzray.config.recipe import Recipe
from alzray.errors import InputError, suggest

VOLUMES = "volumes"


def chosen_features(recipe: Recipe, cohort: Cohort, origin: str, *, with_label: bool) -> set[Feature]:
    """`with_label` says that the rating which defines the label may be an input."""
    if not recipe.clinical.use:
        return set(cohort.features)
    chosen = {feature for feature in cohort.features if feature.defines_label and recipe.control.label_as_input}
    for entry in recipe.clinical.use:
        fitting = [feature for feature in cohort.features if fits_column(feature.name, entry)]
        if not fitting and entry == VOLUMES:
            fitting = [feature for feature in cohort.features if feature.volume]
        elif not fitting:
            names = [*(feature.name for feature in cohort.features), VOLUMES]
            raise InputError(
                f"{origin}: clinical.use names {entry!r}, which is no feature of {cohort.name}. "
                f"{suggest(entry, names)} Further columns of the table go under `features` in the cohort file."
            )
        elif not with_label and all(feature.defines_label for feature in fitting):
            raise InputError(f"{origin}: clinical.use names {entry!r}, which defines the label. Remove it.")
        chosen.update(fitting)
    return chosen

"""What two variants are given, so that no component gets the credit for an input."""

from alzray.report.prose import listed
from alzray.report.results import Results


def input_difference(results: Results, variant: str, against: str) -> str:
    """How the first variant's inputs differ, as in "adds the clinical values". Empty if they are the same."""
    changes = {"adds": _only_in(results, variant, against), "lacks": _only_in(results, against, variant)}
    return ", and ".join(f"{verb} {listed(inputs)}" for verb, inputs in changes.items() if inputs)


def _only_in(results: Results, variant: str, other: str) -> list[str]:
    inputs = []
    if _sees_images(results, variant) and not _sees_images(results, other):
        inputs.append("the MRI")
    own = _features(results, variant)
    others = _features(results, other)
    if len(own) > 1 and not others:
        return [*inputs, "the clinical values"]
    return inputs + [name for name in own if name not in others]


def _sees_images(results: Results, variant: str) -> bool:
    recipe = results.variants[variant].recipe
    return bool(recipe and recipe.uses_images and recipe.image.given == "own")


def _features(results: Results, variant: str) -> tuple[str, ...]:
    if variant == "age_only":  # it reads the cohort's age, which a feature may hold under another name
        ages = tuple(feature.name for feature in results.manifest.cohort.features if feature.meaning == "age")
        return ages[:1] or results.variants[variant].features
    return results.variants[variant].features

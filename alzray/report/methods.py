"""A methods section, written from the run's own settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alzray.config.sweep import FIRST_SEEDS, MOST_SEEDS, Range
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.evaluation.training_state import DID_NOT_TRAIN
from alzray.plan.variants import UNTRAINABLE
from alzray.report import (
    added_value,
    cohort_text,
    effects,
    footnotes,
    learning_curve,
    model_text,
    training,
    variant_text,
)
from alzray.report.controls import HONEST, controls_frame
from alzray.report.leaderboard import setting_text
from alzray.report.prose import count, listed
from alzray.report.results import Results
from alzray.report.sheet import markdown_text
from alzray.report.tuning import tuning_methods

SOFTWARE = ("alzray", "torch", "timm", "transformers", "scikit-learn", "ray")
MOST_NAMED = 5
BASELINES = {
    "majority": "predicted the classes' prevalence in the training set",
    "training_mean": "predicted the training set's mean",
    "training_median": "predicted the training set's median",
    "age_only": "was a {} regression on age alone",
    "clinical_only": "was a {} regression on the clinical values that need no scan",
    "clinical_volumes": "was a {} regression on the clinical values with the volumes measured from the scan",
}


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[str] = ()  # a list below the text


def methods(results: Results) -> list[Section]:
    manifest = results.manifest
    sections = [
        Section("Before you use this", _joined(*(footnotes.MARKS[m] for m in manifest.marks), _unfinished(results))),
        Section("Participants", cohort_text.participants(results)),
        Section("Outcome", cohort_text.outcome(results)),
        Section("Images", cohort_text.images(results)),
        Section("Partitions", partitions(results)),
        Section("Model", _joined(model_text.model(results), model_text.training(results))),
        *_variants(results),
        *_factorial(results),
        Section("Tuning", tuning_methods(results)),
        Section("Search", search(results)),
        Section("Baselines", baselines(results)),
        *_controls(results),
        Section("External validation", cohort_text.external(results)),
        Section("Statistics", analysis(results)),
        Section("Software", software(results)),
        Section("Acknowledgements", _joined(*(one.credit for one in (manifest.cohort, manifest.external) if one))),
    ]
    return [section for section in sections if section.text]


def as_markdown(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        blocks += [f"## {section.title}", markdown_text(section.text)]
        if section.items:
            blocks.append("\n".join(f"- {markdown_text(item)}" for item in section.items))
    return "\n\n".join(blocks) + "\n"


def as_plain_text(sections: Sequence[Section]) -> str:
    return "\n\n".join("\n- ".join([f"{section.title}. {section.text}", *section.items]) for section in sections)


def _unfinished(results: Results) -> str:
    """The text follows the sweep's plan, and a reader would take all of it for done."""
    lacking = [
        name
        for name in results.of_kind("model")
        if results.variants[name].note != UNTRAINABLE
        and any((name, split) not in results.predictions for split in results.own_splits)
    ]
    if not lacking:
        return ""
    labels = listed(f"“{results.variants[name].label}”" for name in lacking) if len(lacking) <= MOST_NAMED else ""
    return (
        f"The run lacks fits of {labels or count(len(lacking), 'model')}, so this text may describe training that "
        "has not taken place."
    )


def partitions(results: Results) -> str:
    manifest = results.manifest
    evaluation = manifest.evaluation
    held_out = manifest.task.size - int((~results.subjects.test.astype(bool)).sum())
    sentences = ["The data were split by subject, never by scan or slice."]
    if held_out:
        fate = "" if evaluation.test == "open" else ", and this sweep did not score them"
        sentences.append(f"We held out {footnotes.subjects(held_out)} for the test{fate}.")
    if "cv" in results.splits:
        strata = "class" if results.classes else "bands of the target"
        kind = "which left whole sites out" if evaluation.by_site else f"stratified by {strata}"
        sentences.append(f"Cross-validation used {footnotes.folds(results)}, {kind}, the same for every model.")
        if evaluation.test == "open":
            recipes = [record.recipe for record in results.variants.values() if record.recipe]
            if all(recipe.model.estimator for recipe in recipes):
                sentences.append("Each model was then refitted on the development set, and tested.")
            else:
                sentences.append(
                    "Each network was then refitted on the development set for its median best epoch, and tested."
                )
    elif len(evaluation.seeds) > 1:
        sentences.append(f"Training was repeated with {len(evaluation.seeds)} seeds.")
    if manifest.auto_seeds:
        sentences.append(
            f"Seeds were added one at a time, from {FIRST_SEEDS} to at most {MOST_SEEDS}, until doubling them was "
            f"forecast to narrow no interval by {WORTH_DOUBLING:.0%}; no p-value entered that rule."
        )
    return " ".join(sentences)


def _factorial(results: Results) -> list[Section]:
    if not (factorial := results.manifest.factorial):
        return []
    text = (
        f"{effects.MEANING} {effects.ADJUSTMENT} A full factorial of {count(len(factorial.cells), 'model')} crossed "
        "these factors. Its models differed from one another in nothing else."
    )
    return [Section("Factorial design", text, variant_text.factors(results, factorial))]


def _variants(results: Results) -> list[Section]:
    if not (others := variant_text.other_variants(results)):
        return []
    recipes = (results.variants[name].recipe for name in results.of_kind("model"))
    has_fractions = any(recipe and recipe.training.fraction < 1 for recipe in recipes)
    text = "Unless it is described in full, a variant differed from that model only as stated."
    return [Section("Variants", _joined(text, learning_curve.MEANING if has_fractions else ""), others)]


def baselines(results: Results) -> str:
    kind = "logistic" if results.classes else "linear"
    described = []
    for name in results.of_kind("baseline"):
        variant = results.variants[name]
        features = f" ({listed(variant.features)})" if name.startswith("clinical") and variant.features else ""
        described.append(f"“{variant.label}” {BASELINES[name].format(kind)}{features}.")
    if results.manifest.baselines_train_on_validation and results.training:
        described.append("Baselines and estimators have no epoch to choose, and trained on the validation set too.")
    if results.of_kind("image_control"):
        described.append(added_value.CONTROLS)
    return " ".join(described)


def _controls(results: Results) -> list[Section]:
    described = []
    for row in controls_frame(results).to_dict("records"):
        if row["mistake"] == HONEST or row["state"] != "complete":
            continue
        like = f"was as “{results.variants[row['honest']].label}”, but " if row["honest"] else ""
        scored = ", and was scored by slice" if row["split_slices"] else ""
        described.append(f"“{row['label']}” {like}had {row['mistake']}{scored}.")
    text = "Controls made a mistake on purpose, to show what it would have claimed. They entered no comparison."
    return [Section("Controls", text, described)] if described else []


def search(results: Results) -> str:
    if not (record := results.manifest.search) or not record.candidates:
        return ""
    method = {"grid": "A grid search", "random": "A random search", "optuna": "A search by Optuna"}
    space = listed(f"{setting} ({_allowed(values)})" for setting, values in record.settings.space.items())
    text = (
        f"The settings of “{results.variants[record.settings.variant].label}” were searched. "
        f"{method[record.settings.method]} over {space} compared {count(len(record.candidates), 'candidate')} by "
        f"{footnotes.metric_word(results)} on the same folds"
    )
    if record.settings.asha:
        text += ", and ASHA stopped the weak ones early"
    if not record.winner:
        return f"{text}. It has no winner yet."
    return f"{text}. The winner was chosen by its cross-validation score, which is therefore optimistic."


def _allowed(values: Range | list[Any]) -> str:
    if isinstance(values, Range):
        return f"{values.low:g} to {values.high:g}{', on a logarithmic scale' if values.log else ''}"
    return ", ".join(model_text.without_path(setting_text(value)) for value in values)


def analysis(results: Results) -> str:
    as_paper = results.manifest.protocol == "paper"
    has_folds = "cv" in results.splits
    sentences = ["Each slice was scored on its own." if as_paper else _scoring(results)]
    if has_folds:
        sentences.append("Cross-validated scores are means over folds and seeds.")
    own_test = (
        f"a paired t-test whose variance adds that between subjects (a jackknife within fit"
        f"{' and class' if results.classes else ''}, enlarged for the chance of the training set) to that between "
        "trainings, with Satterthwaite's degrees of freedom"
    )
    if as_paper and has_folds:
        test = "across folds with the uncorrected paired t-test"
        if "test" in results.splits:
            test += f", and on held-out subjects with {own_test}"
    else:
        test = f"with {own_test}"
    if has_folds or len(results.manifest.evaluation.seeds) > 1:
        metric = footnotes.metric_word(results)
        if len(results.classes) > 2 and results.metric not in ("accuracy", "balanced_accuracy"):
            metric += " (the mean over the classes, each against the rest)"
        sentences.append(
            f"Models were compared by {metric}, {test}. Holm's adjustment was applied over all comparisons between "
            "models, and separately over those with a baseline. A difference was called clear if its adjusted "
            "two-sided p was below 0.05. Intervals are at 95%, and are not adjusted."
        )
        if results.in_state(DID_NOT_TRAIN):
            sentences.append(training.RULE)
    else:
        sentences.append("Each model was trained once, so no difference between models was tested.")
    return " ".join([*sentences, *footnotes.small_classes(results, results.splits)])


def _scoring(results: Results) -> str:
    recipes = (results.variants[name].recipe for name in results.of_kind("model"))
    text = "Each subject was scored once, by their first usable scan."
    if any(one and one.uses_images and one.image.input == "slice" and not one.model.estimator for one in recipes):
        what = "probabilities" if results.classes else "predictions"
        text += f" A network on single slices gave a scan the mean of its slices' {what}."
    return text


def software(results: Results) -> str:
    packages = results.manifest.packages
    used = [f"{name} {packages[name]}" for name in SOFTWARE if name in packages]
    return f"The software was {listed(used)}." if used else ""


def _joined(*texts: str) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))

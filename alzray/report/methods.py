"""A methods paragraph, written from the run's own settings."""

from alzray.config.recipe import RANDOM, Recipe
from alzray.config.sweep import FIRST_SEEDS, MOST_SEEDS
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.report import effects, footnotes, learning_curve
from alzray.report.estimator_text import estimator_text
from alzray.report.footnotes import count, listed
from alzray.report.recipe_text import recipe_text
from alzray.report.results import Results

SOFTWARE = ("alzray", "torch", "timm", "transformers", "scikit-learn", "ray")
BASELINES = {
    "majority": "the classes' prevalence in the training set",
    "age_only": "age alone",
    "clinical_only": "a logistic regression on the clinical values that need no scan",
    "clinical_volumes": "a logistic regression on the clinical values with the volumes measured from the scan",
}


def methods(results: Results) -> str:
    parts = (participants, partitions, model, training, comparators, design, search, analysis, software)
    warnings = [footnotes.MARKS[mark] for mark in results.manifest.marks]
    return " ".join(filter(None, [*(part(results) for part in parts), *warnings]))


def participants(results: Results) -> str:
    cohort = results.manifest.cohort
    classes = results.manifest.task.classes
    return (
        f"We analysed {footnotes.subjects(sum(classes.values()))} of the cohort “{cohort.name}” "
        f"({', '.join(f'{size:,} {name}' for name, size in classes.items())})."
    )


def partitions(results: Results) -> str:
    manifest = results.manifest
    evaluation = results.manifest.evaluation
    held_out = sum(manifest.task.classes.values()) - int((~results.subjects.test.astype(bool)).sum())
    sentences = ["The data were split by subject, never by scan or slice."]
    if held_out:
        fate = "" if evaluation.test == "open" else ", and this sweep did not score them"
        sentences.append(f"We held out {footnotes.subjects(held_out)} for the test{fate}.")
    if "cv" in results.splits:
        kind = "that left whole sites out" if evaluation.by_site else "stratified by class"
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
    if manifest.external:
        sentences.append(f"The tested models were also scored on {manifest.external.name}, without retraining.")
    return " ".join(sentences)


def model(results: Results) -> str:
    if not (described := _described(results)):
        return ""
    name, recipe = described
    if recipe.model.estimator:
        return f"The model “{results.label(name, 'test')}” was {estimator_text(recipe)}. {predictors(results)}".strip()
    network = recipe.model
    parts = []
    if network.network:
        parts.append(f"the network {network.network}")
    elif recipe.uses_images:
        # A backbone that has no pretrained weights starts at random, whatever the setting.
        weights = RANDOM if results.variants[name].key_parts.get("weights") == RANDOM else network.weights
        start = {"imagenet": "ImageNet weights", RANDOM: "random weights"}.get(weights, "pretrained weights")
        if network.backbone == "grey_matter":
            built = "a linear model on a grey-matter map"
        elif network.cbam:
            built = f"{network.backbone} with CBAM, started from {start}"
        else:
            built = f"{network.backbone}, started from {start}"
        if _has_frozen_layers(results, name):
            extent = {"all": "all layers", "most": "all but its last layer"}
            built += f", with {extent.get(network.freeze or '', f'the layers up to {network.freeze}')} frozen"
        side = f"resized to {recipe.image.size} px"
        if recipe.image.crop:
            side = f"cropped and {side}"
        parts.append(f"{built}, on slices {side}")
    if recipe.uses_clinical and not network.network:
        text_model = "an untrained BERT" if recipe.clinical.text_model == RANDOM else recipe.clinical.text_model
        encoder = {
            "dense": "dense layers",
            "tokens": "a learnt token for each",
            "text": f"a sentence through {text_model}, frozen",
            "logistic": "a logistic regression",
        }[recipe.clinical.encoder]
        joins = {"concat": "concatenation", "mgca": f"cross-attention with {count(network.heads, 'head')}"}
        clinical = f"clinical values, encoded by {encoder}"
        if recipe.uses_images:
            clinical += f", joined to the image by {joins.get(network.fusion, network.fusion + ' fusion')}"
        parts.append(clinical)
    return f"The model “{results.label(name, 'test')}” used {', and '.join(parts)}. {predictors(results)}".strip()


def _has_frozen_layers(results: Results, name: str) -> bool:
    variant = results.variants[name]
    recipe = variant.recipe
    if not (recipe and recipe.model.freeze and recipe.uses_images) or recipe.model.network:
        return False
    return recipe.model.freeze != "most" or variant.key_parts.get("weights") != RANDOM


def predictors(results: Results) -> str:
    described = _described(results)
    if not described or not described[1].uses_clinical:
        return ""
    name, recipe = described
    steps = ["imputation", "scaling"]
    if recipe.clinical.select:
        steps.append(f"a vote of five tree ensembles for the best {count(recipe.clinical.select, 'feature')}")
    if recipe.clinical.pca:
        steps.append(f"PCA to {recipe.clinical.pca:.0%} of the variance")
    return (
        f"Its clinical inputs were {listed(results.variants[name].features)}; "
        f"{listed(steps)} were learnt from each fit's training subjects alone."
    )


def training(results: Results) -> str:
    if not (described := _described(results)) or described[1].model.estimator:
        return ""
    recipe = described[1]
    settings = recipe.training
    changes = recipe.augmentation
    evaluation = results.manifest.evaluation
    as_paper = results.manifest.protocol == "paper"
    set_aside = f"a validation set of {evaluation.stop_fraction:.0%} of the training subjects"
    validation = "the held-out fold" if as_paper and evaluation.folds > 1 else set_aside
    watched = f"{'accuracy' if as_paper else 'the loss'} on {validation}"
    patience = f"; training ended after {count(settings.patience, 'epoch')} without a gain" if settings.patience else ""
    text = f"The model was trained {recipe_text(settings)}. The best epoch was chosen by {watched}{patience}."
    augmentations = {
        "horizontal flips": changes.horizontal_flip,
        "vertical flips": changes.vertical_flip,
        f"rotation by up to {changes.rotation:g}°": changes.rotation,
        f"zoom by up to {changes.zoom:.0%}": changes.zoom,
        f"shifts by up to {changes.shift:.0%}": changes.shift,
        f"brightness changes of up to {changes.intensity:.0%}": changes.intensity,
    }
    used = [words for words, amount in augmentations.items() if amount and recipe.uses_images]
    views = changes.views if _has_frozen_layers(results, described[0]) else None
    if used and views != 0:
        fixed = f", as {count(views, 'fixed view')} of each" if views else ""
        text += f" Slices were augmented by {listed(used)}{fixed}."
    return text


def comparators(results: Results) -> str:
    names = [BASELINES.get(name, name) for name in results.of_kind("baseline")]
    sentences = []
    if len(results.of_kind("model")) > 1:
        sentences.append("The other variants differ from it as their settings say.")
    if names:
        sentences.append(f"The baselines were {listed(names)}.")
    return " ".join(sentences)


def design(results: Results) -> str:
    sentences = []
    if factorial := results.manifest.factorial:
        factors = listed(f"{setting} ({', '.join(levels)})" for setting, levels in factorial.levels.items())
        sentences += [f"A full factorial crossed {factors}.", effects.MEANING, effects.ADJUSTMENT]
    recipes = (results.variants[name].recipe for name in results.of_kind("model"))
    if fractions := sorted({recipe.training.fraction for recipe in recipes if recipe} - {1}):
        shares = listed(f"{100 * fraction:g}%" for fraction in fractions)
        sentences += [
            f"Models were given {shares} of each class's subjects where their settings say so.",
            learning_curve.MEANING,
        ]
    return " ".join(sentences)


def search(results: Results) -> str:
    if not (record := results.manifest.search):
        return ""
    method = {"grid": "A grid search", "random": "A random search", "optuna": "A search by Optuna"}
    text = (
        f"{method[record.settings.method]} over {listed(record.settings.space)} compared "
        f"{count(len(record.candidates), 'candidate')} on the same folds"
    )
    if record.settings.asha:
        text += ", and ASHA stopped the weak ones early"
    return f"{text}. The winner's cross-validation score was selected and is optimistic."


def analysis(results: Results) -> str:
    as_paper = results.manifest.protocol == "paper"
    has_folds = "cv" in results.splits
    sentences = ["Each subject was scored once, by the mean of the probabilities of their first usable scan's slices."]
    if as_paper:
        sentences = ["Each slice was scored on its own."]
    if has_folds:
        sentences.append("Cross-validated scores are means over folds and seeds.")
    own_test = (
        "a paired t-test whose variance adds that between subjects (a jackknife within fit and class, enlarged for "
        "the chance of the training set) to that between trainings, with Satterthwaite's degrees of freedom"
    )
    if as_paper and has_folds:
        test = "across folds with the uncorrected paired t-test"
        if "test" in results.splits:
            test += f", and on held-out subjects with {own_test}"
    else:
        test = f"with {own_test}"
    if has_folds or len(results.manifest.evaluation.seeds) > 1:
        sentences.append(
            f"Models were compared by {footnotes.metric_word(results)}, {test}. Holm's adjustment was applied over "
            "all comparisons between models, and separately over those with a baseline."
        )
    else:
        sentences.append("Each model was trained once, so no difference between models was tested.")
    return " ".join([*sentences, *footnotes.small_classes(results, results.splits)])


def software(results: Results) -> str:
    packages = results.manifest.packages
    used = [f"{name} {packages[name]}" for name in SOFTWARE if name in packages]
    return f"The software was {listed(used)}." if used else ""


def _described(results: Results) -> tuple[str, Recipe] | None:
    """The model that the paragraph describes."""
    name = results.lead or next(iter([*results.fused, *results.of_kind("model")]), None)
    recipe = results.variants[name].recipe if name else None
    return (name, recipe) if name and recipe else None

"""An estimator, in the words of a methods section."""

from alzray.config.recipe import Recipe

CLASSIFIERS = {
    "logistic": "a logistic regression",
    "ridge": "a ridge classifier with Platt's scaling",
    "svm": "a support vector machine with Platt's scaling",
    "random_forest": "a random forest",
    "xgboost": "gradient-boosted trees by XGBoost",
    "lightgbm": "gradient-boosted trees by LightGBM",
}
REGRESSORS = CLASSIFIERS | {
    "logistic": "a ridge regression",
    "ridge": "a ridge regression",
    "svm": "a support vector regression",
}
ON_VOXELS = {  # a classifier, and a regressor
    "logistic": ("a logistic regression", "a ridge regression"),
    "ridge": ("a calibrated ridge classifier", "a ridge regression"),
    "svm": ("a calibrated linear support vector machine", "a linear support vector regression"),
}


def estimator_text(recipe: Recipe, images: str, *, has_classes: bool) -> str:
    """`images` says what it takes from a scan, if anything."""
    model = recipe.model
    text = (CLASSIFIERS if has_classes else REGRESSORS).get(model.estimator or "", f"the estimator {model.estimator}")
    if model.backbone == "voxels" and model.estimator in ON_VOXELS:
        classifier, regressor = ON_VOXELS[model.estimator]
        text = classifier if has_classes else regressor
        if not model.options:
            text += " (its penalty chosen by inner folds of the training subjects)"
    if model.options:
        text += f" ({', '.join(f'{name} = {value}' for name, value in model.options.items())})"
    if recipe.training.class_weights == "balanced":
        text += ", with balanced class weights,"
    inputs = [images] if images else []
    if recipe.uses_clinical:
        inputs.append("values from the table")
    return f"{text} on {', and '.join(inputs)}"

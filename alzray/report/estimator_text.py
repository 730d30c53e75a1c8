"""An estimator, in the words of a methods paragraph."""

from alzray.config.recipe import Recipe

NAMES = {
    "logistic": "a logistic regression",
    "ridge": "a ridge classifier with Platt's scaling",
    "svm": "a support vector machine with Platt's scaling",
    "random_forest": "a random forest",
    "xgboost": "gradient-boosted trees by XGBoost",
    "lightgbm": "gradient-boosted trees by LightGBM",
}


def estimator_text(recipe: Recipe) -> str:
    model = recipe.model
    text = NAMES.get(model.estimator or "", f"the estimator {model.estimator}")
    if model.options:
        text += f" ({', '.join(f'{name} = {value}' for name, value in model.options.items())})"
    if recipe.training.class_weights == "balanced":
        text += ", with balanced class weights,"
    inputs = []
    if recipe.uses_images:
        inputs.append(f"the features of a frozen {model.backbone}, averaged over slices of {recipe.image.size} px")
    if recipe.uses_clinical:
        inputs.append("values from the table")
    return f"{text} on {', and '.join(inputs)}"

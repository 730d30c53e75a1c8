# The usual models of a table, each tuned over four values. No image is read.
#   alzray sweep sweeps/table.yaml --cohort cohort.yaml
# XGBoost is an extra. Without it, remove its variant.
task: all_classes   # the label's classes as they are; or any task but a time to an event, such as {predict: Age}
evaluation:
  test: sealed      # the test set stays unseen; set `open` once, when your choices are final

model: {backbone: none}

variants:
  logistic:
    label: Linear model
    model.estimator: logistic
    tune: {model.options.C: [0.001, 0.01, 0.1, 1]}
  svm:
    label: SVM
    model.estimator: svm
    tune: {model.options.C: [0.1, 0.5, 2, 10]}
  random_forest:
    label: Random forest
    model.estimator: random_forest
    tune: {model.options.max_features: [0.05, 0.1, 0.25, 0.5]}
  xgboost:
    label: XGBoost
    model: {estimator: xgboost, options: {learning_rate: 0.1}}
    tune: {model.options.max_depth: [1, 2, 3, 5]}
  lightgbm:
    label: LightGBM
    model.estimator: lightgbm
    tune: {model.options.max_depth: [1, 2, 3, 5]}

"""A random forest (Breiman, 2001)."""

from functools import partial

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

# With scikit-learn's default of 1, leaves describe single subjects, and the forest could not be exported.
classifier = partial(RandomForestClassifier, min_samples_leaf=5)
regressor = partial(RandomForestRegressor, min_samples_leaf=5)

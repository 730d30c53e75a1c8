import numpy as np
import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.runs.fit_folder import per_scan
from alzray.tasks.classification import Classification


def test_without_features_the_baseline_predicts_the_training_prevalence():
    targets = np.repeat([0, 1, 3], [6, 3, 1])
    values = pd.DataFrame(index=range(len(targets)))
    guess = Classification.of_classes("abcd").constant_outputs(targets)[0]
    odds = np.exp(TableTransform(projection=[()] * 4, offsets=guess).transform(values))
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), [[0.6, 0.3, 0, 0.1]] * 10, atol=1e-6)


def test_scans_with_the_same_answer_tie_whatever_their_number_of_slices():
    subjects = np.repeat(np.arange(12), np.arange(1, 13))
    for prevalence in np.linspace(0.1, 0.9, 9):
        slices = pd.DataFrame({"subject": subjects, "scan": subjects, "label": "AD", "slice": 0, "p_AD": prevalence})
        assert set(per_scan(slices).p_AD) == {prevalence}

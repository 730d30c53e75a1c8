"""SHAP values (Lundberg and Lee, 2017) of the table's own columns, through all that a model does with them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from torch.utils.flop_counter import FlopCounterMode

from alzray.explain.subjects import RefitSubjects, ScoredSubject, evenly
from alzray.inputs.samples import ScanData
from alzray.training.device import best_device
from alzray.training.fitted_model import FittedModel
from alzray.training.fixed_scan import NotApplicableError
from alzray.training.probe import repeatable

BUDGET = {"cpu": 5e12, "cuda": 2e15}  # floating-point operations: a few minutes of either
BACKGROUNDS = (32, 16, 8)  # training subjects; the most that the budget allows
FEWEST_SUBJECTS = 10
MOST_SUBJECTS = 200
SPARE_COALITIONS = 128  # beyond two for each column, which is all there are for up to seven columns


class Attribution(NamedTuple):
    """`base` and the columns' `values` add up to `prediction`, for each class's probability or for a value."""

    subject: ScoredSubject
    base: np.ndarray  # the mean prediction for this subject's scan with the background's clinical values
    values: pd.DataFrame  # a row per column, a column per output
    prediction: np.ndarray


class Shapley:
    """Explains a model's subjects, as many as the budget allows.

    Attributes:
        background: Training subjects' rows, with the columns that the model reads.
        subjects: The test subjects to explain.
        method: A sentence that says how.
    """

    def __init__(self, model: FittedModel, subjects: RefitSubjects) -> None:
        if not model.recipe.uses_clinical:
            raise NotApplicableError("No SHAP: the model sees no clinical value.")
        test = subjects.test
        # Values are mixed after their correction, since one site's would not suit another's.
        corrected = model.corrections.table(ScanData(subjects.training_scans, table=subjects.training_values))
        training = corrected.values[[feature.name for feature in model.table.features]]
        columns = training.shape[1]
        self.model = model
        self.text = getattr(model.inputs[-1], "encoder", None)
        self.coalitions = min(2**columns - 2, 2 * columns + SPARE_COALITIONS)

        pairs = self._affordable_pairs(training.iloc[evenly(len(training), BACKGROUNDS[0])], test[0])
        wanted = min(len(test), MOST_SUBJECTS)
        size = next((size for size in BACKGROUNDS if size * wanted <= pairs), BACKGROUNDS[-1])
        count = min(wanted, max(FEWEST_SUBJECTS, int(pairs / size)))
        self.subjects = [test[position] for position in evenly(len(test), count)]
        self.background = training.iloc[evenly(len(training), size)]

        how = f"estimated from {self.coalitions} sets of columns"
        if self.coalitions == 2**columns - 2:
            how = "over every set of columns"
        fixed = ", with each subject's scan held fixed" if model.recipe.uses_images else ""
        self.method = f"Kernel SHAP {how}, against {len(self.background)} training subjects{fixed}."

    def explain(self, subject: ScoredSubject) -> Attribution:
        import shap  # seconds, which an image-only model need not wait for

        own = self.model.corrections.table(subject.scan).values
        table = pd.concat([self.background, own[self.background.columns]], ignore_index=True)
        scan = self.model.attribute(subject.scan)
        # shap mixes numbers. Each here is the row of `table` to take a value from, so text and gaps pass as they are.
        rows = np.column_stack([_first_equal(table[name]) for name in table])

        def predict(mixed: np.ndarray) -> np.ndarray:
            distinct, place = np.unique(mixed.astype(int), axis=0, return_inverse=True)
            values = {name: table[name].to_numpy()[picks] for name, picks in zip(table, distinct.T, strict=True)}
            return scan.predictions(pd.DataFrame(values))[place.ravel()]

        explainer = shap.KernelExplainer(predict, rows[:-1])
        with repeatable(threads=None):  # shap draws its sets of columns from NumPy's global generator
            values = explainer.shap_values(rows[-1], nsamples=self.coalitions, l1_reg=False)
        prediction = predict(rows[-1:])[0]
        if self.text:
            self.text.known.clear()  # the next subject's sentences are others, and these take megabytes
        return Attribution(subject, np.ravel(explainer.expected_value), pd.DataFrame(values, table.columns), prediction)

    def _affordable_pairs(self, rows: pd.DataFrame, example: ScoredSubject) -> float:
        """How many pairs of a test subject and a background subject the budget allows."""
        device = best_device()
        if self.text:
            self.text.model.to(device)  # the budget is that device's, and BERT takes much of it
        scan = self.model.attribute(example.scan)
        scan.predictions(rows[:1])  # so that what is computed once is not counted
        with FlopCounterMode(display=False) as counter:
            scan.predictions(rows)
        return BUDGET[device.type] / max(1, counter.get_total_flops() / len(rows) * self.coalitions)


def _first_equal(column: pd.Series) -> np.ndarray:
    """For each row, the first with the same value, so that equal mixtures are computed once."""
    codes = column.factorize(use_na_sentinel=False)[0]
    return np.unique(codes, return_index=True)[1][codes].astype(float)

"""SHAP values (Lundberg and Lee, 2017) of the table's own columns, through all that a model does with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch.utils.flop_counter import FlopCounterMode

from alzray.explain import NotApplicableError
from alzray.explain.fixed_scan import FixedScan, with_fixed_scan
from alzray.explain.subjects import RefitSubjects, ScoredSubject, evenly
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predictor import LoadedNetwork

BUDGET = {"cpu": 5e12, "cuda": 2e15}  # floating-point operations: a few minutes of either
BACKGROUNDS = (32, 16, 8)  # training subjects; the most that the budget allows
FEWEST_SUBJECTS = 10
MOST_SUBJECTS = 200
SPARE_COALITIONS = 128  # beyond two for each column, which is all there are for up to seven columns


@dataclass(frozen=True, eq=False)
class Attribution:
    """`base` and the columns' `values` add up to `prediction`, for each class's probability or for a value."""

    subject: ScoredSubject
    base: np.ndarray  # the mean prediction for this subject's scan with the background's clinical values
    values: pd.DataFrame  # a row per column, a column per output
    prediction: np.ndarray


@dataclass(frozen=True, eq=False)
class Shapley:
    model: LoadedNetwork | LoadedEstimator
    background: pd.DataFrame  # training subjects, with the columns that the model reads
    subjects: list[ScoredSubject]  # the test subjects that the budget allows

    @classmethod
    def of(cls, model: LoadedNetwork | LoadedEstimator, subjects: RefitSubjects) -> "Shapley":
        if not model.recipe.uses_clinical:
            raise NotApplicableError("No SHAP: the model sees no clinical value.")
        training = subjects.training_values[[feature.name for feature in model.table.features]]
        wanted = min(len(subjects.test), MOST_SUBJECTS)
        pairs = float(wanted * BACKGROUNDS[0])  # of a test subject and a background subject
        if isinstance(model, LoadedNetwork):
            pairs = _affordable_pairs(model, training, subjects.test[0])
        size = next((size for size in BACKGROUNDS if size * wanted <= pairs), BACKGROUNDS[-1])
        count = min(wanted, max(FEWEST_SUBJECTS, int(pairs / size)))
        sample = [subjects.test[position] for position in evenly(len(subjects.test), count)]
        return cls(model, training.iloc[evenly(len(training), size)], sample)

    @property
    def method(self) -> str:
        columns = self.background.shape[1]
        exact = _coalitions(columns) == 2**columns - 2
        how = "over every set of columns" if exact else f"estimated from {_coalitions(columns)} sets of columns"
        fixed = ", with each subject's scan held fixed" if self.model.recipe.uses_images else ""
        return f"Kernel SHAP {how}, against {len(self.background)} training subjects{fixed}."

    def explain(self, subject: ScoredSubject) -> Attribution:
        import shap  # seconds, which an image-only model need not wait for

        table = pd.concat([self.background, subject.values[self.background.columns]], ignore_index=True)
        scan = with_fixed_scan(self.model, subject.scan)
        # shap mixes numbers. Each here is the row of `table` to take a value from, so text and gaps pass as they are.
        rows = np.column_stack([_first_equal(table[name]) for name in table])

        def predict(mixed: np.ndarray) -> np.ndarray:
            distinct, place = np.unique(mixed.astype(int), axis=0, return_inverse=True)
            values = {name: table[name].to_numpy()[picks] for name, picks in zip(table, distinct.T, strict=True)}
            return scan.predictions(pd.DataFrame(values))[place.ravel()]

        explainer = shap.KernelExplainer(predict, rows[:-1])
        with _seeded():
            values = explainer.shap_values(rows[-1], nsamples=_coalitions(table.shape[1]), l1_reg=False)
        prediction = predict(rows[-1:])[0]
        if isinstance(self.model, LoadedNetwork) and self.model.text:
            self.model.text.known.clear()  # the next subject's sentences are others, and these take megabytes
        return Attribution(subject, np.ravel(explainer.expected_value), pd.DataFrame(values, table.columns), prediction)


def _affordable_pairs(model: LoadedNetwork, training: pd.DataFrame, example: ScoredSubject) -> float:
    if model.text:
        model.text.model.to(model.device)  # the budget is that device's, and BERT takes much of it
    probe = training.iloc[evenly(len(training), BACKGROUNDS[0])]
    scan = FixedScan(model, example.scan)
    scan.predictions(probe.iloc[:1])  # so that what is computed once is not counted
    with FlopCounterMode(display=False) as counter:
        scan.predictions(probe)
    per_pair = max(1, counter.get_total_flops() / len(probe) * _coalitions(training.shape[1]))
    return float(BUDGET[model.device.type] / per_pair)


def _coalitions(columns: int) -> int:
    return min(2**columns - 2, 2 * columns + SPARE_COALITIONS)


def _first_equal(column: pd.Series) -> np.ndarray:
    """For each row, the first with the same value, so that equal mixtures are computed once."""
    codes = column.factorize(use_na_sentinel=False)[0]
    return np.unique(codes, return_index=True)[1][codes].astype(float)


@contextmanager
def _seeded() -> Iterator[None]:
    """shap draws its sets of columns from NumPy's global generator."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(state)

"""An automatic baseline: a linear model of the table, or a constant."""

import time

import numpy as np
import pandas as pd
import safetensors.numpy
import torch

from alzray.clinical.table import TableTransform
from alzray.config.part import Part
from alzray.inputs.samples import Samples, ScanData
from alzray.models.description import estimator_parts
from alzray.plan.fits import Fit, Plan
from alzray.runs.fit_folder import FitFolder, SavedModel
from alzray.runs.records import Done
from alzray.tasks.task import Task
from alzray.training.fitted_model import FittedModel
from alzray.training.metadata import card_json
from alzray.training.roles import roles_of


class Baseline(FittedModel):
    """It has no recipe and no inputs: its table's transform gives the task's outputs."""

    def __init__(self, task: Task, table: TableTransform) -> None:
        self.task = task
        self.table = table

    def save(self) -> SavedModel:
        return SavedModel(card_json(self.task, self.table), safetensors.numpy.save({}))

    def predict(self, data: ScanData) -> pd.DataFrame:
        """A row per slice, so that `protocol: paper` weighs the scans as it does for a network."""
        samples = Samples.of(data.scans, per_slice=True)
        outputs = torch.from_numpy(self.table.transform(data.values))
        return self.task.with_predictions(
            samples.table(self.task), self.task.predictions(outputs).numpy()[samples.owner]
        )

    def describe(self) -> tuple[Part, ...]:
        linear = self.task.linear_model()
        return estimator_parts(linear) if self.table.columns and linear else ()


def fit_baseline(fit: Fit, plan: Plan, folder: FitFolder) -> None:
    """Fits one in the driver and writes its result, since it takes milliseconds."""
    started = time.monotonic()
    task = plan.task
    roles = roles_of(fit, plan, per_slice=False, validates=False)
    values = plan.cohort.table_of(fit.features)
    train = roles.train.scans
    parameters = 0
    if fit.features:
        table = TableTransform.fit_linear(fit.features, values.loc[train.index], task.targets(train), task)
        parameters = np.size(table.projection or ()) + task.outputs
    else:  # the prevalence is that among subjects, who are what is scored, and not among visits
        guesses = task.constant_outputs(task.targets(train.drop_duplicates("subject")))
        guess = guesses[task.constant_baselines.index(fit.variant)]
        table = TableTransform(projection=[()] * task.outputs, offsets=guess)
    model = Baseline(task, table)
    predictions = model.predict(ScanData(roles.held_out.scans, table=values))
    done = Done(
        split=fit.split.kind,
        configuration=fit.configuration,
        seconds=time.monotonic() - started,
        parameters=parameters,
        finished=time.time(),
        parts=model.describe(),
    )
    folder.finish(done, predictions, model=model.save() if fit.split.kind == "test" else None)

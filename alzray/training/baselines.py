"""An automatic baseline's fit. It takes milliseconds, so it needs no worker."""

import time

import numpy as np
import pandas as pd
import safetensors.numpy
import torch

from alzray.clinical.linear import constant_model, fit_linear
from alzray.clinical.table import TableTransform
from alzray.inputs.samples import Samples
from alzray.models.description import estimator_parts
from alzray.plan.fits import Fit, Plan, values_for
from alzray.runs.fit_folder import FitFolder, SavedModel
from alzray.runs.records import Done
from alzray.tasks.task import Task
from alzray.training.metadata import card_json
from alzray.training.roles import roles_of


def fit_baseline(fit: Fit, plan: Plan, folder: FitFolder) -> None:
    started = time.monotonic()
    task = plan.task
    roles = roles_of(fit, plan.scans, per_slice=False)
    values = values_for(fit.features, plan.cohort)
    # The prevalence is that among subjects, who are what is scored, and not among visits.
    train = roles.train.scans if fit.features else roles.train.scans.drop_duplicates("subject")
    targets = task.targets(train["label"])
    if fit.features:
        model = fit_linear(fit.features, values.loc[train.index], targets, task)
    else:
        model = constant_model(task.constant_outputs(targets)[task.constant_baselines.index(fit.variant)])
    predictions = predict_baseline(model, task, roles.held_out.scans, values)
    linear = task.linear_model()
    done = Done(
        split=fit.split.kind,
        configuration=fit.configuration,
        seconds=time.monotonic() - started,
        parameters=np.size(model.projection or ()) + task.outputs if fit.features else 0,
        finished=time.time(),
        parts=estimator_parts(linear) if fit.features and linear else (),
    )
    saved = SavedModel(card_json(task, model), safetensors.numpy.save({}))
    folder.finish(done, predictions, model=saved if fit.split.kind == "test" else None)


def predict_baseline(model: TableTransform, task: Task, scans: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """A row per slice, so that `protocol: paper` weighs the scans as it does for a network."""
    samples = Samples.of(scans, per_slice=True)
    outputs = torch.from_numpy(model.transform(values.loc[scans.index]))
    return task.with_predictions(samples.table(), task.predictions(outputs).numpy()[samples.owner])

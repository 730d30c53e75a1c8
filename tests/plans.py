"""Plans and single fits, made without a command."""

import tempfile
from pathlib import Path

import torch
from sweep_fixtures import write_sweep

from alzray.cohort.synthetic import synthetic_cohort
from alzray.plan.fits import make_plan
from alzray.plan.sweep_file import read_sweep
from alzray.runs.folder import RunFolder
from alzray.training.device import Lane
from alzray.training.learner import Learner
from alzray.training.ranks import Ranks
from alzray.training.supplies import Supplies

COHORT = synthetic_cohort(70, slices=2, side=32)


def plan_of(cohort=COHORT, earlier=None, **sections):
    with tempfile.TemporaryDirectory() as folder:
        return make_plan(read_sweep(write_sweep(folder, **sections), cohort=Path(folder)), cohort, earlier)


def fits_of(plan, variant="model"):
    return plan.fits(variant, plan.sweep.variants[variant].recipe, {"weights": "random"})


def work_of(folder, cohort=COHORT, fold=0, **sections):
    plan = plan_of(cohort, **sections)
    return Supplies(plan, RunFolder.at(folder)).work(fits_of(plan)[fold])


def learner_of(work, device="cpu"):
    lane = Lane(
        torch.device(device, 0) if device == "cuda" else torch.device(device), work.recipe.training.precision == "auto"
    )
    with lane.entered():
        return Learner(work, lane, Ranks())


def trained(learner, epochs=None):
    """The model's weights after that many more epochs, or at the end."""
    with learner.lane.entered():
        for _ in range(learner.work.epochs if epochs is None else epochs):
            if not learner.finished:
                list(learner.epoch())
        return {name: values.cpu().clone() for name, values in learner.model.state_dict().items()}


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)

"""A user's code is keyed by what it computes, and is refused where it would train wrongly."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from plans import fit_inputs, loop_of, plan_of, trained
from safetensors.numpy import save_file
from threadpoolctl import threadpool_limits

from alzray.errors import InputError
from alzray.models.own_copy import COPIES
from alzray.runs.folder import RunFolder
from alzray.training.input_builder import InputBuilder

CODE = """
import random
import numpy as np, torch
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from torch import nn
{imports}

def prior():
    return {prior}

class Net(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.head = nn.Linear(shape.clinical, shape.classes)
        {init}

    def forward(self, images, clinical):
        {before}
        return {outputs}

def loss(logits, targets):
    return nn.functional.cross_entropy(logits * prior(), targets)

class Scaled(LogisticRegression):
    def fit(self, values, targets):
        return super().fit(values * prior() + np.random.normal(0, 0.1, values.shape), targets)
"""
NETWORK = {"model": {"network": "mine:Net"}}
ESTIMATOR = {"model": {"backbone": "none", "estimator": "mine:Scaled"}}
SCALED = "self.head(clinical * prior())"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    yield
    COPIES.forget()
    sys.modules.pop("lab_tools", None)


def write(file="mine.py", **parts):
    plain = {"imports": "", "prior": "1.0", "init": "", "before": "", "outputs": "self.head(clinical)"}
    Path(file).write_text(CODE.format(**plain | parts))


def fingerprints(sections):
    plan = plan_of(**sections)
    return InputBuilder(plan, RunFolder.at(Path("run"))).fingerprints(plan.sweep.base)


USES = {
    "in the forward pass": (NETWORK, {"outputs": SCALED}),
    "in training alone": (NETWORK, {"outputs": f"{SCALED} if self.training else self.head(clinical)"}),
    "for outliers alone": (NETWORK, {"outputs": "self.head(clinical.clamp(-4 * prior(), 4 * prior()))"}),
    "behind zeros": (NETWORK, {"init": "self.head.weight.data.zero_()", "outputs": SCALED}),
    "kept for later": (NETWORK, {"init": "self.later = {'scale': [torch.tensor(prior())]}"}),
    "in a loss": ({"training": {"loss": "mine:loss"}}, {}),
    "in an estimator": (ESTIMATOR, {}),
}


@pytest.mark.parametrize("use", USES)
def test_a_file_that_no_python_opens_is_in_the_key(tmp_path, use):
    sections, parts = USES[use]
    write(prior=f"load_file({str(tmp_path / 'prior.st')!r})['scale'].item()", **parts)
    found = []
    for scale in (0.5, 0.51, 0.5):
        save_file({"scale": np.array([scale])}, "prior.st")
        found.append(fingerprints(sections))
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("sections", [NETWORK, {"model": ESTIMATOR["model"] | {"estimator": "lab_tools:Scaled"}}])
def test_an_installed_package_is_in_the_key(tmp_path, monkeypatch, sections):
    (tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    write(imports="import lab_tools", prior="lab_tools.prior()", outputs=SCALED)
    found = []
    for scale in ("2", "3", "1 + 1"):
        write("site-packages/lab_tools.py", prior=scale)
        sys.modules.pop("lab_tools", None)
        found.append(fingerprints(sections))
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("sections", [NETWORK, ESTIMATOR])
def test_threads_seeds_and_the_callers_random_numbers_are_not_in_the_key(sections):
    init = "self.mix = nn.init.orthogonal_(torch.empty(300, 300)) * random.random() * np.random.rand()"
    write(init=init, outputs="nn.functional.dropout(self.head(clinical)) + self.mix.sum()")
    found = []
    for number in (1, 2):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(number)
        with threadpool_limits(number):
            found.append(fingerprints(sections | {"evaluation": {"seeds": [number]}}))
        assert np.random.rand() == np.random.RandomState(number).rand()
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "outputs",
    [
        "self.head(clinical).softmax(1)",
        "self.head(clinical).log_softmax(1).exp()",
        "self.head(clinical) if self.training else self.head(clinical).softmax(1)",
        "self.head(clinical).sigmoid()",
        "self.head(clinical).sigmoid().view(-1, 3).clamp(0.01, 0.99)",
        "(self.head(clinical).sigmoid() + self.head(-clinical).sigmoid()) / 2",
        "self.head(clinical).softmax(1) + 1e-4",
        "self.head(clinical).softmax(1) if self.training else self.head(clinical)",
    ],
)
def test_probabilities_are_refused(outputs):
    write(outputs=outputs)
    with pytest.raises(InputError, match=r"mine:Net returns probabilities.*Remove its last softmax"):
        fingerprints(NETWORK)


@pytest.mark.parametrize(
    "outputs",
    [
        "self.head(clinical).log_softmax(1)",
        "self.head(clinical.softmax(1).sigmoid())",
        "self.head(clinical).sigmoid().log()",
        "(self.head(clinical) + 9).sigmoid() - 0.5",
    ],
)
def test_log_probabilities_and_an_inner_softmax_are_taken(outputs):
    write(outputs=outputs)
    assert "your code's outputs" in fingerprints(NETWORK)


@pytest.mark.parametrize(
    "parts",
    [
        {"init": "self.more = [nn.Linear(3, 3)]", "outputs": "self.more[0](self.head(clinical))"},
        {"init": "self.gain = torch.ones(3, requires_grad=True)", "outputs": "self.gain * self.head(clinical)"},
        {"before": "self.head.weight = nn.Parameter(self.head.weight.detach() * 1)"},
    ],
)
def test_a_weight_that_would_never_train_is_refused(parts):
    write(**parts)
    with pytest.raises(InputError, match="gets a gradient and would never train"):
        fingerprints(NETWORK)


def test_a_layer_that_points_its_weight_at_other_memory_trains_like_any_other(tmp_path):
    weights = []
    for before in ("", "self.head.weight.data = self.head.weight.data.clone()"):
        write(before=before)
        loop = loop_of(fit_inputs(tmp_path, **NETWORK))
        start = trained(loop, 0)["head.weight"]
        weights.append(trained(loop)["head.weight"])
    assert torch.equal(*weights) and (weights[1] != start).all()


def test_a_random_buffer_that_would_not_be_saved_is_refused():
    for values, persistent in (("torch.ones(3)", False), ("torch.randn(3)", True)):
        write(init=f"self.register_buffer('mix', {values}, persistent={persistent})")
        fingerprints(NETWORK)
    write(init="self.head.register_buffer('mix', torch.randn(3), persistent=False)")
    with pytest.raises(InputError, match=r"head\.mix at random"):
        fingerprints(NETWORK)

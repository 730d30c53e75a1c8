"""Speed must change no answer."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from plans import RECIPES, fit_inputs, loop_of, same, trained
from sweep_fixtures import alzray, write_cohort, write_sweep

from alzray.training import batches, capture
from alzray.training.faults import claim_gpu
from alzray.training.shared_device import train_fits

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

MODEL = {"backbone": "resnet18", "cbam": True, "fusion": "mgca"}
STILL = {"horizontal_flip": False, "rotation": 0, "intensity": 0}


def neuronet(folder, fold=0, model=(), **sections):
    return fit_inputs(folder, fold=fold, model=MODEL | dict(model), clinical={"encoder": "text"}, **sections)


def predictions(fit):
    assert not fit.folder.failure(), fit.folder.failure().traceback
    return fit.folder.slice_predictions().filter(regex="^p_").to_numpy()


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_captured_step_matches_an_eager_one(tmp_path, monkeypatch, precision):
    fit = neuronet(tmp_path, training={"precision": precision, "schedule": "cosine", "lr": 1e-4})
    captured = loop_of(fit, "cuda")
    monkeypatch.setattr(capture, "_warm_up", lambda step, batch: "asked not to")
    eager = loop_of(fit, "cuda")
    assert captured.step.graph and not eager.step.graph, captured.remark
    assert same(trained(captured, 0), trained(eager, 0)), "the warm-up left a trace"
    torch.testing.assert_close(trained(captured), trained(eager), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("sections", RECIPES.values(), ids=RECIPES)
def test_every_optimizer_loss_and_frozen_part_is_captured(tmp_path, sections):
    loop = loop_of(fit_inputs(tmp_path, **sections), "cuda")
    assert loop.step.graph and not loop.remark, loop.remark
    assert not same(trained(loop, 0), trained(loop))


@pytest.mark.parametrize(("dropout", "augmentation", "losses"), [(0.5, STILL, 3), (0, {}, 3), (0, STILL, 1)])
def test_each_replay_draws_fresh_dropout_and_augmentation(tmp_path, dropout, augmentation, losses):
    loop = loop_of(neuronet(tmp_path, model={"dropout": dropout}, augmentation=augmentation), "cuda")
    assert loop.step.graph, loop.remark
    seen = set()
    with loop.stream.entered():
        batch = loop.train.batch(np.arange(loop.batch_size))
        for _ in range(3):  # the learning rate is still 0
            loop.step.totals.zero_()
            loop.step(batch)
            seen.add(loop.step.totals[0].item())
    assert len(seen) == losses


def test_a_result_does_not_depend_on_its_neighbours_or_predecessors(tmp_path):
    alone, among = neuronet(tmp_path / "alone"), neuronet(tmp_path / "among")
    train_fits([alone], lambda event: None, claim_gpu())
    train_fits(
        [neuronet(tmp_path / "among", 1), among, fit_inputs(tmp_path / "among")], lambda event: None, claim_gpu()
    )
    assert np.allclose(predictions(among), predictions(alone), atol=1e-4)


def test_streamed_slices_give_the_same_result_as_resident_ones(tmp_path, monkeypatch):
    fit = neuronet(tmp_path)
    resident = trained(loop_of(fit, "cuda"))
    monkeypatch.setattr(batches, "RESIDENT_SHARE", 0)
    batches._resident.clear()
    streamed = loop_of(fit, "cuda")
    assert streamed.train.tensors["images"].device.type == "cpu"
    torch.testing.assert_close(trained(streamed), resident, atol=1e-4, rtol=1e-4)


def test_a_sweep_trains_on_the_gpu_and_predict_repeats_its_scores(tmp_path):
    cohort, run, out = write_cohort(tmp_path / "cohort"), tmp_path / "run", tmp_path / "scores.parquet"
    sweep = write_sweep(tmp_path, allow=["Memory"], model=MODEL, clinical={"encoder": "text"}, variants={"full": {}})
    assert re.search(r"Training on \d+ GPU", alzray("sweep", sweep, "--cohort", cohort, "--out", run))
    alzray("predict", run, "--variant", "full", "--cohort", cohort, "--out", out)
    scored = pd.read_parquet(run / "predictions.parquet").query("variant == 'full' and split == 'test'")
    again = pd.read_parquet(out).set_index("scan").loc[scored["scan"]]
    assert np.allclose(again.filter(regex="^p_"), scored.filter(regex="^p_"), atol=1e-4)


@pytest.mark.slow
def test_the_check_finds_nothing_wrong():
    output = alzray("check")
    assert "a compiled step agrees" in output and "PROBLEM" not in output


@pytest.mark.slow
def test_a_compiled_step_matches_an_uncompiled_one(tmp_path):
    fit = neuronet(tmp_path, training={"precision": "float32", "lr": 1e-5})
    compiled = loop_of(replace(fit, compile=True), "cuda")
    assert compiled.step.graph and not compiled.remark, compiled.remark
    torch.testing.assert_close(trained(compiled), trained(loop_of(fit, "cuda")), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(
    "obstacle",
    ["images.sum().item()", "torch.rand(1) < 0.5", "setattr(self, 'seen', self.seen + 1)", "torch.cuda.synchronize()"],
)
def test_a_model_that_cannot_be_captured_runs_eagerly_and_says_so(tmp_path, monkeypatch, obstacle):
    (tmp_path / "reads_back.py").write_text(
        "import torch\n"
        "class Network(torch.nn.Module):\n"
        "    def __init__(self, shape):\n"
        "        super().__init__()\n"
        "        self.head = torch.nn.Linear(shape.clinical, shape.classes)\n"
        "        self.register_buffer('seen', torch.zeros(()))\n"
        "    def forward(self, images, clinical):\n"
        f"        return self.head(clinical) * (1 if {obstacle} else 2)\n"
    )
    monkeypatch.chdir(tmp_path)
    fit, events = fit_inputs(tmp_path, model={"network": "reads_back:Network"}), []
    train_fits([fit], events.append, claim_gpu())
    assert np.allclose(predictions(fit).sum(1), 1)
    assert sum("runs eagerly" in (item.remark or "") for item in events) == 1

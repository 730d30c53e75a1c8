"""The code that only a GPU runs, run on a CPU."""

import random
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from plans import COHORT, RECIPES, fit_inputs, loop_of, same, trained
from simulated_cuda import RecordedGraph, needs_the_host, tensors_in
from sweep_fixtures import SWEEPS
from torch.utils._python_dispatch import TorchDispatchMode

from alzray.config.recipe import Recipe
from alzray.config.sweep_file import read_sweep
from alzray.inputs.input import inputs_of
from alzray.inputs.samples import ScanData
from alzray.models.factory import build_model
from alzray.models.parts import built_in_names
from alzray.models.shape import Shape
from alzray.tasks.classification import Classification
from alzray.training import capture
from alzray.training.device import CPU, DeviceStream
from alzray.training.fit_inputs import TARGET, SampleArray, SampleSet
from alzray.training.ranks import Ranks
from alzray.training.shared_device import train_fits
from alzray.training.step import TrainingStep

META = torch.device("meta")
NEURONET = {
    "model": {"backbone": "test_resnet", "cbam": True, "fusion": "mgca", "embedding": 16},
    "clinical": {"encoder": "text"},
}


class OnlyTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not needs_the_host(operation, args), f"{operation} depends on the data"
        has_no_meta_kernel = str(operation).startswith("aten._fused_")
        result = None if has_no_meta_kernel else operation(*args, **(kwargs or {}))
        assert all(one.is_meta for one in tensors_in(args, kwargs, result)), f"{operation} has a tensor on the host"
        return result


def step_on_the_meta_device(recipe, model=None):
    size = recipe.image.size
    sides = {"slice": (size, size), "bag": (3, size, size), "volume": (20, 24, 8)}[recipe.image.input]
    rows = np.zeros((2, *sides) if recipe.uses_images else (2, 1, 1, 1), np.uint8)
    inputs = [one.for_cohort(ScanData.of(COHORT)) for one in inputs_of(recipe)]
    shape = Shape(3, rows.shape[-1], 3, inputs[0].tensor(rows).shape[1:], padded=recipe.image.input == "bag")
    with META:
        model = model or build_model(recipe, shape)
        batch = {
            **{"images" + name: torch.zeros(rows.shape).byte() for name in recipe.by_image},
            "present": torch.zeros(2, len(recipe.by_image), dtype=torch.bool),
            "clinical": torch.zeros((2, 8, 3) if recipe.uses_text else (2, 3)),
            "target": torch.zeros(2, dtype=torch.long),
        }
    stream = SimpleNamespace(device=META, autocast=nullcontext)
    train = SampleSet({TARGET: SampleArray(np.arange(3), np.array([0, 1, 1, 2]))})
    fit = SimpleNamespace(recipe=recipe, task=Classification.of_classes("abc"), inputs=inputs, train=train)
    step = TrainingStep(model.to(META).train(), fit, stream, Ranks(), 2)
    # Fused SGD accepts CUDA, but not the device that stands in for it.
    with OnlyTheDevice(), patch("torch.optim.sgd._device_dtype_check_for_fused"):
        step(batch)
    return step


def every_recipe():
    recipes = [Recipe(model={"backbone": name}) for name in built_in_names("backbone")]
    recipes += [variant.written for path in SWEEPS.glob("*.yaml") for variant in read_sweep(path).variants.values()]
    guided = {"cbam": True, "fusion": "mgca", "pooling": "attention"}
    for backbone, kind in (("cnn3d", "volume"), ("resnet18_3d", "volume"), ("test_resnet", "bag")):
        model = guided | {"backbone": backbone}
        recipes.append(Recipe(image={"input": kind}, model=model, clinical={"encoder": "tokens"}))
    named = {}
    for recipe in (recipe for recipe in recipes if recipe.model.backbone != "voxels"):
        model = recipe.model
        encoder = recipe.clinical.encoder if recipe.uses_clinical else "none"
        named[f"{model.backbone.partition('.')[0]}-{model.cbam}-{model.fusion}-{encoder}-{model.freeze}"] = recipe
    return [pytest.param(named[name], id=name) for name in sorted(named)]


@pytest.mark.parametrize("recipe", every_recipe())
def test_no_models_step_needs_the_host(recipe):
    step = step_on_the_meta_device(recipe)
    assert all(weight.grad is not None for weight in step.optimizer.weights.values())


@pytest.mark.parametrize("sections", RECIPES.values(), ids=RECIPES)
def test_no_recipe_needs_the_host_and_each_is_replayed_exactly(tmp_path, gpu, monkeypatch, sections):
    fit = fit_inputs(tmp_path, **sections)
    step_on_the_meta_device(fit.recipe)
    captured = loop_of(fit)
    assert captured.step.graph and not captured.remark
    monkeypatch.setattr(capture, "_warm_up", lambda step, batch: "asked not to")
    eager = loop_of(fit)
    assert same(trained(captured), trained(eager)) and captured.history == eager.history


class Planted(torch.nn.Linear):
    def __init__(self, change):
        super().__init__(3, 3)
        self.change = change

    def forward(self, images, clinical):
        return self.change(super().forward(clinical))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda logits: logits / logits.max().item(), "depends on the data"),
        (lambda logits: logits + logits[logits > 0].sum(), "depends on the data"),
        (lambda logits: logits + torch.arange(3).to(logits), "on the host"),
        (lambda logits: logits * torch.rand(()), "on the host"),
    ],
)
def test_a_planted_need_of_the_host_is_caught(change, message):
    with pytest.raises(AssertionError, match=message):
        step_on_the_meta_device(Recipe(), Planted(change))


def test_a_replayed_graph_trains_exactly_as_eager_steps_do(tmp_path, gpu, monkeypatch):
    fit = fit_inputs(tmp_path, training={"schedule": "cosine"}, **NEURONET)
    captured = loop_of(fit)
    monkeypatch.setattr(capture, "_warm_up", lambda step, batch: "asked not to")
    eager = loop_of(fit)
    assert captured.step.graph and not captured.remark and not eager.step.graph
    start = trained(captured, 0)
    assert same(start, build_model(fit.recipe, fit.shape, seed=fit.seed(0)).state_dict()), "the proof left a trace"
    assert same(trained(captured), trained(eager))
    assert not same(trained(captured), start)
    assert captured.history == eager.history and captured.step.graph.replays > 8


def test_a_shape_is_proven_once_in_a_process(tmp_path, gpu):
    fits = [fit_inputs(tmp_path), fit_inputs(tmp_path, fold=1), fit_inputs(tmp_path, training={"batch_size": 8})]
    first, second, other_shape = (loop_of(fit).step.graph.replays for fit in fits)
    assert first == other_shape == second + 2


@pytest.mark.parametrize("compile", [False, True])
def test_no_eager_step_runs_while_a_graph_holds_its_memory(tmp_path, gpu, monkeypatch, compile):
    graphs_at_each_step, eager = [], TrainingStep.eager

    def noting(step, batch):
        graphs_at_each_step.append(len(gpu.graphs))
        eager(step, batch)

    monkeypatch.setattr(TrainingStep, "eager", noting)
    monkeypatch.setattr(torch, "compile", lambda model, **options: lambda *inputs: model(*inputs))
    loop = loop_of(replace(fit_inputs(tmp_path), compile=compile))
    assert loop.step.graph and not loop.remark
    assert graphs_at_each_step == [0] * (7 if compile else 5) + [1], "only the step that is recorded"


def stale_inputs(graph):
    graph.calls = [call for call in graph.calls if call[0] != torch.ops.aten.div.Tensor]


def frozen_random_numbers(graph):
    graph.calls = [call for call in graph.calls if torch.Tag.nondeterministic_seeded not in call[0].tags]


def no_update(graph):
    graph.calls = [call for call in graph.calls if "adam" not in str(call[0])]


@pytest.mark.parametrize("fault", [stale_inputs, frozen_random_numbers, no_update])
def test_a_graph_that_disagrees_is_dropped_and_the_fit_says_so(tmp_path, gpu, monkeypatch, fault):
    fit = fit_inputs(tmp_path)
    expected = trained(loop_of(fit))
    replay = RecordedGraph.replay
    monkeypatch.setattr(RecordedGraph, "replay", lambda graph: (fault(graph), replay(graph)))
    capture._proofs.clear()
    loop = loop_of(fit)
    assert "runs eagerly, since a replayed step disagreed" in loop.remark
    assert same(trained(loop), expected)
    made = len(gpu.graphs)
    assert loop_of(fit).remark == loop.remark and len(gpu.graphs) == made


class Awkward(torch.nn.Linear):
    def __init__(self, shape, factor):
        super().__init__(shape.clinical, shape.classes)
        self.factor = factor
        self.calls = 0
        self.branches, self.encoder, self.fusion, self.head = {}, None, None, None  # it stands in for the stock network
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, images, clinical):
        return super().forward(clinical) * self.factor(self, images)


def with_model(monkeypatch, factor):
    monkeypatch.setattr("alzray.training.loop.build_model", lambda recipe, shape, *_: Awkward(shape, factor))


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        (lambda model, images: images.mean().item(), "cannot be captured"),
        (lambda model, images: random.random(), "random numbers on the host"),
        (lambda model, images: setattr(model, "seen", model.seen + 1) or 1, "replaces a buffer"),
        (lambda model, images: setattr(model, "calls", model.calls + 1) or 1, "changes an attribute"),
        (lambda model, images, turns=cycle([1, 2]): next(turns), "disagreed"),  # noqa: B008
    ],
)
def test_a_model_that_a_graph_would_get_wrong_runs_eagerly(tmp_path, gpu, monkeypatch, factor, reason):
    with_model(monkeypatch, factor)
    fit, events = fit_inputs(tmp_path), []
    train_fits([fit], events.append)
    (remark,) = (item.remark for item in events if item.remark)
    assert "runs eagerly" in remark and reason in remark
    assert fit.folder.done()


@pytest.mark.parametrize("every_step", [False, True])
def test_a_weight_that_is_pointed_at_other_memory_trains_on_a_gpu(tmp_path, gpu, monkeypatch, every_step):
    """Once, as by an LSTM, it is captured all the same."""

    def point_elsewhere(model, images):
        if model.training and (every_step or not model.calls):
            model.calls = 1
            model.weight.data = model.weight.data.clone()
        return 1

    weights = []
    for factor in (lambda model, images: 1, point_elsewhere):
        with_model(monkeypatch, factor)
        loop = loop_of(fit_inputs(tmp_path))
        torch.nn.init.ones_(loop.model.weight), torch.nn.init.ones_(loop.model.bias)
        weights.append(trained(loop))
    assert same(*weights) and (weights[1]["weight"] != 1).all()
    assert (loop.step.graph is None) == every_step


def test_dynamo_makes_one_graph_of_neuronet_ad_and_a_second_fit_reuses_it(tmp_path, gpu, monkeypatch):
    graphs, compile_really = [], torch.compile

    def backend(graph, inputs, **options):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    monkeypatch.setattr(torch, "compile", lambda model, **options: compile_really(model, backend=backend, **options))
    sections = NEURONET | {"model": {"backbone": "resnet18", "cbam": True, "fusion": "mgca"}}
    for fold in range(2):
        loop = loop_without_capture(fit_inputs(tmp_path, fold=fold, training={"batch_size": 2}, **sections))
        capture.compile_model(loop.step)
        for rows in ([0, 1], [2, 3]):
            loop.step(loop.train.batch(rows))
    assert len(graphs) == 1
    assert sum("conv2d" in str(node.target) for node in graphs[0].graph.nodes) == 24  # ResNet-18's 20, and CBAM's


def loop_without_capture(fit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alzray.training.loop.speed_up", lambda *_: None)
        patch.setattr("alzray.training.loop.speed_up_small_maps", lambda model: None)
        return loop_of(fit)


def broken_compiler(*inputs):
    raise RuntimeError("no C compiler")


@pytest.mark.parametrize(
    ("compiled", "reason"),
    [
        (lambda model: broken_compiler, "no C compiler"),
        (lambda model: lambda *inputs: -model(*inputs), "a compiled step disagreed"),
    ],
)
def test_a_compiler_that_fails_or_errs_leaves_the_plain_graph(tmp_path, gpu, monkeypatch, compiled, reason):
    fit = fit_inputs(tmp_path)
    monkeypatch.setattr(torch, "compile", lambda model, **options: compiled(model))
    loop = loop_of(replace(fit, compile=True))
    assert loop.step.graph and "runs uncompiled" in loop.remark and reason in loop.remark
    assert same(trained(loop), trained(loop_of(fit)))


def test_on_a_gpu_channels_last_goes_with_half_precision_alone():
    stream, preferred = DeviceStream(CPU, mixed_precision=False), []
    for stream.cuda, stream.bfloat16 in ((None, False), ("a stream", True), ("a stream", False)):
        preferred.append(stream.prefers_channels_last)
    assert preferred == [True, True, False]


def test_a_fits_training_time_counts_neither_neighbours_nor_setting_up(tmp_path, gpu, monkeypatch):
    """On a clock that only steps move, by one second each."""
    clock, step_really = [0.0], TrainingStep.__call__

    def step(self, batch):
        clock[0] += 1
        step_really(self, batch)

    monkeypatch.setattr(TrainingStep, "__call__", step)
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: clock[0])
    fits = [fit_inputs(tmp_path, fold=fold) for fold in range(2)]
    train_fits(fits, lambda event: None)
    for fit in fits:
        assert fit.folder.done().seconds == fit.epochs * (len(fit.train) // 16)


def test_a_model_that_exits_fails_its_own_fit(tmp_path, monkeypatch):
    with_model(monkeypatch, lambda model, images: sys.exit(0) if model.training else 1)
    fit = fit_inputs(tmp_path)
    train_fits([fit], lambda event: None)
    assert fit.folder.failure().cause == "its model called sys.exit(0)"

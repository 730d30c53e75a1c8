"""Volumes in a fit: its key, its checkpoint, its memory."""

import re
from dataclasses import replace
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import torch
from plans import COHORT, fit_inputs, fits_of, loop_of, plan_of, same, trained
from prepare.scan_files import recording_console
from torch.utils._python_dispatch import TorchDispatchMode
from volume_fixtures import noise_images, write_volumes

from alzray.engine.capacity import Nodes, share_out
from alzray.errors import InputError
from alzray.inputs.frozen import FrozenInput
from alzray.load import load_cohort
from alzray.runs.folder import RunFolder
from alzray.training import batches, volume_memory
from alzray.training.input_builder import InputBuilder

CNN = {"backbone": "cnn3d"}
COARSE = {"resolution": 12}
GB = 2**30


def test_a_voxel_between_the_slices_changes_only_the_keys_of_fits_on_volumes(tmp_path):
    def keys():
        cohort = load_cohort(tmp_path, recording_console())
        plans = [plan_of(cohort, task="nc_vs_ad", model=model) for model in (CNN, {})]
        return [fits_of(plan)[0].key for plan in plans]

    images = noise_images(40)
    write_volumes(tmp_path, images, slices={"count": 1})
    volume_key, slice_key = keys()
    images[5].dataobj[0, 0, 0] = 0.5
    nib.save(images[5], tmp_path / "volumes/S005.nii")
    new_volume_key, new_slice_key = keys()
    assert new_volume_key != volume_key and new_slice_key == slice_key


def test_a_resumed_fit_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    fit = fit_inputs(tmp_path, model=CNN, image=COARSE)
    assert fit.shape.image == (1, 12, 14, 12)
    first = loop_of(fit)
    trained(first, epochs=1)
    second = loop_of(fit)
    second.restore(first.tensors(), list(first.history), first.seconds)
    assert same(trained(second), trained(loop_of(fit)))


def test_folds_and_variants_share_one_array_of_volumes(tmp_path):
    plan = plan_of(model=CNN, image=COARSE, variants={"model": {}, "other": {"training.lr": 0.1}})
    builder = InputBuilder(plan, RunFolder.at(tmp_path))
    fits = [builder.build(fit) for fit in (*fits_of(plan)[:2], fits_of(plan, "other")[0])]
    assert len({id(part.arrays["images"].values) for fit in fits for part in (fit.train, fit.held_out)}) == 1
    rows = fits[0].held_out.arrays["images"].rows
    assert list(COHORT.scans["scan"][rows]) == list(fits[0].held_out_rows["scan"])


def test_frozen_layers_run_once_per_volume_and_give_what_the_whole_network_gives(tmp_path):
    model = CNN | {"freeze": "layer2"}
    cached = fit_inputs(tmp_path, model=model, image=COARSE, augmentation={"views": 1})
    whole = fit_inputs(tmp_path, model=model, image=COARSE)
    assert isinstance(cached.inputs[0], FrozenInput) and cached.shape == whole.shape
    outputs = torch.from_numpy(cached.train.values("images"))
    images = whole.inputs[0].decode(torch.from_numpy(whole.train.values("images")))
    torch.testing.assert_close(outputs[:, 0], loop_of(whole).model.backbone.frozen_outputs(images))
    assert not torch.equal(outputs[:, 0], outputs[:, 1])


def refusal(tmp_path, trains_here=True, **sections):
    plan = plan_of(**{"model": CNN} | sections)
    builder = InputBuilder(plan, RunFolder.at(tmp_path))
    try:
        volume_memory.refuse_too_large(builder.trial(plan.sweep.variants["model"].recipe), trains_here=trains_here)
    except InputError as error:
        return str(error)
    return None


def test_too_large_a_step_is_refused_with_a_resolution_and_a_batch_that_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(volume_memory, "usable_memory", lambda: 4 * GB)
    fine = {"resolution": 1}
    message = refusal(tmp_path, image=fine)
    assert "a training step on 16 volumes of 144×168×144 voxels of 1 mm" in message
    resolution, batch = map(float, re.findall(r"`\S+: ([\d.]+)`", message))
    assert not refusal(tmp_path, image={"resolution": resolution})
    assert not refusal(tmp_path, image=fine, training={"batch_size": int(batch)})
    assert refusal(tmp_path, image=fine, training={"batch_size": int(batch) + 1})
    assert not refusal(tmp_path, image=fine, trains_here=False)


def test_too_many_voxels_are_refused_on_a_cluster_too_and_for_an_estimator(tmp_path, monkeypatch):
    monkeypatch.setattr(volume_memory, "usable_memory", lambda: 4 * GB)
    message = refusal(tmp_path, image={"resolution": 0.5}, trains_here=False)
    assert "70 volumes of 288×336×288 voxels of 0.5 mm would take 1.8 GB" in message and "resolution: 1`" in message
    ridge = {"backbone": "voxels", "estimator": "ridge"}
    assert "fitting the estimator" in refusal(tmp_path, image={"input": "volume", "resolution": 1}, model=ridge)


def test_fewer_fits_run_at_once_where_their_steps_would_not_fit_side_by_side():
    node = Nodes([{"CPU": 8, "memory": 24 * GB}])
    assert share_out(node, planned_workers=50, widest=1).slots == 8
    assert share_out(node, planned_workers=50, widest=1, step_bytes=10 * GB).slots == 2


def test_a_cohort_of_pictures_is_refused(tmp_path):
    with pytest.raises(InputError, match="scans are slices"):
        fit_inputs(tmp_path, replace(COHORT, volumes=None), model=CNN)


def test_volumes_that_a_card_cannot_hold_stay_in_the_shared_copy(monkeypatch):
    array = COHORT.volumes.array(COHORT.volumes.layout(12))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, array.nbytes))
    assert np.shares_memory(batches._placed(array, torch.device("cuda", 0)).numpy(), array)


def test_only_cards_with_bfloat16_halve_a_step(tmp_path, monkeypatch):
    def gigabytes(*generations, precision="auto"):
        cards = [SimpleNamespace(major=major, total_memory=GB) for major in generations]
        monkeypatch.setattr(volume_memory, "gpu_properties", lambda: cards)
        message = refusal(tmp_path, image={"resolution": 1}, training={"precision": precision})
        return float(re.search(r"about ([\d.]+) GB, and this GPU", message)[1])

    whole = gigabytes(8, precision="float32")
    assert gigabytes(9, 7) == whole and gigabytes(8) == pytest.approx(whole / 2, abs=0.1)


def test_a_streamed_batch_is_not_queued_ahead_of_the_card(tmp_path):
    copies = []

    class Copies(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if operation is torch.ops.aten._to_copy.default and kwargs["device"].type == "meta":
                copies.append(kwargs.get("non_blocking", False))
            return operation(*args, **kwargs or {})

    source = batches.BatchSource(fit_inputs(tmp_path).train, torch.device("meta"))
    with Copies():
        batch = source.batch(np.arange(4))
    assert all(values.is_meta for values in batch.values()) and copies == [False] * 3

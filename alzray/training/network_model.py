"""A PyTorch network, ours or the user's: tried out, trained by the loop, saved and used."""

from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn

from alzray.config.part import Part
from alzray.errors import InputError
from alzray.inputs.input import under
from alzray.inputs.samples import ScanData
from alzray.models.description import network_parts
from alzray.models.factory import build_model, count_flops
from alzray.models.memory_format import use_channels_last
from alzray.runs.fit_folder import SavedModel
from alzray.training.batches import BatchSource, as_arguments, network_arguments
from alzray.training.checkpoint import WRITER, Checkpoints, host_copy, until_done
from alzray.training.device import CPU, DeviceStream, best_device
from alzray.training.events import FitEvent, Report
from alzray.training.failures import DivergedError
from alzray.training.fit_inputs import FitInputs, SampleSet
from alzray.training.fitted_model import FittedModel
from alzray.training.fixed_scan import NetworkOnScan
from alzray.training.heartbeat import Heartbeat
from alzray.training.loop import TrainingLoop
from alzray.training.loss import TrainingLoss
from alzray.training.metadata import NETWORK
from alzray.training.network_probe import probe_network, refuse_random_buffers
from alzray.training.optimizer import backbone_weights
from alzray.training.probe import summary
from alzray.training.ranks import Ranks
from alzray.training.small_maps import speed_up_small_maps
from alzray.training.try_out import ModelSize, Trial
from alzray.training.volume_memory import Step, activation_bytes

BATCH = 64
BATCH_PIXELS = BATCH * 256**2  # so that a batch of bags or volumes is no larger than one of slices


class NetworkModel(FittedModel):
    has_epochs = True

    network: nn.Module
    device = CPU
    set_aside: Mapping[str, Tensor] = {}  # the frozen weights that it was trained without

    def measure(self, trial: Trial, tensors: list[Tensor]) -> ModelSize:
        recipe = self.recipe
        arguments = as_arguments(self.inputs, tensors)
        classes = self.shape.classes
        build = partial(build_model, recipe, self.shape, trial.starting_weights)
        network = build()
        flops = count_flops(network, *arguments)
        with torch.no_grad():
            if getattr(network(*arguments), "shape", None) != (2, classes):
                raise InputError(f"{recipe.model.network} must return logits of the shape (batch, {classes}).")
        size = trial.size_of_frozen(self.shape, None if self.shape.images else getattr(network, "backbone", None))
        if recipe.training.backbone_lr:
            backbone_weights(network)
        behaviour = ""
        if recipe.own_parts:
            name = " or ".join(recipe.own_parts.values())
            refuse_random_buffers(name, build)
            behaviour = probe_network(network, name, *arguments)
        if recipe.training.own_loss:
            targets = trial.everyone.targets
            loss = TrainingLoss(recipe.training, self.task, targets, CPU)
            logits = torch.randn(len(targets), classes, generator=torch.Generator())
            behaviour += summary(loss.summed(logits, torch.tensor(targets)).detach())
        return size._replace(flops=flops, behaviour=behaviour)

    @staticmethod
    def step(trial: Trial) -> Step:
        training = trial.recipe.training
        batch = min(len(trial.plan.scans), training.batch_size)
        return Step("a training step", batch, activation_bytes(trial, batch), 2 * training.workers, uses_gpu=True)

    def fit(self, fit: FitInputs, stream: DeviceStream, ranks: Ranks, report: Report) -> Iterator[None]:
        """Runs from the fit's checkpoint to its result, or to its next checkpoint."""
        loop = TrainingLoop(fit, stream, ranks)
        self.network = loop.model
        self.set_aside = loop.frozen_weights
        checkpoints = Checkpoints(loop)
        checkpoints.restore()
        if loop.remark:
            report(FitEvent(fit.key, remark=loop.remark))
        heartbeat = Heartbeat(loop, report)
        yield
        try:
            for _ in self._train_and_score(loop, checkpoints, heartbeat):
                heartbeat.beat_if_due()
                yield
        finally:  # nothing is written for a fit that has ended
            heartbeat.stop()
            wait([checkpoints.writing])

    def save(self) -> SavedModel:
        weights = {**self.set_aside, **self.network.state_dict()}
        tensors = {NETWORK + name: host_copy(values) for name, values in weights.items()}
        tensors |= {name: host_copy(torch.tensor(values)) for one in self.inputs for name, values in one.arrays.items()}
        return SavedModel(self.card, safetensors.torch.save(tensors))

    def load(self, saved: SavedModel) -> None:
        self.device = best_device()
        self.network = build_model(self.recipe, self.shape)
        self.network.load_state_dict(under(NETWORK, safetensors.torch.load(saved.weights)))
        self.network.to(self.device).eval()
        if self.device.type == "cpu" and not self.recipe.own_parts:  # as in training
            use_channels_last(self.network)
            speed_up_small_maps(self.network)

    def predict(self, data: ScanData) -> pd.DataFrame:
        if self.corrections.of_images and len(data.scans) > 1:
            return pd.concat(self.predict(data._replace(scans=scan)) for _, scan in data.scans.groupby(level=0))
        self.correct_for(data)
        return super().predict(data)

    def correct_for(self, scan: ScanData) -> None:
        """A saved network runs its frozen layers itself, and so corrects their features, for one scan at a time."""
        network: Any = self.network
        for name in self.corrections.of_images:
            factors = self.corrections.image_factors(name, scan)
            network.branches[name].backbone.correction = torch.tensor(factors, device=self.device)

    @torch.no_grad()
    def predictions(self, samples: SampleSet) -> np.ndarray:
        pixels = sum(samples.arrays[one.array_name].values[0].size for one in self.by_image.values())
        size = min(BATCH, max(1, BATCH_PIXELS // pixels))
        source = BatchSource(samples, self.device)
        batches = map(source.batch, np.split(np.arange(len(samples)), range(size, len(samples), size)))
        outputs = [self.network(*network_arguments(self.inputs, batch)) for batch in batches]
        return self.task.predictions(torch.cat(outputs).cpu().double().numpy())

    def attribute(self, scan: ScanData) -> NetworkOnScan:
        self.correct_for(scan)
        return NetworkOnScan(self, scan)

    def describe(self) -> tuple[Part, ...]:
        return network_parts(self.network, self.recipe)

    def _train_and_score(self, loop: TrainingLoop, checkpoints: Checkpoints, heartbeat: Heartbeat) -> Iterator[None]:
        fit = loop.fit
        try:
            while not loop.finished and len(loop.history) < (fit.pause_after or fit.epochs):
                if loop.ranks.anyone(heartbeat.asked_to_pause, loop.stream.device):
                    yield from checkpoints.save()
                    heartbeat.exchange_now()
                    return
                yield from checkpoints.save_if_due()
                yield from loop.epoch()
                heartbeat.report(FitEvent(fit.key, epoch=loop.history[-1]))
            if not loop.finished:
                yield from checkpoints.save()
                if not fit.pauses_at_rung:  # a head start must not look at the held-out subjects
                    heartbeat.stop()
                    fit.folder.forget_attempt()
                    return
            predictions = yield from loop.predictions()
        except DivergedError:
            if fit.split != "inner":
                raise
            # It is a result like any other, by which its candidate loses.
            predictions = np.full((len(fit.held_out), len(fit.task.columns)), np.nan)
        self.task = loop.task  # now calibrated
        if loop.ranks.leads:
            saved = self.save() if fit.saves_model else None
            heartbeat.stop()
            yield from until_done(WRITER.submit(self._write_result, loop, predictions, saved))

    def _write_result(self, loop: TrainingLoop, predictions: np.ndarray, saved: SavedModel | None) -> None:
        fit = loop.fit
        if fit.pause_after and not loop.finished:
            fit.folder.interim(fit.pause_after).write_table(fit.task.with_predictions(fit.held_out_rows, predictions))
            fit.folder.forget_attempt()
            return
        fit.finish(
            predictions,
            saved,
            loop.history,
            epochs=len(loop.history),
            best_epoch=loop.best_epoch,
            seconds=loop.seconds,
            parameters=loop.parameters,
            flops=fit.flops,
            device=loop.stream.description,
            guessing_loss=loop.guessing_loss(),
            linear_loss=loop.linear_loss(),
            slope=self.task.calibration.slope if self.task.calibration else 1,
            validation_scores=loop.validation_scores,
            parts=self.describe(),
        )

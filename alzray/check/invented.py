"""Fits of NeuroNet-AD on random slices and random text states, which need no file and no download."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from alzray.check.usual_loop import Problem
from alzray.config.recipe import Recipe
from alzray.inputs.input import CLINICAL, IMAGES, input_kinds
from alzray.inputs.samples import Samples
from alzray.models.shape import Shape
from alzray.runs.folder import RunFolder
from alzray.tasks.classification import Classification
from alzray.training.fit_inputs import TARGET, FitInputs, SampleArray, SampleSet

TASK = Classification.of_classes(("NC", "MCI", "AD"))
# A sentence in BERT-base.
TOKENS = 40
TOKEN_WIDTH = 768
BATCH = 32
SLICES_PER_SCAN = 8


def invented_fit(folder: Path, size: int, steps_per_epoch: int) -> FitInputs:
    recipe = Recipe.model_validate(
        {
            "image": {"size": size},
            "model": {"backbone": "resnet18", "weights": "random", "cbam": True, "fusion": "mgca"},
            "clinical": {"encoder": "text"},
            "training": {"batch_size": BATCH, "lr": 1e-5, "patience": None, "checkpoint_seconds": 3600},
        }
    )
    rng = np.random.default_rng(0)
    count = steps_per_epoch * BATCH // SLICES_PER_SCAN
    names = [str(number) for number in range(count)]
    scans = pd.DataFrame({"subject": names, "scan": names, "label": rng.choice(TASK.classes, count)})
    scans = scans.assign(slices=SLICES_PER_SCAN, first_slice=np.arange(count) * SLICES_PER_SCAN)
    states = rng.standard_normal((count, TOKENS, TOKEN_WIDTH), np.float32).astype(np.float16)
    # Smooth, so that a PNG of it takes about as long to read as one of a brain.
    coarse = rng.integers(0, 256, (count * SLICES_PER_SCAN, 16, 16), np.uint8)
    pictures = [Image.fromarray(one).resize((size, size), Image.Resampling.BICUBIC) for one in coarse]
    pixels = np.stack([np.asarray(picture) for picture in pictures])

    def sample_set(scan_count: int) -> SampleSet:
        samples = Samples.of(scans[:scan_count], per_slice=True)
        return SampleSet(
            {
                IMAGES: SampleArray(pixels, np.arange(len(samples.owner)), f"check {size} {steps_per_epoch}"),
                CLINICAL: SampleArray(states[:scan_count], samples.owner),
                TARGET: SampleArray(TASK.targets(samples.scans), samples.owner),
            }
        )

    return FitInputs(
        key="check",
        configuration="check",
        split="test",
        run=RunFolder.at(folder),
        recipe=recipe,
        task=TASK,
        inputs=tuple(kind(recipe) for kind in input_kinds(recipe)),
        shape=Shape(TASK.outputs, size, TOKEN_WIDTH),
        entropy=(0,),
        epochs=4,
        monitor="loss",
        train=sample_set(count),
        validation=sample_set(0),
        held_out=sample_set(1),
        train_subjects=np.arange(count),
        held_out_rows=Samples.of(scans[:1], per_slice=True).table(TASK),
    )


def copies(fit: FitInputs, name: str, count: int) -> list[FitInputs]:
    """The first has the fit's own seed."""
    return [replace(fit, key=f"{name}-{seed}", entropy=(seed,)) for seed in range(count)]


def as_files(fit: FitInputs, folder: Path) -> Problem:
    """The same slices and states, as the usual loop reads them."""
    files = [folder / f"{number}.png" for number in range(len(fit.train))]
    for file, pixels in zip(files, fit.train.values(IMAGES), strict=True):
        Image.fromarray(pixels).save(file, compress_level=1)
    states = fit.train.values(CLINICAL).astype(np.float32)
    return Problem(fit.recipe, files, fit.train.values(TARGET), states, np.empty(0), len(files), 0)

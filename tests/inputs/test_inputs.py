from dataclasses import replace

import numpy as np
import pytest
from plans import COHORT, fit_inputs, fits_of, plan_of

from alzray.inputs.input import CLINICAL, IMAGES
from alzray.runs.folder import RunFolder
from alzray.training.input_builder import InputBuilder


def test_a_crop_keeps_the_part_that_it_names(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (len(COHORT.pixels), 128, 128), np.uint8)
    cohort = replace(COHORT, pixels=pixels)
    fit = fit_inputs(tmp_path, cohort, image={"crop": [0.5, 0.25, 0.75, 0.5]})  # 32 px, so nothing is resampled
    rows = fit.held_out_rows.merge(COHORT.scans, on="scan")
    assert np.array_equal(fit.held_out.values(IMAGES), pixels[rows.first_slice + rows.slice, 32:64, 64:96])


def test_an_oblong_crop_is_stretched_to_the_square(tmp_path):
    pixels = np.zeros_like(COHORT.pixels)
    pixels[:, :, :8] = 200
    fit = fit_inputs(tmp_path, replace(COHORT, pixels=pixels), image={"crop": [0, 0, 0.5, 1]})
    images = fit.train.values(IMAGES)
    assert (images[:, :, :15] == 200).all() and not images[:, :, 17:].any()


@pytest.mark.parametrize(
    ("change", "shared"),
    [
        ({"augmentation.zoom": 0.2}, {IMAGES, CLINICAL}),
        ({"image.crop": [0, 0, 0.5, 1]}, {CLINICAL}),
        ({"model.backbone": "none"}, {CLINICAL}),
        ({"clinical.pca": 0.5}, {IMAGES}),
        ({"clinical.encoder": "logistic"}, {IMAGES}),
        ({"clinical.drop": ["Mood"]}, {IMAGES}),
    ],
    ids=lambda value: str(sorted(value)),
)
def test_variants_share_the_arrays_that_their_difference_does_not_reach(tmp_path, change, shared):
    plan = plan_of(variants={"base": {}, "other": change})
    builder = InputBuilder(plan, RunFolder.at(tmp_path))
    base, other = (builder.build(fits_of(plan, name)[0]) for name in ("base", "other"))
    same = {name for name in (IMAGES, CLINICAL) if base.train.arrays[name].values is other.train.arrays[name].values}
    assert same == shared
    assert all(one.recipe == other.recipe for one in other.inputs)

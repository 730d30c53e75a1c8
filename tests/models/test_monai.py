"""A network from MONAI, as docs/own-model.md shows it."""

import re

import numpy as np
import pytest
from in_process import sweep_in_process
from sweep_fixtures import ROOT

from alzray.cohort.synthetic import synthetic_cohort
from alzray.explain.variant import explain_variant
from alzray.inference.predict import SeedModels
from alzray.launch import Request
from alzray.terminal import make_console

SMALL = (
    "synthetic.subjects=30",
    "allow=[Memory]",
    "evaluation.folds=1",
    "image.resolution=9",
    "training.epochs=1",
    "model.options.blocks=[1,1]",
)


@pytest.mark.slow
def test_the_pages_monai_network_is_trained_saved_and_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/own-model.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"^# sweeps/(dense\.\w+)\n(.*?)^```$", page, re.M | re.S):
        (tmp_path / name).write_text(content)
    outcome = sweep_in_process(Request(tmp_path / "dense.yaml", None, "run", overrides=SMALL))
    assert not outcome.failures

    run = outcome.run
    stored = run.predictions().query("variant == 'model'")
    again = SeedModels.at(str(run), "model").predict(synthetic_cohort(30)).set_index("scan").loc[stored.scan]
    np.testing.assert_allclose(again.p_AD, stored.p_AD, atol=1e-5)
    assert stored.p_AD.std() > 0
    monkeypatch.setattr("alzray.explain.variant.write_report", lambda run: None)
    explain_variant(run, "model", make_console(), shap=False)
    assert (run.figures / "gradcam_mean_model.png").exists()

"""Runs whose models have really been trained, on the synthetic cohort."""

from pathlib import Path
from unittest.mock import patch

import pytest
from in_process import sweep_in_process
from matplotlib.text import Text
from sweep_fixtures import write_cohort, write_sweep

from alzray.cohort.synthetic import PLANTED_COLUMN
from alzray.explain import explained
from alzray.launch import Request

OWN_MODELS = """
import torch
from torch import nn

class Whole(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.conv, self.head = nn.Conv2d(1, 4, 8, stride=8), nn.Linear(4 + shape.clinical, shape.classes)

    def forward(self, images, clinical):
        return self.head(torch.cat([self.conv(images).mean((2, 3)), clinical], 1))

class Split(Whole):
    def forward_features(self, images, clinical):
        return self.conv(images)

    def forward_head(self, features, clinical):
        return self.head(torch.cat([features.mean((2, 3)), clinical], 1))
"""
ONE_SPLIT = {"folds": 1, "test_fraction": 0.3}


def trained(folder, cohort=None, **sections):
    with patch("alzray.pipeline.write_report"), patch("alzray.pipeline.show_tables"):
        outcome = sweep_in_process(
            Request(write_sweep(folder, allow=[PLANTED_COLUMN], **sections), cohort, str(folder / "run"))
        )
    assert not outcome.failures
    return outcome.run


@pytest.fixture(autouse=True)
def without_the_reports_own_figures():
    with patch.dict("alzray.report.figures.catalogue.FIGURES", clear=True):
        yield


@pytest.fixture
def words(monkeypatch):
    """The text on each figure, by its path in the run folder."""
    found, save = {}, explained.save_figure

    def spy(figure, folder, name, stamp):
        save(figure, folder, name, stamp)
        text = " ".join(one.get_text() for one in figure.findobj(Text))
        found[f"{Path(folder.root).name}/{name}"] = " ".join(text.split())

    monkeypatch.setattr(explained, "save_figure", spy)
    monkeypatch.setattr("alzray.explain.shapley.MOST_SUBJECTS", 6)
    return found


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return lambda **sections: trained(tmp_path_factory.mktemp("trained"), evaluation=ONE_SPLIT, **sections)


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """`fused` has AlzFusionNet's parts: PCA, dense layers and concatenation."""
    folder = tmp_path_factory.mktemp("explained")
    (folder / "explained_models.py").write_text(OWN_MODELS)
    brief = {"training.epochs": 1}
    variants = {
        "image": {"model.fusion": "none"},
        "fused": {"clinical.pca": 0.95},
        "late": {"model.fusion": "late", "clinical.encoder": "logistic"} | brief,
        "table w/o <scan>": {"model.backbone": "none"} | brief,
        "whole": {"model.network": "explained_models:Whole", "clinical.drop": ["Age", "Mood", "Weight"]} | brief,
        "split": {"model.network": "explained_models:Split"} | brief,
    }
    return trained(
        folder, variants=variants, evaluation=ONE_SPLIT, training={"epochs": 6}, quick={"training.epochs": 6}
    )


@pytest.fixture(scope="session")
def large_image_run(tmp_path_factory):
    """Its last feature map has 7 × 7 cells, as the papers' networks have."""
    return trained(
        tmp_path_factory.mktemp("large"),
        variants={"image": {"model.fusion": "none"}},
        evaluation=ONE_SPLIT,
        training={"lr": 1e-3, "schedule": "cosine"},
        quick={"image.size": 112, "training.epochs": 14},
    )


@pytest.fixture(scope="session")
def neuronet_run(tmp_path_factory):
    """NeuroNet-AD's parts on a very small ResNet, trained on a cohort on disk."""
    folder = tmp_path_factory.mktemp("neuronet")
    return trained(
        folder,
        write_cohort(folder / "cohort", subjects=50),
        model={"backbone": "test_resnet", "cbam": True, "fusion": "mgca", "embedding": 16},
        clinical={"encoder": "text", "select": 3},
        evaluation=ONE_SPLIT,
        variants={
            "full": {"label": "NeuroNet-AD"},
            "no_cbam": {"model.cbam": False},
            "vit": {"model.backbone": "test_vit", "model.cbam": False, "model.fusion": "none"},
        },
    )

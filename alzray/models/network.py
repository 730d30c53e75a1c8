"""The one network that every built-in model is a setting of: backbone, clinical branch, fusion, head.

NeuroNet-AD is ResNet-18 with CBAM, the text encoder and MGCA. AlzFusionNet is EfficientNet-B7, the dense encoder
and concatenation. The image baselines have no fusion.
"""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from alzray.config.recipe import Recipe
from alzray.models.encoders import ENCODERS, Logits, Tokens
from alzray.models.frozen import FrozenBackbone
from alzray.models.fusions import make_fusion
from alzray.models.shape import Shape
from alzray.models.starting_weights import Weights, make_backbone


class MultimodalNetwork(nn.Module):
    shortcut: Tensor | None  # the weight with which a regression's logits pass by the head

    def __init__(self, recipe: Recipe, shape: Shape, pretrained: Weights | None = None) -> None:
        super().__init__()
        settings = recipe.model
        self.backbone = make_backbone(recipe, shape.size, pretrained)
        if settings.cbam:
            self.backbone.add_cbam()
        self.encoder = ENCODERS[recipe.clinical.encoder](shape.clinical, recipe) if recipe.uses_clinical else None
        self.fusion = make_fusion(settings, self.backbone, self.encoder.width) if self.encoder else None

        widths = ((self.fusion or self.backbone).width, *settings.hidden, shape.classes)
        layers = [(nn.Dropout(settings.dropout), nn.Linear(*pair), nn.ReLU()) for pair in pairwise(widths)]
        self.head = nn.Sequential(*[part for layer in layers for part in layer][:-1])

        # A random head would scramble a fitted regression. So the answer starts as the regression's, and the head
        # learns what to add to it. Late fusion adds the two itself.
        has_regression = isinstance(self.encoder, Logits)
        # A linear head on frozen features has no symmetry to break, and would take epochs to forget a random start.
        is_linear_probe = isinstance(self.backbone, FrozenBackbone) and not (
            self.backbone.trained_layers or settings.hidden
        )
        if has_regression or is_linear_probe:
            for weight in self.head[-1].parameters():
                nn.init.zeros_(weight)
        self.register_buffer("shortcut", torch.ones(()) if has_regression and settings.fusion != "late" else None)

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        tokens = self._tokens(clinical)
        return self.classify(self.backbone.pool(self._features(images, tokens)), tokens)

    def forward_features(self, images: Tensor, clinical: Tensor) -> Tensor:
        """The last feature map, which Grad-CAM explains."""
        return self._features(images, self._tokens(clinical))

    def forward_head(self, features: Tensor, clinical: Tensor) -> Tensor:
        return self.classify(self.backbone.pool(features), self._tokens(clinical))

    def classify(self, pooled: Tensor, tokens: Tokens | None) -> Tensor:
        if not (self.fusion and tokens):
            return self.head(pooled)
        logits = self.fusion.decide(self.head(self.fusion.join(pooled, tokens)), tokens)
        return logits if self.shortcut is None else logits + self.shortcut * tokens.pooled()

    def _tokens(self, clinical: Tensor) -> Tokens | None:
        return self.encoder(clinical) if self.encoder else None

    def _features(self, images: Tensor, tokens: Tokens | None) -> Tensor:
        guide = partial(self.fusion.guide, tokens=tokens) if self.fusion and tokens else None
        return self.backbone.forward_features(images, guide)

"""The one network that every built-in model is a setting of: backbone, clinical branch, fusion, head.

NeuroNet-AD is ResNet-18 with CBAM, the text encoder and MGCA. AlzFusionNet is EfficientNet-B7, the dense encoder
and concatenation. The image baselines have no fusion.
"""

from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from alzray.config.recipe import Recipe
from alzray.models.encoders import ENCODERS, Logits, Tokens
from alzray.models.fusions import make_fusion
from alzray.models.padding import IgnoringPadding, real_slices
from alzray.models.pooling import POOLINGS
from alzray.models.shape import Shape, sides_of
from alzray.models.starting_weights import Weights, make_backbone


class MultimodalNetwork(nn.Module):
    shortcut: Tensor | None  # the weight with which a regression's logits pass by the head

    def __init__(self, recipe: Recipe, shape: Shape, pretrained: Weights | None = None) -> None:
        super().__init__()
        settings = recipe.model
        self.backbone = make_backbone(recipe, sides_of(recipe, shape.image), pretrained)
        if settings.cbam:
            self.backbone.add_cbam()
        takes_bags = recipe.uses_images and recipe.image.input == "bag"
        self.pooling = POOLINGS[settings.pooling](self.backbone.width) if takes_bags else None
        self.padded = shape.padded
        self.encoder = ENCODERS[recipe.clinical.encoder](shape.clinical, recipe) if recipe.uses_clinical else None
        self.fusion = make_fusion(settings, self.backbone, self.encoder.width) if self.encoder else None

        widths = ((self.fusion or self.backbone).width, *settings.hidden, shape.classes)
        layers = [(nn.Dropout(settings.dropout), nn.Linear(*pair), nn.ReLU()) for pair in pairwise(widths)]
        self.head = nn.Sequential(*[part for layer in layers for part in layer][:-1])

        # A random head would scramble a fitted regression. So the answer starts as the regression's, and the head
        # learns what to add to it. Late fusion adds the two itself.
        has_regression = isinstance(self.encoder, Logits)
        # A linear head on fixed features has no symmetry to break, and would take epochs to forget a random start.
        has_fixed_features = recipe.uses_images and not any(one.requires_grad for one in self.backbone.parameters())
        is_linear_probe = has_fixed_features and not settings.hidden
        if has_regression or is_linear_probe:
            for weight in self.head[-1].parameters():
                nn.init.zeros_(weight)
        self.register_buffer("shortcut", torch.ones(()) if has_regression and settings.fusion != "late" else None)

    def forward(self, images: Tensor, clinical: Tensor) -> Tensor:
        tokens = self._tokens(clinical)
        return self.classify(self.image_vector(images, tokens), tokens)

    def forward_features(self, images: Tensor, clinical: Tensor) -> Tensor:
        """The last feature map, which Grad-CAM explains. A bag has one for each slice, and zeros for padding."""
        tokens = self._tokens(clinical)
        if not self.pooling:
            return self._features(images, tokens)
        features = self._slice_features(images, tokens)
        return (features.movedim(0, -1) * real_slices(images).flatten()).movedim(-1, 0).unflatten(0, images.shape[:2])

    def forward_head(self, features: Tensor, clinical: Tensor) -> Tensor:
        if self.pooling:
            real = real_slices(features)
            pooled = self.pooling(self._slice_vectors(features.flatten(0, 1), real), real)
        else:
            pooled = self.backbone.pool(features)
        return self.classify(pooled, self._tokens(clinical))

    def image_vector(self, images: Tensor, tokens: Tokens | None) -> Tensor:
        """(batch, width), for `classify`."""
        if not self.pooling:
            return self.backbone.pool(self._features(images, tokens))
        real = real_slices(images)
        with IgnoringPadding(real.flatten()) if self.padded and self.training else nullcontext():
            vectors = self._slice_vectors(self._slice_features(images, tokens), real)
        return self.pooling(vectors, real)

    def slice_shares(self, bags: Tensor, clinical: Tensor) -> Tensor:
        """(batch, slices): the part that the pooling gives each slice."""
        assert self.pooling
        real = real_slices(bags)
        return self.pooling.shares(self._slice_vectors(self._slice_features(bags, self._tokens(clinical)), real), real)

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

    def _slice_features(self, bags: Tensor, tokens: Tokens | None) -> Tensor:
        """With a row for each slice of each bag."""
        return self._features(bags.flatten(0, 1), tokens.repeated(bags.shape[1]) if tokens else None)

    def _slice_vectors(self, features: Tensor, real: Tensor) -> Tensor:
        return self.backbone.pool_slices(features, real.flatten()).unflatten(0, real.shape)

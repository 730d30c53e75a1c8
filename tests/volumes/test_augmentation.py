import pytest
import torch

from alzray.config.recipe import NO_AUGMENTATION
from alzray.inputs.augmentation import augment_volumes

SPACING = (1.0, 2.0, 3.0)
SHAPE = (48, 22, 16)
PLACES = torch.stack(
    torch.meshgrid(
        *((torch.arange(side) - (side - 1) / 2) * size for side, size in zip(SHAPE, SPACING, strict=True)),
        indexing="ij",
    ),
    dim=-1,
)
START = torch.tensor([9.0, -5.0, 4.0])  # mm from the centre


def balls(**settings):
    """Augmented copies of one ball."""
    ball = (-((PLACES - START) ** 2).sum(-1) / 18).exp()
    torch.manual_seed(0)
    return augment_volumes(ball.expand(24, 1, *SHAPE), NO_AUGMENTATION.model_copy(update=settings), SPACING)[:, 0]


def centres(volumes):
    return (volumes[..., None] * PLACES).sum((1, 2, 3)) / volumes.sum((1, 2, 3))[:, None]


@pytest.mark.parametrize(("setting", "axis"), [("horizontal_flip", 0), ("vertical_flip", 2)])
def test_a_flip_mirrors_some_volumes_along_its_own_axis(setting, axis):
    plain = balls()[0]
    mirrored = [torch.equal(one, plain.flip(axis)) for one in balls(**{setting: True}) if not torch.equal(one, plain)]
    assert all(mirrored) and 4 < len(mirrored) < 20


def test_a_rotation_keeps_distances_in_millimetres_on_an_anisotropic_grid():
    turned = balls(rotation=90)
    found = centres(turned)
    assert found.norm(dim=1).tolist() == pytest.approx([START.norm().item()] * 24, abs=0.2)
    assert found.std(dim=0).min() > 2
    assert turned.sum((1, 2, 3)).tolist() == pytest.approx([balls()[0].sum().item()] * 24, rel=0.03)


def test_zoom_shift_and_brightness_stay_within_their_settings():
    zoomed = centres(balls(zoom=0.2))
    scales = zoomed[:, :1] / START[0]
    assert 0.79 < scales.min() < 0.9 and 1.1 < scales.max() < 1.21
    assert ((zoomed - scales * START).abs() < torch.tensor(SPACING) / 2).all()  # to the nearest voxel
    shares = (centres(balls(shift=0.1)) - START) / (torch.tensor(SHAPE) * torch.tensor(SPACING))
    assert (shares.abs().amax(dim=0) > 0.07).all() and (shares.abs() < 0.1 + 0.5 / torch.tensor(SHAPE)).all()
    gains = balls(intensity=0.3).sum((1, 2, 3)) / balls()[0].sum()
    assert 0.7 <= gains.min() < 0.85 and 1.15 < gains.max() <= 1.3

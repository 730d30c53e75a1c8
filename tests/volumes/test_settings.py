import pytest
from sweep_fixtures import ROOT, SWEEPS

from alzray.config.recipe import Recipe
from alzray.config.sweep_file import changed, read_sweep
from alzray.errors import InputError


def recipes(*overrides, quick=False):
    sweep = read_sweep(SWEEPS / "ablation.yaml", overrides=overrides, quick=quick, cohort=ROOT)
    return [variant.recipe for variant in sweep.variants.values()]


def test_either_setting_alone_runs_the_ablation_in_3d():
    by_input = recipes("image.input=volume")
    assert by_input == recipes("model.backbone=resnet18_3d")
    assert all(one.uses_volumes and one.model.backbone == "resnet18_3d" for one in by_input)


@pytest.mark.parametrize(
    ("overrides", "resolution"), [((), 6), (("image.crop=hippocampi",), 3), (("image.resolution=8",), 8)]
)
def test_quick_makes_volumes_coarser_and_never_finer(overrides, resolution):
    assert {one.image.resolution for one in recipes("image.input=volume", *overrides, quick=True)} == {resolution}


def test_a_search_may_choose_between_slices_and_volumes():
    in_3d = changed(Recipe(), {"image.input": "volume"}, "search")
    assert in_3d.model.backbone == "resnet18_3d"
    assert changed(in_3d, {"image.input": "slice"}, "search").model.backbone == "resnet18.tv_in1k"
    assert changed(Recipe(), {"model.backbone": "cnn3d"}, "search").uses_volumes


def test_settings_of_another_input_do_not_make_another_model():
    assert Recipe(image={"resolution": 3}, model={"pooling": "attention"}).effective() == Recipe().effective()
    volume = {"input": "volume"}
    assert Recipe(image=volume | {"size": 64}).effective() == Recipe(image=volume).effective()
    assert Recipe(image=volume | {"resolution": 3}).effective() != Recipe(image=volume).effective()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"image.crop": "hippocampi"}, "does not suit a slice"),
        ({"image.input": "volume", "image.crop": [0, 0, 1, 1]}, "does not suit a volume"),
        ({"image.input": "volume", "image.crop": [10, 0, 0, -10, 9, 9]}, "is empty"),
        ({"image.crop": "hippocampus"}, "is no crop"),
        ({"image.input": "bag", "model.backbone": "cnn3d"}, "takes volumes"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        changed(Recipe(), settings, "sweep")

import pytest
from sweep_fixtures import SWEEPS

from alzray.config.sweep_file import read_sweep
from alzray.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides, quick=False):
        path = tmp_path / "s.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sweep(path, quick=quick, overrides=overrides, cohort=tmp_path)

    return read


def test_a_variant_is_the_base_with_dotted_or_nested_changes(read):
    sweep = read("training: {lr: 1e-3}\nvariants:\n  a:\n  lr_0.1: {training.lr: 0.1}\n  b: {model: {cbam: yes}}")
    assert [(v.recipe.training.lr, v.recipe.model.cbam) for v in sweep.variants.values()] == [
        (1e-3, False),
        (0.1, False),
        (1e-3, True),
    ]
    assert (
        list(sweep.variants) == [row.variant for row in sweep.settings.tables["results"].rows] == ["a", "lr_0.1", "b"]
    )


def test_set_wins_over_quick_which_wins_over_a_variant(read):
    text = "variants:\n  a: {training.epochs: 50, image.size: 128}"
    recipe = read(text, "training.epochs=7", quick=True).variants["a"].recipe
    assert (recipe.training.epochs, recipe.image.size) == (7, 64)
    assert read(text, quick=True).variants["a"].note == "quick replaces its own training.epochs and image.size"
    assert read("image.size: 32", quick=True).variants["model"].recipe.image.size == 32


def test_set_never_makes_a_row_lie(read):
    sweep = read("variants:\n  a:\n  two: {model.heads: 2}", "model.heads=8")
    assert [variant.recipe.model.heads for variant in sweep.variants.values()] == [8, 2]
    assert "two" in sweep.notes[0]
    assert read("variants:\n  a:", "variants.a.model.heads=1").variants["a"].recipe.model.heads == 1


def test_a_swap_under_quick_is_noted_in_the_row():
    variants = read_sweep(SWEEPS / "alzfusionnet.yaml", quick=True).variants
    assert variants["fused"].note == "efficientnet_b0 in place of tf_efficientnet_b7"
    assert variants["alexnet"].note == "frozen random weights"


def test_a_quick_run_lists_what_it_changes_and_keeps_the_warm_ups_share(read):
    (note,) = read_sweep(SWEEPS / "alzfusionnet.yaml", quick=True).notes
    assert "training.lr: 0.003;" in note and "model.weights: random (alexnet)" in note and "text_model" not in note
    (variant,) = read("training: {epochs: 30, warmup: 5}", quick=True).variants.values()
    assert (variant.recipe.training.epochs, variant.recipe.training.warmup) == (3, 0.5)


def test_a_papers_quick_recipe_asks_nothing_of_a_model_of_ones_own(read):
    sweep = read(f"extends: {SWEEPS / 'alzfusionnet.yaml'}\nvariants: {{mine: {{model.network: 'a:B'}}}}")
    assert sweep.variants["mine"].recipe.training.backbone_lr is None


def test_extends_merges_and_paths_stay_relative_to_their_own_file(read, tmp_path):
    (tmp_path / "base/weights").mkdir(parents=True)
    (tmp_path / "base/b.yaml").write_text("task: {x: [NC], y: [AD]}\nmodel: {cbam: true, weights: weights}")
    sweep = read("extends: base/b.yaml\ntask: {p: [NC], q: [MCI]}\nmodel.dropout: 0")
    assert sweep.settings.task == {"p": ["NC"], "q": ["MCI"]}
    assert (sweep.base.model.cbam, sweep.base.model.dropout) == (True, 0)
    assert sweep.base.model.weights == str(tmp_path / "base/weights")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(read, encoding):
    text = "variants:\n  a: {label: ~Größe}\n"
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: nc_vs_ad\ntrainig: {lr: 1}", r"line 2: unknown key 'trainig'. Did you mean 'training'"),
        ("training:\n  lr: 1\n  epoch: 3", r"line 3: unknown key 'training.epoch'. Did you mean 'epochs'"),
        ("variants:\n  a:\n  b: {heads: 2}", r"line 3: .*Did you mean 'model.heads'"),
        ("variants:\n  a:\n    model: {fusion: mgca, heads: 3}", r"line 3: .*3 heads do not divide .* 1, 2, 4, 8"),
        ("variants:\n  a:\n  a:", r"line 3: 'a' is already on line 2"),
        ("model: {heads: 2}\nmodel.heads: 4", r"line 2: model.heads is also set at .*line 1"),
        ("variants:\n  a: {evaluation.folds: 3}", r"line 2: 'evaluation' holds for the whole sweep"),
        ("model.heads: 4\nmodel: 2", r"line 2: model is also set at .*line 1"),
        ("variants:\n  a: {quick: true}", r"line 2: variants.a.quick is True"),
        ("training: {lr: fast}", r"line 1: training.lr is 'fast'"),
        ("training: {lr: .nan}", r"training.lr is"),
        ("variants:\n  full:\ntables:\n  t:\n    rows: [ful]", r"line 5: .*Did you mean 'full'"),
        ("tables:\n  ../t: {rows: [model]}", r"cannot name a table"),
        ("variants:\n  majority:", r"cannot name a variant"),
        ("variants: [a, b]", r"line 1: variants is"),
        ("model:\n\theads: 2", r"line 2: not valid YAML"),
        ("extends: s.yaml", r"extends itself"),
        ("", r"holds no settings"),
        ("a: " + "[" * 5000 + "]" * 5000, r"nests deeper than 20"),
        ("a: &a [*a]", r"nests deeper than 20"),
        ("l0: &l0 [x]\n" + "".join(f"l{i + 1}: &l{i + 1} [{f'*l{i},' * 9}]\n" for i in range(9)), r"expands to over"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_the_place_and_the_fix(read, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(text)
    assert "s.yaml" in str(error.value)


@pytest.mark.parametrize("override", ["training.lr", "training.rate=1", "training.lr=-1", "variants.ful.training.lr=1"])
def test_a_bad_override_is_named(read, override):
    with pytest.raises(InputError, match=f"--set {override}"):
        read("task: nc_vs_ad", override)


@pytest.mark.parametrize("path", sorted(SWEEPS.glob("*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("quick", [False, True])
def test_the_shipped_sweeps_are_valid(path, quick):
    assert read_sweep(path, quick=quick, cohort=SWEEPS).variants


def test_the_ablation_has_the_papers_settings():
    full = read_sweep(SWEEPS / "ablation.yaml", cohort=SWEEPS).variants["full"].recipe
    assert (full.image.size, full.training.batch_size, full.training.epochs, full.training.lr) == (224, 16, 200, 1e-3)
    assert (full.model.heads, full.clinical.select, full.clinical.encoder, full.model.cbam) == (4, 5, "text", True)


def test_the_options_of_a_users_fusion_can_be_tuned(read):
    sweep = read("tune: {model.options.width: [2, 4]}\nvariants:\n  stock:\n  own: {model.fusion: 'mine:Gate'}")
    assert [variant.grid for variant in sweep.variants.values()] == [{}, {"model.options.width": [2, 4]}]

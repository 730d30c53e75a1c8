"""A sweep file, `--quick` and `--set` → a Sweep."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from alzray.config.factorial import Factorial, with_cells
from alzray.config.grid import Values, read_grid
from alzray.config.layers import TUNE, Keys, Layer, is_section
from alzray.config.recipe import RANDOM, Recipe
from alzray.config.sweep import (
    AUTOMATIC_ROWS,
    FIRST_SEEDS,
    RowSettings,
    Searched,
    Sweep,
    SweepSettings,
    TableSettings,
    Variant,
)
from alzray.config.task_setting import defaults_for
from alzray.digest import digest
from alzray.errors import InputError, suggest
from alzray.yamlfile import YamlFile, parse_yaml, read_yaml, validate

MAX_VARIANTS = 1000
OF_A_DICT = Path("sweep")  # the file that a dict stands for, in the working directory
QUICK_SIZE = 64
QUICK_RESOLUTION = 6.0  # mm. A cropped volume gets half of it
QUICK_EPOCHS = 3
QUICK_TEXT_MODEL = "google/bert_uncased_L-2_H-128_A-2"
QUICK = {"image.size": QUICK_SIZE, "training.epochs": QUICK_EPOCHS, "clinical.text_model": QUICK_TEXT_MODEL}
SEEDS = ("evaluation", "seeds")  # the one setting of the whole sweep that `quick` may change
TABLE_NAME = re.compile(r"\w[\w-]*")
SECTIONS = tuple(Recipe.model_fields)
WHOLE_SWEEP = tuple(SweepSettings.model_fields)


def read_sweep(
    source: Path | Mapping[str, Any], *, quick: bool = False, overrides: Sequence[str] = (), cohort: Path | None = None
) -> Sweep:
    """Without a cohort, here or in the file, the sweep is a quick one on the synthetic cohort."""
    commanded = Layer()
    for override in overrides:
        commanded |= _override(override)
    if cohort:
        commanded |= Layer.of({"cohort": str(cohort.resolve())}, lambda _: "--cohort")
    file = _as_file(source) if isinstance(source, Mapping) else read_yaml(source)
    path = file.path
    in_file = _with_extended(file, ())
    for name in commanded.below("variants").names():
        if name not in (known := in_file.below("variants").names()):
            raise InputError(
                f"{commanded.where(['variants', name])}: {path} has no variant {name!r}. {suggest(name, known)}"
            )
    written = in_file.overridden_by(commanded)
    quick = quick or not written.values.get(("cohort",))
    _refuse_unknown(written, (*SECTIONS, *WHOLE_SWEEP, "variants", "quick"))
    quick_recipe = written.below("quick").where_keys(lambda keys: keys != SEEDS)
    _refuse_unknown(quick_recipe, SECTIONS)
    for keys, value in written.values.items():
        if is_section(keys) and value != {}:
            raise InputError(f"{written.origins[keys]}: {'.'.join(keys)} is {value!r}. Give it lines of `key: value`.")
    task = written.where_keys(lambda keys: keys[0] == "task").nested().get("task")
    written, factorial = with_cells(written)
    unset = Layer.of(defaults_for(task), lambda _: str(path))
    written |= unset.where_keys(lambda keys: keys not in written.values and written.values.get(keys[:1], {}) == {})

    base = written.where_keys(lambda keys: keys[0] in SECTIONS)
    shrink = Layer.of(QUICK, lambda _: "--quick") | quick_recipe if quick else None
    names = written.below("variants").names() or ["model"]
    if len(names) > MAX_VARIANTS:
        raise InputError(f"{path} has {len(names):,} variants, and the limit is {MAX_VARIANTS:,}. Split the sweep.")
    base_recipe = validate(Recipe, base.nested(), base.where)
    variants = {name: _variant(name, base, written, _sparing(shrink, name, factorial), commanded) for name in names}

    layer = written.where_keys(lambda keys: keys[0] in WHOLE_SWEEP)
    if quick and SEEDS not in commanded.values:
        layer |= written.below("quick").where_keys(lambda keys: keys == SEEDS)
    auto_seeds = layer.values.get(SEEDS) == "auto"
    if auto_seeds:
        layer |= Layer({SEEDS: list(range(FIRST_SEEDS))})
    settings = validate(SweepSettings, layer.nested(), layer.where)
    _check_design(settings, factorial, auto_seeds, layer)
    _check_names(settings, variants, layer)
    if not settings.tables:
        settings = settings.model_copy(update={"tables": {"results": _table_of_all(variants)}})
    notes = (*_quick_changes(variants), *_unreached(commanded, written, shrink))
    return Sweep(path.stem, path, settings, base_recipe, variants, quick, notes, factorial, auto_seeds)


def changed(recipe: Recipe, settings: Mapping[str, Any], origin: str) -> Recipe:
    """A recipe with some dotted settings replaced."""
    changes = Layer.of(settings, lambda _: origin)
    _refuse_unknown(changes, SECTIONS)
    if recipe.model.estimator and not changes.values.get(("model", "estimator"), True):
        raise InputError(f"{origin}: an estimator keeps no network's settings. Start from a variant that is a network.")
    base = recipe.model_dump()
    if recipe.image.input == "slice":  # as the default, it gives way to a 3-D backbone
        del base["image"]["input"]
    if recipe.model.backbone == "resnet18_3d" and ("image", "input") in changes.values:
        base["model"]["backbone"] = "resnet18.tv_in1k"  # which is 3-D again for volumes
    return validate(Recipe, (Layer.of(base, lambda _: origin) | changes).nested(), lambda _: origin)


def with_searched(variant: Variant, values: Values) -> Variant:
    """A variant with the values that a search has chosen, which it then does not tune."""
    started_from = variant.searched.recipe or digest(variant.recipe)
    return replace(
        variant,
        recipe=changed(variant.recipe, values, "search.space"),
        grid={setting: own for setting, own in variant.grid.items() if setting not in values},
        selected=True,
        searched=Searched(values=variant.searched.values | values, recipe=started_from),
    )


def _as_file(content: Mapping[str, Any]) -> YamlFile:
    """By way of text, so that a dict has a file's limits and types: tuples, paths and NumPy's values become plain."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, range):
            return list(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        text = json.dumps(content, default=plain, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{OF_A_DICT}: the dict is not laid out like a sweep file: {error}.") from None
    return YamlFile(OF_A_DICT, parse_yaml(text, str(OF_A_DICT)), {})


def _with_extended(file: YamlFile, children: tuple[Path, ...]) -> Layer:
    path = file.path
    if path.resolve() in children:
        raise InputError(f"{path} extends itself, through {children[-1]}. Remove one `extends`.")
    content = dict(file.content)
    parent = content.pop("extends", None)
    layer = _anchored(Layer.of(content, file.where), path.parent)
    if parent is None:
        return layer
    if not isinstance(parent, str) or not (path.parent / parent).is_file():
        raise InputError(f"{file.where(['extends'])}: {parent!r} is not a file. Give a path relative to this one.")
    inherited = _with_extended(read_yaml(path.parent / parent), (*children, path.resolve()))
    if SEEDS in layer.values:  # a file that names its seeds keeps them, unless its own `quick` says otherwise
        inherited = inherited.where_keys(lambda keys: keys != ("quick", *SEEDS))
    return inherited.overridden_by(layer)


def _override(text: str) -> Layer:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: write KEY=VALUE, as in --set training.lr=1e-4.")
    origin = f"--set {text}"
    return _anchored(Layer.of({key.strip(): parse_yaml(value, origin)}, lambda _: origin), Path())


def _anchored(layer: Layer, folder: Path) -> Layer:
    """Paths are relative to the file that gives them."""
    values = dict(layer.values)
    for keys, value in values.items():
        if (keys[0] == "factors" or TUNE in keys[:3]) and isinstance(value, list):
            values[keys] = [_anchored_value(keys, level, folder) for level in value]
        else:
            values[keys] = _anchored_value(keys, value, folder)
    return Layer(values, layer.origins)


def _anchored_value(keys: Keys, value: Any, folder: Path) -> Any:
    if not isinstance(value, str) or "://" in value or value in (RANDOM, "imagenet"):
        return value
    path = folder / os.path.expanduser(value)  # noqa: PTH111  (Path raises on "~text")
    may_be_path = keys[-2:] in (("model", "weights"), ("clinical", "text_model"))
    if keys in (("cohort",), ("evaluation", "splits")) or (may_be_path and path.exists()):
        return str(path.resolve())
    return value


def _refuse_unknown(layer: Layer, allowed: Sequence[str]) -> None:
    for name in layer.names():
        if name in allowed:
            continue
        if name in WHOLE_SWEEP:
            raise InputError(f"{layer.where([name])}: {name!r} holds for the whole sweep. Set it at the top level.")
        sections = {section: getattr(Recipe(), section) for section in SECTIONS}
        homes = [f"{section}.{name}" for section, settings in sections.items() if name in type(settings).model_fields]
        advice = f"Did you mean {homes[0]!r}?" if homes else suggest(name, [*allowed, "extends"])
        raise InputError(f"{layer.where([name])}: unknown key {name!r}. {advice}")


def _variant(name: str, base: Layer, written: Layer, shrink: Layer | None, commanded: Layer) -> Variant:
    if name in AUTOMATIC_ROWS or not name.strip() or name[0] in "=+-@" or "," in name:
        raise InputError(
            f"{written.where(['variants', name])}: {name!r} cannot name a variant. "
            "Use no comma, no formula sign in front, and no automatic row's name."
        )
    own = written.below("variants", name)
    _refuse_unknown(own, (*SECTIONS, "label", "quick", TUNE, "selected"))
    _refuse_unknown(own.below("quick"), SECTIONS)
    layer = base | own.where_keys(lambda keys: keys[0] in SECTIONS)
    full = validate(Recipe, layer.nested(), layer.where)
    if full.model.estimator and own.values.get(("model", "network")):
        raise InputError(
            f"{own.where(['model', 'network'])}: {name!r} also has the estimator {full.model.estimator}, which would "
            "take the network's place. Add `model.estimator: null`."
        )
    recipe = full
    lost: list[str] = []
    if shrink:
        if full.model.network:  # which need not have a `backbone`
            shrink = shrink.where_keys(lambda keys: keys != ("training", "backbone_lr"))
        if full.model.estimator:  # it is quick as it is, but for its images
            shrink = shrink.where_keys(lambda keys: keys[0] != "training" and keys != ("model", "freeze"))
        shrink = _coarser_volumes(full) | shrink | own.below("quick")
        layer |= _only_smaller(shrink, full) | commanded.where_keys(lambda keys: keys in shrink.values)
        layer |= commanded.below("variants", name).where_keys(lambda keys: keys[0] in SECTIONS)
        layer |= _shorter_warmup(layer, full)
        recipe = validate(Recipe, layer.nested(), layer.where)
        unforeseen = (keys for keys in own.values if keys[0] in SECTIONS and ("quick", *keys) not in own.values)
        lost = [".".join(keys) for keys in unforeseen if layer.values.get(keys) != own.values[keys]]
        lost = [setting for setting in lost if setting != "training.warmup"]
        own |= own.below("quick")
    tuned = written.where_keys(lambda keys: keys[0] == TUNE).overridden_by(own)
    searched = []
    if written.values.get(("search", "variant")) == name:
        searched = written.below("search", "space").names()
    grid = read_grid(tuned, recipe, searched, partial(changed, recipe))
    selected = own.values.get(("selected",), False)
    if not isinstance(selected, bool):
        raise InputError(f"{own.where(['selected'])}: `selected` is {selected!r}. Write true or false.")
    label = str(own.values.get(("label",)) or name)
    return Variant(name, label, recipe, full, _note(recipe, full, lost), grid, selected)


def _sparing(shrink: Layer | None, name: str, factorial: Factorial | None) -> Layer | None:
    """--quick leaves the factors alone, or their cells would be one model and their effects exactly 0."""
    if shrink is None or factorial is None or name not in factorial.cells:
        return shrink
    return shrink.where_keys(lambda keys: ".".join(keys) not in factorial.levels)


def _shorter_warmup(quick: Layer, full: Recipe) -> Layer:
    """It keeps its share of the epochs, unless `quick` has its own."""
    epochs = quick.values.get(("training", "epochs"))
    warmup = full.training.warmup
    if not warmup or not isinstance(epochs, int) or quick.values[("training", "warmup")] != warmup:
        return Layer()
    return Layer.of({"training.warmup": warmup * epochs / full.training.epochs}, lambda _: "--quick")


def _coarser_volumes(full: Recipe) -> Layer:
    resolution = QUICK_RESOLUTION / 2 if full.image.crop else QUICK_RESOLUTION
    if not full.uses_volumes or (full.image.resolution or 0) >= resolution:
        return Layer()
    return Layer.of({"image.resolution": resolution}, lambda _: "--quick")


def _only_smaller(shrink: Layer, full: Recipe) -> Layer:
    """--quick never makes a recipe larger, nor asks for a download that the recipe avoids."""
    already: dict[Keys, bool] = {
        ("image", "size"): full.image.size < QUICK_SIZE,
        ("training", "epochs"): full.training.epochs < QUICK_EPOCHS,
        ("clinical", "text_model"): full.clinical.text_model == RANDOM or Path(full.clinical.text_model).is_dir(),
    }
    return shrink.where_keys(lambda keys: not (already.get(keys) and shrink.origins[keys] == "--quick"))


def _note(recipe: Recipe, full: Recipe, lost: list[str]) -> str:
    notes = [f"quick replaces its own {' and '.join(lost)}"] if lost else []
    if recipe.model.backbone != full.model.backbone:
        notes.append(f"{recipe.model.backbone} in place of {full.model.backbone}")
    if recipe.uses_images and not recipe.model.network and recipe.model.weights == RANDOM:
        notes.append("random weights" if recipe.model.freeze in (None, "most") else "frozen random weights")
    if recipe.uses_text and recipe.clinical.text_model == RANDOM:
        notes.append("untrained text encoder")
    return ", ".join(notes)


def _quick_changes(variants: dict[str, Variant]) -> Iterator[str]:
    """Each setting that --quick changes, and where that is not so for every variant, for which."""
    names_by_change: dict[str, list[str]] = {}
    for name, variant in variants.items():
        full = variant.written.model_dump(mode="json")
        for section, settings in _settings_in_use(variant.recipe).items():
            for key, value in settings.items():
                if value != full[section][key]:
                    names_by_change.setdefault(f"{section}.{key}: {'null' if value is None else value}", []).append(
                        name
                    )
    changes = [
        change if len(names) == len(variants) else f"{change} ({', '.join(names)})"
        for change, names in names_by_change.items()
    ]
    if changes:
        yield f"--quick sets {'; '.join(changes)}."


def _settings_in_use(recipe: Recipe) -> dict[str, dict[str, Any]]:
    given = recipe.model_dump(mode="json")
    settings = {section: {key: given[section][key] for key in keys} for section, keys in recipe.effective().items()}
    if recipe.uses_images:
        settings["model"]["weights"] = recipe.model.weights
    if recipe.uses_text:
        settings["clinical"]["text_model"] = recipe.clinical.text_model
    return settings


def _unreached(commanded: Layer, written: Layer, shrink: Layer | None) -> tuple[str, ...]:
    """--set changes the base. A variant that differs in that very setting keeps its value, or its row would lie."""
    variants = written.below("variants")
    searched = written.below("search", "space").names()
    replaced = [".".join(keys) for keys in (commanded | (shrink or Layer())).values]
    notes = [f"The search chooses {key}, whatever --quick or --set says." for key in searched if key in replaced]
    for keys in commanded.values:
        keepers = [name for name in variants.names() if {(name, *keys), (name, TUNE, *keys)} & variants.values.keys()]
        if keepers and not (shrink and keys in shrink.values):
            notes.append(f"{commanded.origins[keys]} leaves the variants that set it themselves: {', '.join(keepers)}.")
    return tuple(notes)


def _check_names(settings: SweepSettings, variants: dict[str, Variant], layer: Layer) -> None:
    known = [*variants, *AUTOMATIC_ROWS]
    for name, table in settings.tables.items():
        where = layer.where(["tables", name, "rows"])
        if not TABLE_NAME.fullmatch(name):
            raise InputError(f"{where}: {name!r} cannot name a table's files. Use letters, digits, _ and -.")
        for variant in (table.against, *(named for row in table.rows for named in (row.variant, row.against))):
            if variant is not None and variant not in known:
                raise InputError(
                    f"{where}: table {name!r} names no such variant: {variant!r}. {suggest(variant, known)}"
                )
            if variant in variants and variants[variant].recipe.is_control:
                raise InputError(f"{where}: {variant!r} is a control, and controls have their own table. Remove it.")
    if settings.search and settings.search.variant not in variants:
        variant = settings.search.variant
        raise InputError(f"{layer.where(['search', 'variant'])}: no variant {variant!r}. {suggest(variant, variants)}")


def _check_design(settings: SweepSettings, factorial: Factorial | None, auto_seeds: bool, layer: Layer) -> None:
    if factorial and settings.search and settings.search.variant in factorial.cells:
        raise InputError(
            f"{layer.where(['search', 'variant'])}: a search would change a combination of the factors, and so their "
            "effects. Search a variant of its own."
        )
    if auto_seeds and settings.protocol == "paper":
        raise InputError(
            f"{layer.where(SEEDS)}: `auto` goes by the luck of training, which the test of `protocol: paper` cannot "
            "tell. List the seeds, such as [0, 1, 2]."
        )


def _table_of_all(variants: dict[str, Variant]) -> TableSettings:
    honest = [name for name, variant in variants.items() if not variant.recipe.is_control] or ["majority"]
    return TableSettings(title="Results", rows=tuple(RowSettings(variant=name) for name in honest), against=honest[0])

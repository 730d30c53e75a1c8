"""`factors:` → a variant for every combination of levels, and the effects that those variants measure."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import PurePath
from typing import Any

from alzray.config.layers import TUNE, Layer
from alzray.errors import InputError, suggest
from alzray.yamlfile import Settings

MAX_CELLS = 256
EXAMPLE = "as in `factors: {model.cbam: [false, true]}`"


@dataclass(frozen=True)
class Effect:
    """A main effect, which has one setting, or an interaction. It sets a later level of each against the first."""

    settings: tuple[str, ...]
    levels: tuple[str, ...]
    against: tuple[str, ...]
    label: str
    weights: Mapping[str, float]  # of each cell's score

    @property
    def is_main(self) -> bool:
        return len(self.settings) == 1


class Factorial(Settings):
    levels: dict[str, tuple[str, ...]]  # as text, by dotted setting
    cells: tuple[str, ...]  # the variants' names; the last factor changes fastest

    def effects(self) -> Iterator[Effect]:
        """The main effects, then the interactions of two factors, and so on."""
        for order in range(1, len(self.levels) + 1):
            for settings in combinations(self.levels, order):
                for later in product(*(self.levels[setting][1:] for setting in settings)):
                    yield self._effect(dict(zip(settings, later, strict=True)))

    def _effect(self, later: dict[str, str]) -> Effect:
        by_factor = []
        for setting, levels in self.levels.items():
            if setting in later:  # a difference of two levels
                signs = {levels[0]: -1.0, later[setting]: 1.0}
                by_factor.append([signs.get(level, 0.0) for level in levels])
            else:  # the mean over all levels
                by_factor.append([1 / len(levels)] * len(levels))
        weights = zip(self.cells, map(math.prod, product(*by_factor)), strict=True)
        first = {setting: self.levels[setting][0] for setting in later}
        parts = []
        for setting, level in later.items():
            name = _short(setting, self.levels)
            is_plain = len(later) > 1 and len(self.levels[setting]) == 2  # its main effect names the levels
            parts.append(name if is_plain else f"{name}: {level} vs {first[setting]}")
        return Effect(
            settings=tuple(later),
            levels=tuple(later.values()),
            against=tuple(first.values()),
            label=" × ".join(parts),
            weights={cell: weight for cell, weight in weights if weight},
        )


def with_cells(written: Layer) -> tuple[Layer, Factorial | None]:
    """The sweep as if its file listed each combination under `variants`."""
    factors, origins = _read_factors(written)
    if not factors:
        return written, None
    if (count := math.prod(map(len, factors.values()))) > MAX_CELLS:
        raise InputError(
            f"{written.where(['factors'])}: the factors have {count:,} combinations, and the limit is {MAX_CELLS}. "
            "Use fewer factors or levels."
        )
    cells: dict[str, dict[str, Any]] = {}
    for levels in product(*factors.values()):
        words = [(_short(setting, factors), _text(level)) for setting, level in zip(factors, levels, strict=True)]
        name = "-".join(_in_a_name(f"{setting}_{level}") for setting, level in words)
        label = ", ".join(f"{setting}: {level}" for setting, level in words)
        cells[name] = {"label": label, **dict(zip(factors, levels, strict=True))}

    _refuse_misspelt_cells(written, cells, prefix=_in_a_name(f"{_short(next(iter(factors)), factors)}_"))
    for keys, origin in written.origins.items():
        if keys in written.values and keys[0] == "variants" and keys[1:2] and keys[1] in cells:
            if keys[2:] != ("label",):
                raise InputError(f"{origin}: {keys[1]!r} is a combination of the factors. Give it only a `label`.")
            cells[keys[1]]["label"] = written.values[keys]
    whole = written.where(["factors"])
    layer = Layer.of({"variants": cells}, lambda place: origins.get(str(place[2]), whole))
    texts = {setting: tuple(map(_text, levels)) for setting, levels in factors.items()}
    return written | layer, Factorial(levels=texts, cells=tuple(cells))


def _refuse_misspelt_cells(written: Layer, cells: Mapping[str, object], prefix: str) -> None:
    """A label for a cell that does not exist would make a variant of the base, under that label."""
    for name in written.below("variants").names():
        if name.startswith(prefix) and name not in cells and written.below("variants", name).names() == ["label"]:
            where = written.where(["variants", name])
            raise InputError(f"{where}: {name!r} is no combination of the factors. {suggest(name, cells)}")


def _read_factors(written: Layer) -> tuple[dict[str, list[Any]], dict[str, str]]:
    """The levels of each dotted setting, and where they were written. `null` removes an inherited factor."""
    if written.values.get(("factors",)):
        raise InputError(f"{written.where(['factors'])}: give each factor its levels, {EXAMPLE}.")
    factors = {}
    origins = {}
    layer = written.below("factors")
    for keys, levels in layer.values.items():
        setting = ".".join(keys)
        origin = layer.origins[keys]
        if levels is None:
            continue
        if len(keys) < 2 or keys[0] in ("control", "quick", "label", TUNE):
            raise InputError(f"{origin}: {setting!r} cannot be a factor. Name a variant's setting, {EXAMPLE}.")
        if not isinstance(levels, list) or len(levels) < 2:
            raise InputError(f"{origin}: the factor {setting} needs a list of two levels or more, {EXAMPLE}.")
        if len({_in_a_name(_text(level)) for level in levels}) < len(levels):
            raise InputError(f"{origin}: two levels of {setting} are the same, or read alike. Give each once.")
        factors[setting] = levels
        origins[setting] = origin
    return factors, origins


def _short(setting: str, factors: Mapping[str, object]) -> str:
    """Without its section, unless another factor would then have the same name."""
    last = setting.rpartition(".")[2]
    return last if sum(other.endswith(f".{last}") for other in factors) == 1 else setting


def _text(level: Any) -> str:
    if isinstance(level, str) and PurePath(level).is_absolute():  # weights, which a table should not locate
        return PurePath(level).name
    if isinstance(level, dict):
        level = [f"{key} {_text(value)}" for key, value in level.items()]
    if isinstance(level, list):
        return " + ".join(map(_text, level)) or "none"
    if level is None:
        return "null"
    return str(level).lower() if isinstance(level, bool) else str(level)


def _in_a_name(text: str) -> str:
    """A variant's name stands in `--only` and in file names."""
    return re.sub(r"[^\w.-]+", "_", text)

"""`factors:` → a variant for every combination of levels, and the effects that those variants measure."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from alzray.config.layers import Layer, listed_values, merged, read_layer
from alzray.config.recipe import without_folder
from alzray.errors import InputError, suggest
from alzray.yamlfile import Settings

MAX_CELLS = 256


@dataclass(frozen=True)
class Effect:
    """A main effect, which has one setting, or an interaction. It sets a later level of each against the first."""

    settings: Mapping[str, str]  # each with its later level
    against: list[str]  # their first levels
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
        first = []
        names = []
        for setting, levels in self.levels.items():
            if setting not in later:  # the mean over all levels
                by_factor.append([1 / len(levels)] * len(levels))
                continue
            signs = {levels[0]: -1.0, later[setting]: 1.0}
            by_factor.append([signs.get(level, 0.0) for level in levels])
            first.append(levels[0])
            names.append(_short(setting, self.levels))
            if len(later) == 1 or len(levels) > 2:  # otherwise its main effect names the levels
                names[-1] += f": {later[setting]} vs {levels[0]}"
        weights = zip(self.cells, map(math.prod, product(*by_factor)), strict=True)
        return Effect(later, first, " × ".join(names), {cell: weight for cell, weight in weights if weight})


def with_cells(written: Layer) -> tuple[Layer, Factorial | None]:
    """Returns the sweep as if its file listed each combination under `variants`, and the design."""
    factors = {}
    texts = {}
    for setting, levels, origin in listed_values(written, "factors", fewest=2):
        factors[setting] = levels
        texts[setting] = tuple(map(_text, levels))
        if len(set(map(_in_a_name, texts[setting]))) < len(levels):
            raise InputError(f"{origin}: two levels of {setting} are the same, or read alike. Give each once.")
    if not factors:
        return written, None
    count = math.prod(map(len, factors.values()))
    if count > MAX_CELLS:
        raise InputError(
            f"{written.where(['factors'])}: the factors have {count:,} combinations, and the limit is {MAX_CELLS}. "
            "Use fewer factors or levels."
        )
    short_names = [_short(setting, factors) for setting in factors]
    cells = {}
    for combination in product(*factors.values()):
        words = list(zip(short_names, map(_text, combination), strict=True))
        name = "-".join(_in_a_name(f"{setting}_{level}") for setting, level in words)
        label = ", ".join(f"{setting}: {level}" for setting, level in words)
        cells[name] = {"label": label, **dict(zip(factors, combination, strict=True))}

    variants = written.below("variants")
    for name in variants.names:
        own = variants.only(name)
        others = own.without(f"{name}.label")
        if name in cells and others:
            raise InputError(f"{others.where([])}: {name!r} is a combination of the factors. Give it only a `label`.")
        # A label for a misspelt combination would make a variant of the base, under that label.
        if name not in cells and not others and name.startswith(_in_a_name(f"{short_names[0]}_")):
            raise InputError(f"{own.where([])}: {name!r} is no combination of the factors. {suggest(name, cells)}")
    layer = read_layer({"variants": cells}, lambda place: written.where(["factors", *str(place[2]).split(".")]))
    # The file comes first for its variants' order, and last for its labels.
    return merged(written, layer, written), Factorial(levels=texts, cells=tuple(cells))


def _short(setting: str, factors: Mapping[str, object]) -> str:
    """Without its section, unless another factor would then have the same name."""
    last = setting.rpartition(".")[2]
    return last if sum(other.endswith(f".{last}") for other in factors) == 1 else setting


def _text(level: Any) -> str:
    if isinstance(level, str):
        return without_folder(level)
    if isinstance(level, dict):
        level = [f"{key} {_text(value)}" for key, value in level.items()]
    if isinstance(level, list):
        return " + ".join(map(_text, level)) or "none"
    return json.dumps(level)


def _in_a_name(text: str) -> str:
    """A variant's name stands in `--only` and in file names."""
    return re.sub(r"[^\w.-]+", "_", text)

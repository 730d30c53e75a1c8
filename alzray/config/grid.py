"""`tune:` → the values that a variant chooses among, by dotted setting."""

import math
from collections.abc import Callable, Collection
from typing import Any

from alzray.config.layers import TUNE, Layer, listed_values
from alzray.config.recipe import Recipe
from alzray.errors import InputError

MAX_CANDIDATES = 100

Values = dict[str, Any]  # one for each dotted setting
Grid = dict[str, list[Any]]


def read_grid(layer: Layer, recipe: Recipe, searched: Collection[str], check: Callable[[Values, str], object]) -> Grid:
    """A variant's grid, without the settings that a search chooses. `check` refuses a value, naming its origin."""
    grid = {}
    for setting, values, origin in listed_values(layer, TUNE, fewest=1):
        if setting in searched:
            continue
        grid[setting] = values
        if size_of(grid) > MAX_CANDIDATES:
            raise InputError(f"{origin}: the grid has over {MAX_CANDIDATES} candidates. Use fewer values.")
        if setting.startswith("model.options") and not recipe.model.option_takers:
            del grid[setting]  # the built-in network takes none
            continue
        for value in values:
            check({setting: value}, origin)
    if recipe.control.split_slices:  # it ignores the folds, so its inner fits would repeat its own
        return {}
    return grid


def size_of(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))

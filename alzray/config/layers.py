"""Layers of settings that override one another. Each value remembers where it was written."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from alzray.errors import InputError
from alzray.yamlfile import Place, S, dotted, validate

Keys = tuple[str, ...]
TUNE = "tune"


class Entry(NamedTuple):
    value: Any
    origin: str  # a file and line, or a command-line option


class Layer(dict[Keys, Entry]):
    """Settings by their path of keys. A layer is not changed once it is made."""

    @cached_property
    def flat(self) -> dict[str, Any]:
        """The values by dotted name."""
        return {dotted(keys): entry.value for keys, entry in self.items()}

    @property
    def names(self) -> list[str]:
        """The first keys, each once."""
        return list({keys[0]: None for keys in self})

    def only(self, *names: str) -> "Layer":
        """Keeps these sections and dotted settings."""
        return Layer({keys: entry for keys, entry in self.items() if keys[0] in names or dotted(keys) in names})

    def without(self, *names: str) -> "Layer":
        """Leaves out these sections and dotted settings."""
        named = self.only(*names)
        return Layer(item for item in self.items() if item[0] not in named)

    def below(self, *prefix: str) -> "Layer":
        """What is inside a section, by its keys there."""
        depth = len(prefix)
        return Layer({keys[depth:]: entry for keys, entry in self.items() if keys[:depth] == prefix and keys[depth:]})

    def nested(self) -> dict[str, Any]:
        """The values as a file would nest them."""
        content: dict[str, Any] = {}
        for (*sections, last), (value, _) in self.items():
            inner = content
            for section in sections:
                inner = inner.setdefault(section, {})
            inner.setdefault(last, {})
            if value != {}:
                inner[last] = value
        return content

    def validated(self, kind: type[S]) -> S:
        """Makes typed settings of it. An error names the origin of the value at fault."""
        return validate(kind, self.nested(), self.where)

    def where(self, place: Place) -> str:
        """The origin of the uppermost value at or nearest to a place."""
        for depth in range(len(place), -1, -1):
            for keys in reversed(self):
                if keys[:depth] == tuple(place[:depth]):
                    return self[keys].origin
        return "the sweep file"


def read_layer(content: Mapping[str, Any], where: Callable[[Place], str]) -> Layer:
    """Makes a layer of nested or dotted settings, and refuses one that is set twice."""
    layer = Layer()
    first_inside = Layer()  # by each setting and each section above it
    for keys, value, place in _leaves(content):
        if _is_section(keys) and value != {}:
            raise InputError(f"{where(place)}: {dotted(keys)} is {value!r}. Give it lines of `key: value`.")
        for clash in filter(None, [first_inside.get(keys), *map(layer.get, _sections(keys))]):
            raise InputError(f"{where(place)}: {dotted(keys)} is also set at {clash.origin}. Keep one.")
        layer[keys] = Entry(value, where(place))
        for section in (*_sections(keys), keys):
            first_inside.setdefault(section, layer[keys])
    return layer


def layer_from(origin: str, content: Mapping[str, Any]) -> Layer:
    """Makes a layer whose values all have one origin."""
    return read_layer(content, lambda _: origin)


def merged(*layers: Layer) -> Layer:
    """Merges layers, of which a later one wins. Sections merge, and any other value replaces all at its place."""
    lower: dict[Keys, Entry] = {}
    for upper in layers:
        replaced = {keys for keys in upper if upper[keys].value != {}}
        sections = {section for keys in upper for section in _sections(keys)}
        lower = {
            keys: entry
            for keys, entry in lower.items()
            if replaced.isdisjoint(_sections(keys)) and (keys not in sections or entry.value == {})
        } | upper
    return Layer(lower)


def overridden(lower: Layer, upper: Layer) -> Layer:
    """As `merged`, but an upper `tune` replaces the lower one whole, and an upper value takes its setting out of it."""
    kept = Layer(lower)
    for scope in {(), *(keys[:2] for keys in lower if keys[0] == "variants" and TUNE in keys)}:
        own = upper.below(*scope)
        for setting in lower.below(*scope, TUNE):
            if TUNE in own.names or own.keys() & [*_sections(setting), setting][1:]:
                del kept[*scope, TUNE, *setting]
    return merged(kept, upper)


def listed_values(layer: Layer, key: str, fewest: int) -> Iterator[tuple[str, list[Any], str]]:
    """Yields each dotted setting of `tune` or `factors`, its values and their origin. `null` removes a setting."""
    example = f"as in `{key}: {{training.lr: [1e-4, 3e-4, 1e-3]}}`"
    if layer.flat.get(key):
        raise InputError(f"{layer.where([key])}: give each setting of `{key}` its values, {example}.")
    for keys, (values, origin) in layer.below(key).items():
        setting = dotted(keys)
        if values is None:
            continue
        if len(keys) < 2 or keys[0] in ("control", "quick", "label", TUNE):
            raise InputError(f"{origin}: {setting!r} cannot stand in `{key}`. Name a variant's setting, {example}.")
        if not isinstance(values, list) or len(values) < fewest:
            raise InputError(f"{origin}: {setting} needs a list of {fewest} or more values, {example}.")
        yield setting, values, origin


def _is_section(keys: Keys) -> bool:
    """Whether these keys name a variant or a `quick` section, which may be written without any value."""
    return keys == ("quick",) or (keys[0] == "variants" and keys[2:] in ((), ("quick",)))


def _sections(keys: Keys) -> list[Keys]:
    """The sections that hold a setting, from the outermost."""
    return [keys[:depth] for depth in range(1, len(keys))]


def _leaves(content: Mapping[str, Any], prefix: Keys = (), written: Keys = ()) -> Iterator[tuple[Keys, Any, Keys]]:
    """Yields each value, with its keys in full and as they were written."""
    for key, value in content.items():
        keys = _split(prefix, str(key))
        place = (*written, str(key))
        # A task and a range mean something only as a whole, so two of them must not merge.
        is_whole = keys == ("task",) or keys[:-1] == ("search", "space")
        if value is None and _is_section(keys):
            value = {}
        if isinstance(value, Mapping) and value and not is_whole:
            yield from _leaves(value, keys, place)
        else:
            yield keys, value, place


def _split(prefix: Keys, key: str) -> Keys:
    """Splits `model.heads` into two keys. The names of variants, tables and searched settings keep their dots."""
    if dotted(prefix) in ("variants", "tables"):
        return *prefix, key
    keys = (*prefix, *key.split("."))
    if keys[:2] == ("search", "space") and keys[2:]:
        return *keys[:2], dotted(keys[2:])
    return keys

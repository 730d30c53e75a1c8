"""Settings laid over one another, each remembering where it was written."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from alzray.errors import InputError
from alzray.yamlfile import Place

Keys = tuple[str, ...]
TUNE = "tune"


@dataclass(frozen=True)
class Layer:
    """Values by their path of keys, and the origin of each: a file and line, or a command-line option."""

    values: dict[Keys, Any] = field(default_factory=dict)
    origins: dict[Keys, str] = field(default_factory=dict)

    @classmethod
    def of(cls, content: Mapping[str, Any], where: Callable[[Place], str]) -> "Layer":
        layer = cls()
        first_below: dict[Keys, Keys] = {}
        for keys, value, place in _leaves(content, (), ()):
            prefixes = [keys[:depth] for depth in range(1, len(keys) + 1)]
            if clash := first_below.get(keys) or next((above for above in prefixes if above in layer.values), None):
                raise InputError(f"{where(place)}: {'.'.join(keys)} is also set at {layer.origins[clash]}. Keep one.")
            layer.values[keys] = value
            layer.origins[keys] = where(place)
            for prefix in prefixes:
                first_below.setdefault(prefix, keys)
        return layer

    def __or__(self, upper: "Layer") -> "Layer":
        """The upper layer wins. Sections merge, and any other value replaces all that stood at its place."""
        replaced = {keys for keys, value in upper.values.items() if value != {}}
        sections = {keys[:depth] for keys in upper.values for depth in range(1, len(keys))}
        kept = {
            keys: value
            for keys, value in self.values.items()
            if not any(keys[:depth] in replaced for depth in range(1, len(keys)))
            and (keys not in sections or value == {})
        }
        return Layer(kept | upper.values, self.origins | upper.origins)

    def overridden_by(self, upper: "Layer") -> "Layer":
        """As `|`, but an upper `tune` replaces the lower one whole, and an upper value takes its setting out of it."""

        def stays(keys: Keys) -> bool:
            scope = keys[:2] if keys[0] == "variants" else ()
            if keys[len(scope) :][:1] != (TUNE,):
                return True
            setting = keys[len(scope) + 1 :]
            is_set = any((*scope, *setting[:depth]) in upper.values for depth in range(2, len(setting) + 1))
            return not is_set and TUNE not in upper.below(*scope).names()

        return self.where_keys(stays) | upper

    def below(self, *prefix: str) -> "Layer":
        inside = [keys for keys in self.values if keys[: len(prefix)] == prefix and len(keys) > len(prefix)]
        return Layer(
            {keys[len(prefix) :]: self.values[keys] for keys in inside},
            {keys[len(prefix) :]: self.origins[keys] for keys in inside},
        )

    def where_keys(self, wanted: Callable[[Keys], bool]) -> "Layer":
        return Layer({keys: value for keys, value in self.values.items() if wanted(keys)}, self.origins)

    def names(self) -> list[str]:
        return list(dict.fromkeys(keys[0] for keys in self.values))

    def nested(self) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for (*sections, last), value in self.values.items():
            inner = content
            for section in sections:
                inner = inner.setdefault(section, {})
            if value == {}:
                inner.setdefault(last, {})
            else:
                inner[last] = value
        return content

    def where(self, place: Place) -> str:
        """The origin of the uppermost value at or nearest to a place."""
        for depth in range(len(place), -1, -1):
            found = [keys for keys in self.values if keys[:depth] == tuple(place[:depth])]
            if found:
                return self.origins[found[-1]]
        return "the sweep file"


def _leaves(content: Mapping[str, Any], prefix: Keys, written: Keys) -> Iterator[tuple[Keys, Any, Keys]]:
    """Each value, with its keys in full and as they were written."""
    for key, value in content.items():
        keys = _split(prefix, str(key))
        place = (*written, str(key))
        if isinstance(value, Mapping) and value and not _is_whole(keys):
            yield from _leaves(value, keys, place)
        else:
            yield keys, {} if value is None and is_section(keys) else value, place


def _split(prefix: Keys, key: str) -> Keys:
    """`model.heads` is two keys, but the names of variants, tables and searched settings keep their dots."""
    if prefix in (("variants",), ("tables",), ("search", "space")):
        return (*prefix, key)
    first, _, rest = key.partition(".")
    if prefix == () and first in ("variants", "tables") and rest:
        return (first, *rest.split("."))
    return _split((*prefix, first), rest) if rest else (*prefix, first)


def is_section(keys: Keys) -> bool:
    return keys == ("quick",) or (keys[0] == "variants" and keys[2:] in ((), ("quick",)))


def _is_whole(keys: Keys) -> bool:
    """Mappings that mean something only as a whole, so that two of them must not merge."""
    return keys == ("task",) or (keys[:2] == ("search", "space") and len(keys) == 3)

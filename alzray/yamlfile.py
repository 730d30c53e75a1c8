"""YAML files → validated settings, with errors that name the file, the line and the fix."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import chardet
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from alzray.errors import InputError, first_line, suggest

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with aliases expanded

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NO_BREAK = "[\u00a0\u2007\u202f]"
# Between two words it is part of a name. Anywhere else it was meant as a space, which to YAML it is not.
_STRAY_NO_BREAK = re.compile(rf"(?<!\w){_NO_BREAK}|{_NO_BREAK}(?!\w)")

Place = Sequence[str | int]
Lines = dict[Place, int]  # by the path of keys


def as_list(value: Any) -> Any:
    """One value may stand for a list of one, and nothing for an empty list."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple | range) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class Settings(BaseModel):
    """A section of a file that users write. The docstring below a field is its entry in the reference."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
    shorthand: ClassVar[str] = ""  # the key whose text may stand for the whole section

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, content: Any) -> Any:
        """Expands a shorthand. Refuses an unknown key, as pydantic would, but offers the nearest known one."""
        if cls.shorthand and isinstance(content, str):
            return {cls.shorthand: content}
        if isinstance(content, Mapping):
            for key in content:
                if key not in cls.model_fields:
                    advice = suggest(str(key), cls.model_fields)
                    raise PydanticCustomError("unknown_key", "{key}: {advice}", {"key": key, "advice": advice})
        return content


S = TypeVar("S", bound=Settings)


class _Loader(yaml.SafeLoader):
    """Numbers as users mean them: 1e-3 is one, and 007 and 1:30 are text, not octal and base 60."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith((":int", ":float", ":timestamp"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def scan_plain(self) -> yaml.ScalarToken:
        """Reads a key or a value that is not in quotes, and refuses a non-breaking space in it."""
        token: yaml.ScalarToken = super().scan_plain()
        if _STRAY_NO_BREAK.search(token.value):
            problem = f"{token.value[:60]!r} holds a non-breaking space, as text from a web page often does"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=token.end_mark)  # type: ignore[arg-type]
        return token


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^[-+]?(0|[1-9]\d*)$"), "-+0123456789")
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"), "-+.0123456789"
)


@dataclass(frozen=True)
class YamlFile:
    path: Path
    content: dict[str, Any]
    lines: Lines

    def where(self, place: Place) -> str:
        """The file and the line of the deepest key on the way to a place."""
        for depth in range(len(place), 0, -1):
            line = self.lines.get(tuple(place[:depth]))
            if line:
                return f"{self.path}, line {line}"
        return str(self.path)


def dotted(place: Place) -> str:
    return ".".join(map(str, place))


def decode_text(content: bytes, encoding: str | None = None) -> str:
    """A user's file as text: UTF-8, UTF-16 or Windows-1252, unless the encoding is given. Raises UnicodeError."""
    encoding = encoding or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    return content.decode(encoding or "utf-8")


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a user's file, which may have `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path} has over {limit:,} bytes, the limit for such a file. If it is the right one, save only what "
                "you need of it."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path where you give it.") from None


def read_yaml(path: Path) -> YamlFile:
    try:
        source = decode_text(read_bytes(path, MAX_BYTES))
    except UnicodeError:
        raise InputError(f"{path} is not a text file. Save it as plain text, in UTF-8.") from None
    content, lines = parse_yaml(source, str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. Write lines of the form `key: value`.")
    return YamlFile(path, content, lines)


def as_file(content: Mapping[str, Any], path: Path, kind: str) -> YamlFile:
    """Reads a dict as text, so that it has a file's limits and types: tuples, paths and NumPy's values become plain."""
    try:
        text = json.dumps(content, default=_plain, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: the dict is not laid out like a {kind} file: {error}.") from None
    parsed, _ = parse_yaml(text, str(path))
    return YamlFile(path, parsed, {})


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


def parse_yaml(source: str, origin: str) -> tuple[Any, Lines]:
    """The content of a YAML text, and the line of each key."""
    try:
        lines = _checked_lines(yaml.compose(source, _Loader), origin)
        return yaml.load(source, _Loader), lines
    except RecursionError:
        raise InputError(f"{origin} nests deeper than {MAX_DEPTH} levels, the limit. Flatten it.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Look there and just above for a tab or an unusual space, or for text that needs quotes."
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML: {first_line(error)}.") from None


def _checked_lines(root: yaml.Node | None, origin: str) -> Lines:
    """Returns each key's line. Refuses a repeated key, and a tree that is too large."""
    lines: Lines = {}
    waiting: list[tuple[yaml.Node | None, Place]] = [(root, ())]
    for _ in range(MAX_VALUES):
        if not waiting:
            return lines
        node, place = waiting.pop()
        if len(place) > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, (*place, index)) for index, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                keys = (*place, str(key.value))
                line = key.start_mark.line + 1
                if keys in lines:
                    raise InputError(f"{origin}, line {line}: {keys[-1]!r} is already on line {lines[keys]}. Keep one.")
                lines[keys] = line
                waiting.append((value, keys))
    raise InputError(f"{origin} expands to over {MAX_VALUES:,} values, the limit. Use fewer aliases.")


def validate(kind: type[S], content: Mapping[str, Any], where: Callable[[Place], str]) -> S:
    """Check content against its settings class. `where` says which file and line a place came from."""
    try:
        return kind.model_validate(content)
    except ValidationError as failure:
        # Each member of a union has its own error, of which an unknown key or the deepest one is the cause.
        error = min(failure.errors(), key=lambda error: (error["type"] != "unknown_key", -len(error["loc"])))
    place = _written_part(content, error["loc"])
    if error["type"] == "unknown_key":
        place.append(error["ctx"]["key"])
        problem = f"unknown key {dotted(place)!r}. {error['ctx']['advice']}"
    elif error["type"] == "missing":
        problem = f"{dotted([*place, error['loc'][-1]])!r} is missing. Add it."
    elif error["type"] == "value_error":
        problem = f"{dotted(place)}: {error['ctx']['error']}".removeprefix(": ")
    else:
        given = "empty" if error["input"] is None else repr(error["input"])
        problem = f"{dotted(place)} is {given}. {error['msg'].replace('Input should', 'It should')}."
    raise InputError(f"{where(place)}: {problem}")


def _written_part(content: Any, location: Place) -> list[str | int]:
    """Pydantic's locations also name the members of unions, which are not in the file."""
    place = []
    for step in location:
        if isinstance(content, list | tuple):
            content = dict(enumerate(content))
        if isinstance(content, Mapping) and step in content:
            content = content[step]
            place.append(step)
    return place

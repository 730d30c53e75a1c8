"""When two spellings are the same name, and how things are grouped and sorted by their names."""

import glob
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))
_KEPT_AS_TEXT = re.compile(r"""^(?:="(.*)"|'(\d.*))$""")  # how spreadsheets are made to keep leading zeros


@lru_cache(maxsize=65536)
def tidy(text: str) -> str:
    """Text without stray spaces and invisible marks."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())
    return _KEPT_AS_TEXT.sub(r"\1\2", text)


@lru_cache(maxsize=16384)
def column_key(name: str | None) -> str:
    """The same for `Subject ID` and `subject_id`. Empty for a column that was not named."""
    return re.sub(r"[ _.-]", "", tidy(name or "").casefold())


@lru_cache(maxsize=65536)
def value_key(text: str) -> str:
    """The same for `MCI` and `mci`, for `0.50` and `0,5`, and for `007` and the `7` that a spreadsheet makes of it."""
    number = re.fullmatch(r"(-?)0*(\d+)(?:[.,](\d*?)0*)?", text)
    if not number:
        return text.casefold()
    return number.expand(r"\1\2.\3").removesuffix(".")


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    """The items of each key, in their order. A key that has none gives an empty list."""
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def one_spelling(texts: Sequence[str]) -> list[str]:
    """Texts that differ only in case, each in their commonest spelling."""
    counts = Counter(texts)
    spellings = {text.casefold(): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    return [spellings[text.casefold()] for text in texts]


def words_of(name: str) -> list[str]:
    """A name's words in lower case: `LeftHippo_vol` has left, hippo and vol."""
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def spaced(name: str) -> str:
    """A name's words with a space between each two, for a pattern that is to find whole words."""
    return " ".join(words_of(name))


def natural(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts slice_2 before slice_10."""
    parts = re.split(r"(\d{1,30})", name.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts)), name


def count(number: int, noun: str) -> str:
    """Such as "1 scan" and "1,200 scans"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """List the first of many names, and count the others."""
    if len(names) > most:
        return f"{separator.join(names[:most])} and {len(names) - most:,} more"
    return separator.join(names)


def fits_column(name: str, pattern: str) -> bool:
    """`*` in the pattern is any text."""
    return fnmatchcase(column_key(name), glob.escape(column_key(pattern)).replace("[*]", "*"))

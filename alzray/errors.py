"""The one error that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(Exception):
    """Bad input. The message names the file, the place and the fix; the command exits with status 2."""


@contextmanager
def naming(source: object, place: str = "") -> Iterator[None]:
    """Puts a file or an option, and a place in it, in front of an InputError that does not start with it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise InputError(f"{source}{place}: {error}") from None


def first_line(error: BaseException) -> str:
    """Gives the first line of an error's message, which may be empty."""
    return str(error).strip().partition("\n")[0]


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise InputError unless the modules that an optional extra brings are installed."""
    if not all(map(find_spec, modules)):
        raise InputError(
            f'{purpose}, alzray needs the {extra} extra. Run pip install ".[{extra}]" in the folder that it was '
            "installed from."
        )


def suggest(word: str, known: Iterable[str]) -> str:
    """Offers the known word nearest to a mistyped one, or else lists them."""
    known = list(known)
    nearest = get_close_matches(word, known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known[:200])}."

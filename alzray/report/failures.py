"""Why fits failed, in words that can be passed around."""

import re
from collections import defaultdict
from collections.abc import Collection

from alzray.report.prose import count, quoted
from alzray.report.results import Results

MOST_CAUSES = 8
HIDDEN = "…"
# alzray words the causes that it knows. Any other is an exception's type and message, which may quote the data.
FOREIGN = re.compile(r"(\w+: |its model called sys\.exit)(.*)", re.DOTALL)
QUOTED = re.compile(r"""(?<!\w)['"“‘].*['"”’](?!\w)|[(\[{].*[)\]}]""", re.DOTALL)
PLAIN_WORD = re.compile(r"[A-Za-z]+(?:['-][a-z]+)*[.,:;!?]?")


def failures(results: Results) -> list[str]:
    """A sentence or two for each cause."""
    keys = results.run.keys_by_state()
    if not (failed := keys["failed"] - keys["done"]):
        return []
    names = {word for subject in results.run.subjects().subject for word in _words(subject)}
    by_cause: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for variant in results.run.manifest().variants.values():  # with the automatic seeds that `results` leaves out
        for fit in variant.fits:
            if fit.key in failed and (failure := results.run.fit(fit.key).failure()):
                by_cause[without_data(failure.cause, names)][variant.label].append(fit.key)
    paragraphs = [_paragraph(cause, by_label) for cause, by_label in by_cause.items()]
    if len(paragraphs) > MOST_CAUSES:
        paragraphs[MOST_CAUSES:] = [f"`alzray dashboard` shows {count(len(paragraphs) - MOST_CAUSES, 'more cause')}."]
    return paragraphs


def without_data(cause: str, names: Collection[str]) -> str:
    """Of a foreign message only plain words stay: no number, path or quotation, and no word of a subject's name."""
    if not (foreign := FOREIGN.fullmatch(cause)):
        return cause
    kind, message = foreign.groups()
    words = [
        word if PLAIN_WORD.fullmatch(word) and not any(part in names for part in _words(word)) else HIDDEN
        for word in QUOTED.sub(f" {HIDDEN} ", message).split()
    ]
    return re.sub(rf"{HIDDEN}( {HIDDEN})+", HIDDEN, " ".join([kind.strip(), *words]))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _paragraph(cause: str, keys_by_label: dict[str, list[str]]) -> str:
    keys = list(dict.fromkeys(key for own in keys_by_label.values() for key in own))
    ending = "" if cause.endswith((".", HIDDEN)) else "."
    return (
        f"{count(len(keys), 'fit')} of {quoted(keys_by_label)} failed: {cause}{ending} "
        f"The whole error is in fits/{keys[0]}/failed.json."
    )

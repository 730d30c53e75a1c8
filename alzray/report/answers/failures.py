"""Why fits failed, in words that can be passed around."""

import re
from collections import defaultdict

from alzray.cohort.names import count
from alzray.report.prose import quoted
from alzray.report.results import Results

MOST_CAUSES = 8
HIDDEN = "…"
# alzray words the causes that it knows. Any other is an exception's type and message, which may quote the data.
FOREIGN = re.compile(r"(\w+: |its model called sys\.exit)(.*)", re.DOTALL)
QUOTED = re.compile(r"""(?<!\w)['"“‘].*['"”’](?!\w)|[(\[{].*[)\]}]""", re.DOTALL)
PLAIN_WORD = re.compile(r"[A-Za-z]+(?:['-][a-z]+)*[.,:;!?]?")


def failures(results: Results) -> list[str]:
    """A sentence or two for each cause."""
    states = results.run.keys_by_state()
    failed = states["failed"] - states["done"]
    if not failed:
        return []
    names = set(_words(" ".join(results.run.subjects().subject)))
    by_cause = defaultdict(list)
    for variant in results.run.manifest().variants.values():  # with the automatic seeds that `results` leaves out
        for fit in variant.fits:
            failure = fit.key in failed and results.run.fit(fit.key).failure()
            if failure:
                by_cause[without_data(failure.cause, names)].append((fit.key, variant.label))
    paragraphs = []
    for cause, fits in by_cause.items():
        keys, labels = map(dict.fromkeys, zip(*fits, strict=True))
        ending = "" if cause.endswith((".", HIDDEN)) else "."
        paragraphs.append(
            f"{count(len(keys), 'fit')} of {quoted(labels)} failed: {cause}{ending} "
            f"The whole error is in fits/{fits[0][0]}/failed.json."
        )
    if len(paragraphs) > MOST_CAUSES:
        paragraphs[MOST_CAUSES:] = [f"`alzray dashboard` shows {count(len(paragraphs) - MOST_CAUSES, 'more cause')}."]
    return paragraphs


def without_data(cause: str, names: set[str]) -> str:
    """Of a foreign message only plain words stay: no number, path or quotation, and no word of a subject's name."""
    foreign = FOREIGN.fullmatch(cause)
    if not foreign:
        return cause
    kind, message = foreign.groups()
    words = [
        word if PLAIN_WORD.fullmatch(word) and names.isdisjoint(_words(word)) else HIDDEN
        for word in QUOTED.sub(f" {HIDDEN} ", message).split()
    ]
    return re.sub(rf"{HIDDEN}( {HIDDEN})+", HIDDEN, " ".join([kind.strip(), *words]))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())

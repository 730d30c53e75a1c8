"""Which tables and figures the report wrote, so that the next replaces those and nothing of the user's."""

import json
from collections.abc import Iterable, Mapping

from alzray.digest import content_digest
from alzray.errors import InputError
from alzray.report.figures import FORMATS
from alzray.runs.folder import RunFolder
from alzray.runs.migration import upgrade_written_files
from alzray.runs.records import Record

WRITTEN = "tables/.written.json"


class Written(Record):
    """`tables/.written.json`."""

    files: dict[str, str] = {}  # noqa: RUF012  (each one's digest, by its path in the run folder)
    captions: dict[str, str] = {}  # noqa: RUF012  (by figure)
    drawn_from: str = ""


class WrittenFiles:
    def __init__(self, run: RunFolder) -> None:
        self.store = run.store
        self.lost = False
        try:
            self.last = Written.model_validate(upgrade_written_files(json.loads((run.store / WRITTEN).read())))
        except (FileNotFoundError, ValueError):
            self.last = Written()
            self.lost = run.report.exists()  # as after `cp tables/*`, which skips this hidden file

    def has_figures(self, drawn_from: str) -> bool:
        """Whether the last report's figures are all there, and were drawn from the same."""
        files = _figure_files(self.last.captions)
        return drawn_from == self.last.drawn_from and all((self.store / name).exists() for name in files)

    def refuse_users_files(self, names: Iterable[str]) -> None:
        """Raises InputError if a file that no report wrote has one of these names."""
        for name in names:
            if name not in self.last.files and not self.lost and (self.store / name).exists():
                raise InputError(
                    f"{self.store / name} was not written by alzray, and the report needs that name. "
                    "Move or rename the file, and run the same command again."
                )

    def replace(self, contents: Mapping[str, bytes], captions: dict[str, str], drawn_from: str) -> None:
        """Writes these files, and removes the last report's others but for the figures that `captions` names.

        One that the user has edited is first copied to `outdated/`.
        """
        digests = dict(self.last.files)
        remove = digests.keys() - contents - set(_figure_files(captions))
        present = {name: file.read() for name in [*contents, *remove] if (file := self.store / name).exists()}
        changed = [name for name in present if present[name] != contents.get(name)]
        self.refuse_users_files(changed)
        for name in changed:
            if _digest(present[name]) != digests.get(name):
                (self.store / name).keep_outdated()
        for name in remove:
            (self.store / name).remove()
            del digests[name]

        # The list goes first, so that the files of an interrupted report are known to the next.
        digests |= {name: _digest(content) for name, content in contents.items()}
        (self.store / WRITTEN).write(Written(files=digests).model_dump_json())
        for name, content in contents.items():
            if content != present.get(name):
                (self.store / name).write(content)
        (self.store / WRITTEN).write(Written(files=digests, captions=captions, drawn_from=drawn_from).model_dump_json())


def table_files(tables: Iterable[str]) -> list[str]:
    return [f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")]


def _figure_files(figures: Iterable[str]) -> list[str]:
    return [f"figures/{name}.{suffix}" for name in figures for suffix in FORMATS]


def _digest(content: bytes) -> str:
    return content_digest(content)[:20]

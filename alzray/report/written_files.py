"""Which tables and figures the report wrote, so that the next replaces those and nothing of the user's."""

import json
from collections.abc import Iterable, Mapping

from alzray.errors import InputError
from alzray.report.figures import FORMATS
from alzray.runs.damage import content_digest
from alzray.runs.folder import RunFolder
from alzray.runs.migration import upgrade_written_files
from alzray.runs.records import Record

WRITTEN = "tables/.written.json"
METHODS = "tables/methods.md"


class Written(Record):
    """`tables/.written.json`."""

    files: dict[str, str] = {}  # noqa: RUF012  (each one's digest, by its path in the run folder)
    captions: dict[str, str] = {}  # noqa: RUF012  (by figure)
    drawn_from: str = ""


class WrittenFiles:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.lost = False
        try:
            written = Written.model_validate(upgrade_written_files(json.loads((run.store / WRITTEN).read())))
        except (FileNotFoundError, ValueError):
            written = Written()
            self.lost = run.report.exists()  # as after `cp tables/*`, which skips this hidden file
        self.captions = written.captions
        self.drawn_from = written.drawn_from
        self.files = dict(written.files)

    def refuse_users_files(self, names: Iterable[str]) -> None:
        """Raises InputError if a file that no report wrote has one of these names."""
        for name in names:
            if name not in self.files and not self.lost and (self.run.store / name).exists():
                raise InputError(
                    f"{self.run.store / name} was not written by alzray, and the report needs that name. "
                    "Move or rename the file, and run the same command again."
                )

    def replace(self, contents: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
        """Write some files and remove others. One that the user has edited is first copied to `outdated/`."""
        remove = set(remove) - set(contents)
        present = {name: file.read() for name in [*contents, *remove] if (file := self.run.store / name).exists()}
        changed = [name for name in present if present[name] != contents.get(name)]
        self.refuse_users_files(changed)
        for name in changed:
            if _digest(present[name]) != self.files.get(name):
                (self.run.store / name).keep_outdated()
        for name in remove:
            (self.run.store / name).remove()
            self.files.pop(name, None)

        # The list goes first, so that the files of an interrupted report are known to the next.
        self.files |= {name: _digest(content) for name, content in contents.items()}
        self.save(self.captions, drawn_from="")
        for name, content in contents.items():
            if content != present.get(name):
                (self.run.store / name).write(content)

    def save(self, captions: dict[str, str], drawn_from: str) -> None:
        written = Written(files=self.files, captions=captions, drawn_from=drawn_from)
        (self.run.store / WRITTEN).write(written.model_dump_json(exclude_defaults=True))


def table_files(tables: Iterable[str]) -> list[str]:
    return [f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "md", "tex")]


def figure_files(figures: Iterable[str]) -> list[str]:
    return [f"figures/{name}.{suffix}" for name in figures for suffix in FORMATS]


def _digest(content: bytes) -> str:
    return content_digest(content)[:20]

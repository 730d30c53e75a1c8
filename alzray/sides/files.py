"""Where a cohort's record of sides is kept: beside the cohort file, in the user's data folder, and in each run."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import ValidationError

from alzray.cohort.cohort import Cohort
from alzray.cohort.identity.recognition import Identity, of_one_study
from alzray.digest import digest
from alzray.errors import InputError
from alzray.files import write_whole
from alzray.runs.folder import RunFolder
from alzray.runs.migration import upgrade_subjects
from alzray.sides.record import Sides

SIDES = "sides.json"


class SidesFiles:
    """The files of one cohort file and one `evaluation.test_draw`.

    The copy in the user's data folder lets a moved or copied cohort file find its subjects' sides.
    """

    def __init__(self, cohort_file: Path, draw: int) -> None:
        self.ending = f".sides-{draw}.json" if draw else ".sides.json"
        self.own = [
            cohort_file.with_name(cohort_file.stem + self.ending),
            _data_folder() / "sides" / f"{digest(str(cohort_file))}{self.ending}",
        ]

    def writable(self) -> list[Path]:
        """The cohort file's own records that can be written, the main one first."""
        files = [file for file in self.own if _can_write_in(file.parent)]
        if not files:
            raise InputError(
                f"The record of who is in the test set can be written neither in {self.own[0].parent} nor in "
                f"{self.own[1].parent}. Set ALZRAY_DATA to a folder of yours that lasts."
            )
        return files

    def read(self, present: Mapping[str, Identity]) -> list[Sides]:
        """This cohort file's records, and then those of other cohort files that hold the same study."""
        records = [_read(file) for file in self.own if file.exists()]
        others = [file for own in self.own for file in sorted(own.parent.glob(f"*{self.ending}"))]
        readable = (_read(file) for file in others if file not in self.own and os.access(file, os.R_OK))
        return records + [record for record in readable if of_one_study(present, record.subjects)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the records' folders, whose cohort files may share subjects. Whoever may write there may lock."""
        with ExitStack() as stack:
            for file in self.writable():
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                writers = file.parent.stat().st_mode & 0o222
                stack.enter_context(FileLock(file.with_name(".sides.lock"), mode=writers | writers << 1))
            yield

    def write(self, sides: Sides) -> None:
        content = sides.model_dump_json(indent=1).encode()
        for file in self.writable():
            if not file.exists():
                write_whole(file, content, _mode_in(file.parent))
            elif file.read_bytes() != content:
                write_whole(file, content, stat.S_IMODE(file.stat().st_mode))


def place_of(cohort: Cohort) -> Path:
    """A cohort's file. One from Python has none, and its record goes by its content, in the user's data folder."""
    if cohort.origin and isinstance(cohort.origin.source, Path):
        return cohort.origin.source
    return _data_folder() / "frames" / cohort.fingerprint[:20]


def sides_in(run: RunFolder) -> Sides:
    """A run folder's copy of the record."""
    fraction = run.manifest().evaluation.test_fraction
    file = run.subject_files / SIDES
    if not file.exists():
        return Sides(test_fraction=fraction, subjects=upgrade_subjects(run.subjects()))
    try:
        return Sides.model_validate_json(file.read())
    except ValidationError:
        raise InputError(f"{file} is damaged. Run that folder's sweep again, which writes it anew.") from None


def _data_folder() -> Path:
    return Path(os.environ.get("ALZRAY_DATA") or user_data_path("alzray"))


def _read(file: Path) -> Sides:
    try:
        return Sides.model_validate_json(file.read_bytes())
    except PermissionError:
        raise InputError(
            f"{file} records who is in the test set, and is private to another user. To share one test set, ask "
            f"them to run `chmod g+rw {file}` with a group that you are both in."
        ) from None
    except ValidationError:
        raise InputError(
            f"{file}, which records who is in the test set, is damaged or is from a newer alzray. Copy "
            "people/sides.json from the cohort's latest run folder over it."
        ) from None


def _can_write_in(folder: Path) -> bool:
    """Whether a file can be made in a folder. One without a write bit is meant to be left alone, even by root."""
    nearest = next(one for one in (folder, *folder.parents) if os.access(one, os.F_OK))
    return bool(nearest.stat().st_mode & 0o222) and os.access(nearest, os.W_OK | os.X_OK)


def _mode_in(folder: Path) -> int:
    """A new record's mode: for the owner alone, unless the folder is set up for a group: then for it too."""
    mode = folder.stat().st_mode
    if mode & stat.S_ISGID:
        return 0o600 | (mode & 0o060)
    return 0o600

"""Reading a run folder's files, which a copy that broke off or a failing disk may have changed or lost."""

import io
import json
import zipfile

import pandas as pd
from pyarrow import ArrowException, BufferReader
from pyarrow.parquet import ParquetFile

from alzray.digest import content_digest
from alzray.errors import InputError
from alzray.runs.store import Store

HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


class DamagedFileError(InputError):
    def __init__(self, file: Store) -> None:
        self.problem = f"{file} is {'damaged' if file.exists() else 'missing'}"
        super().__init__(f"{self.problem}. Restore it from a copy, or run the sweep again to make it anew.")


def read_checked(file: Store, digest: str | None = None) -> bytes:
    """Reads a file, and checks its digest, and the form of JSON and of a skops archive, which exports rely on."""
    try:
        content = file.read()  # any other error here is the storage's, and no sign of damage
        if file.root.endswith(".json"):
            json.loads(content)
        if file.root.endswith(".skops") and zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise DamagedFileError(file)
    except (FileNotFoundError, ValueError, zipfile.BadZipFile):
        raise DamagedFileError(file) from None
    if digest and content_digest(content) != digest:
        raise DamagedFileError(file)
    return content


def read_parquet(file: Store, digest: str | None = None, *, is_plain: bool = False) -> pd.DataFrame:
    """A plain table has only text and numbers, and is read in half the time without its pandas metadata."""
    content = read_checked(file, digest)
    try:  # pandas takes several times as long for a file this small, and a sweep has thousands
        table = ParquetFile(BufferReader(content), page_checksum_verification=True)
        return table.read(use_threads=False).to_pandas(use_threads=False, ignore_metadata=is_plain)
    except (ArrowException, OSError, ValueError):
        raise DamagedFileError(file) from None


def check_safetensors(file: Store) -> None:
    """Checks that it is as long as its header says. The weights may be gigabytes in a bucket, and are not read."""
    try:
        with file.filesystem.open_input_file(file.root) as stream:
            size = stream.size()
            length = int.from_bytes(stream.read(HEADER_LENGTH_BYTES), "little")
            header = json.loads(stream.read(min(length, size)))
    except (FileNotFoundError, ValueError):
        raise DamagedFileError(file) from None
    end = max((tensor["data_offsets"][1] for tensor in header.values() if "data_offsets" in tensor), default=0)
    if size != HEADER_LENGTH_BYTES + length + end:
        raise DamagedFileError(file)

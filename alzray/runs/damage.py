"""Reading a run folder's files, which a copy that broke off or a failing disk may have changed or lost."""

import hashlib
import io
import json
import zipfile
from contextlib import suppress

import pandas as pd
from pyarrow import ArrowException, BufferReader
from pyarrow.parquet import ParquetFile

from alzray.errors import InputError
from alzray.runs.store import Store

HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


class DamagedFileError(InputError):
    def __init__(self, file: Store) -> None:
        self.problem = f"{file} is {'damaged' if file.exists() else 'missing'}"
        super().__init__(f"{self.problem}. Restore it from a copy, or run the sweep again to make it anew.")


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_checked(file: Store, digest: str | None) -> bytes:
    """Without a digest, as in run folders of format 1 and 2, only its reader can tell that a file is damaged."""
    try:
        content = file.read()  # any other error here is the storage's, and no sign of damage
    except FileNotFoundError:
        raise DamagedFileError(file) from None
    if digest and content_digest(content) != digest:
        raise DamagedFileError(file)
    return content


def read_table(file: Store, digest: str | None = None) -> pd.DataFrame:
    content = read_checked(file, digest)
    try:  # `read_parquet` takes several times as long for a file this small, and a sweep has thousands
        table = ParquetFile(BufferReader(content), page_checksum_verification=True)
        return table.read(use_threads=False).to_pandas(use_threads=False)
    except (ArrowException, OSError, ValueError):
        raise DamagedFileError(file) from None


def read_json_text(file: Store, digest: str | None) -> str:
    try:
        text = read_checked(file, digest).decode()
        json.loads(text)
    except ValueError:
        raise DamagedFileError(file) from None
    return text


def read_zip(file: Store, digest: str | None) -> bytes:
    content = read_checked(file, digest)
    with suppress(zipfile.BadZipFile):
        if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
            return content
    raise DamagedFileError(file)


def check_safetensors(file: Store) -> None:
    """That it is as long as its header says. The weights themselves may be gigabytes in a bucket, and are not read."""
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

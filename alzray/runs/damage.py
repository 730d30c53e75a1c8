"""Reading a run folder's files, which a copy that broke off or a failing disk may have cut short or lost."""

import io
import json
import zipfile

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


def read_table(file: Store) -> pd.DataFrame:
    try:
        content = file.read()  # any other error here is the storage's, and no sign of damage
    except FileNotFoundError:
        raise DamagedFileError(file) from None
    try:  # `read_parquet` takes several times as long for a file this small, and a sweep has thousands
        return ParquetFile(BufferReader(content)).read(use_threads=False).to_pandas(use_threads=False)
    except (ArrowException, OSError, ValueError):
        raise DamagedFileError(file) from None


def read_json_text(file: Store) -> str:
    try:
        text = file.read().decode()
        json.loads(text)
    except (FileNotFoundError, ValueError):
        raise DamagedFileError(file) from None
    return text


def read_zip(file: Store) -> bytes:
    try:
        content = file.read()
        if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
            return content
    except (FileNotFoundError, zipfile.BadZipFile):
        pass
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

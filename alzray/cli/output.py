"""Where a command may write a table."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from alzray.errors import InputError
from alzray.report.sheet import ReportTable
from alzray.runs.folder import RunFolder
from alzray.runs.store import Store

PREDICTIONS_HEADER = b"subject,scan,prediction,"


def parquet_file(path: Path) -> Store:
    """So that a slip of the hand does not replace a clinical table or a run's results."""
    if path.suffix.lower() != ".parquet" or path.is_dir():
        raise InputError(f"{path}: the table is written as Parquet. Give a file name that ends in .parquet.")
    if path.exists() and any(RunFolder.at(folder).owns(path) for folder in path.resolve().parents):
        raise InputError(f"{path} is part of a run folder. Choose another name.")
    return Store.at(path)


def predictions_writer(path: Path) -> Callable[[pd.DataFrame], None]:
    """For Parquet or CSV. Of CSV files, which most clinical tables are, it replaces only earlier predictions."""
    if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
        raise InputError(f"{path}: give a file name that ends in .parquet or .csv.")
    if path.suffix.lower() == ".parquet":
        parquet = parquet_file(path)
        return lambda table: parquet.write_table(table, private=True)
    if path.exists() and path.stat().st_size and not path.read_bytes().startswith(PREDICTIONS_HEADER):
        raise InputError(f"{path} exists, and holds something other than predictions. Choose another name.")
    return lambda table: Store.at(path).write(ReportTable("", table, []).csv(), private=True)

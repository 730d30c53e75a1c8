"""A DataFrame and a cohort file's keys → what the reader takes. The frame is read as its CSV file would be."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from alzray.cohort.cohort_file import CohortSource
from alzray.errors import InputError
from alzray.yamlfile import as_file, as_list

NAME = Path("DataFrame")  # in messages, where its header is line 1


def source_of_frame(frame: pd.DataFrame, keys: Mapping[str, Any]) -> CohortSource:
    """An index that has a name or holds text becomes a column, and by default names the subject."""
    if frame.empty or frame.columns.nlevels > 1:
        raise InputError(f"The {NAME} is empty, or has several levels of columns. Give it rows, and plain names.")
    defaults: dict[str, Any] = {"images": None}
    is_named = any(frame.index.names) or keys.get("subject") == "index"
    if is_named or not pd.api.types.is_numeric_dtype(frame.index):
        index = frame.index.to_frame(index=False).rename(columns={0: "index"})
        frame = frame.reset_index(drop=True)
        frame = pd.concat([index.drop(columns=frame.columns, errors="ignore"), frame], axis=1)
        if "dataset" not in keys:
            defaults["subject"] = index.columns[0]
    settings = {**defaults, **keys, "table": [NAME, *as_list(keys.get("table"))]}
    return CohortSource(NAME, as_file(settings, NAME, "cohort").content, {}, {NAME: frame.to_csv(index=False)})

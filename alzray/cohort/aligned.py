"""`space: aligned`: volumes that share one grid, and are used as they are."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from alzray.cohort.images.brightness import Scale, choose_scale
from alzray.cohort.images.volumes import AlignedHeader
from alzray.cohort.studies.study_files import StudyFiles

_SAME_DIRECTION = 1e-3


def refuse_other_grids(files: StudyFiles, headers: Mapping[Path, AlignedHeader]) -> None:
    paths = list(headers)
    # Three tries find the grid that most volumes have, where the odd ones are few.
    tried = (paths[0], paths[len(paths) // 2], paths[-1])
    odd_ones = {usual: [path for path in paths if not _alike(headers[usual], headers[path])] for usual in tried}
    usual, odd = min(odd_ones.items(), key=lambda pair: len(pair[1]))
    if not odd:
        return
    first = headers[usual].grid
    second = headers[odd[0]].grid
    if str(first) != str(second):
        difference = f"has {second}, and {usual} has {first}"
    else:
        difference = f"is shifted or tilted against {usual}, by their headers"
    raise files.error(
        "space",
        f"aligned volumes must share one grid, and {len(odd):,} of {len(paths):,} do not: {odd[0]} {difference}. "
        "Resample them to one grid or `exclude` them. For T1 scans, `space: mni` takes any grid in MNI space, and "
        "`space: native` registers them.",
    )


def scale_of(files: StudyFiles, headers: Mapping[Path, AlignedHeader]) -> Scale:
    setting = files.settings.brightness
    return choose_scale([header.intensities for header in headers.values()]) if setting == "auto" else setting


def _alike(one: AlignedHeader, other: AlignedHeader) -> bool:
    return one.grid.matches(other.grid) and np.allclose(one.directions, other.directions, atol=_SAME_DIRECTION)

"""The files in a scan's folder that `alzray prepare` writes, and its record of the scan."""

from pathlib import Path

from pydantic import BaseModel

from alzray.cohort.images.volumes import ScanQuality

RECORD = "prepared.json"
MNI = "mni.nii.gz"
MASK = "mask.nii.gz"
TO_MNI = "to_mni.txt"
REGISTRATION_FILES = (MNI, MASK, TO_MNI)


class ScanRecord(BaseModel):
    """Marks a folder as ours, and says which scan it holds."""

    source: str
    verdict: ScanQuality
    planes: tuple[str, ...] = ()  # of each slice; 0.1.0 did not record them


def read_record(folder: Path) -> ScanRecord | None:
    try:
        return ScanRecord.model_validate_json((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return None

"""A reader for each study or layout. To add one, write its file and name it here."""

from alzray.cohort.studies import oasis
from alzray.cohort.studies.study import Reader

READERS: dict[str, Reader] = {
    "oasis1": oasis.read_oasis1,
    "oasis2": oasis.read_oasis2,
}

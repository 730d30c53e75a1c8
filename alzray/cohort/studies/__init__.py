"""A reader for each study or layout. To add one, write its file and name it here."""

from alzray.cohort.studies import adni, bids, neuronet, oasis, oasis3
from alzray.cohort.studies.study import Reader

READERS: dict[str, Reader] = {
    "adni": adni.read,
    "bids": bids.read_bids,
    "caps": bids.read_caps,
    "neuronet": neuronet.read,
    "oasis1": oasis.read_oasis1,
    "oasis2": oasis.read_oasis2,
    "oasis3": oasis3.read,
}

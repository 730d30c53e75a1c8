"""A reader for each study or layout. To add one, write its file and name it here.

A reader takes a `StudyFiles`, and returns a `Study`: a row for every scan and for every visit that the study has.
The join, labels, filters, features and slices follow alike for all. `neuronet.py` is the shortest example.
"""

from alzray.cohort.studies import adni, bids, neuronet, oasis, oasis3

READERS = {
    "adni": adni.read,
    "bids": bids.read_bids,
    "caps": bids.read_caps,
    "neuronet": neuronet.read,
    "oasis1": oasis.read_oasis1,
    "oasis2": oasis.read_oasis2,
    "oasis3": oasis3.read,
}

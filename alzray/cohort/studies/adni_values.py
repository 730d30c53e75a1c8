"""ADNI's features, and those that must be worked out: age, weight and APOE."""

import re
from dataclasses import replace
from datetime import date

from alzray.cohort.studies.adni_tables import image_in, is_baseline, lists_scans
from alzray.cohort.studies.units import KG_PER_POUND, apoe4_alleles
from alzray.cohort.study import ScanRow, known_column
from alzray.cohort.tables.record import Record

FURTHER_SOURCES = ("PTDOBMM", "Years_bl", "VSWTUNIT", "APOE A2", "APGEN2")  # beside those that the columns name

_KG_PER_UNIT = {"1": KG_PER_POUND, "pounds": KG_PER_POUND, "2": 1.0, "kilograms": 1.0}


def _age(scan: ScanRow) -> float | None:
    """ADNIMERGE's AGE is the age at baseline, in every row."""
    at_baseline = [cell for cell in scan.record.cells("AGE") if not lists_scans(cell.row.table)]
    for cell in at_baseline:
        years = cell.row.number("Years_bl")
        if years is not None:
            return round(cell.number() + years, 6)
        if is_baseline([cell.row]):
            return cell.number()
    born = scan.time.date and _birthday(scan.record)
    if born and 0 < (scan.time.date - born) / 365.25 <= 120:
        return round((scan.time.date - born) / 365.25, 2)
    own = Record([[row] for row in scan.record.rows if lists_scans(row.table) and image_in(row) == scan.name])
    if at_baseline and not own.cell("Age"):
        at_baseline[0].row.table.require("Years_bl")
    return own.number("Age")


def _birthday(record: Record) -> float | None:
    """ADNI withholds the day, and sometimes the month, so the middle of what it gives is taken."""
    cell = record.cell("PTDOB") or record.cell("PTDOBYY")
    if not cell:
        return None
    text = re.sub(r"^(\w{1,3})\W(?:19)?(\d\d)$", r"\1/19\2", cell.text)  # a spreadsheet writes Jan-50
    if not record.cell("PTDOB"):
        month = record.cell("PTDOBMM")
        text = f"{text[:4]}-{month.key}" if month else text[:4]
    if re.fullmatch(r"(19|20)\d\d([.,]0+)?", text):
        return date(int(text[:4]), 7, 1).toordinal()
    born = date.fromordinal(int(replace(cell, text=text).day()))
    year = born.year - 100 if born.year > 2000 else born.year  # from two digits
    return date(year, born.month, 15).toordinal()


def _weight(scan: ScanRow) -> float | None:
    """In kilograms. A weight without its unit says nothing."""
    for cell in scan.record.cells("Weight", "VSWEIGHT"):
        if cell.column.name.casefold() == "weight":
            return cell.number()
        cell.row.table.require("VSWTUNIT")
        unit = cell.row.cell("VSWTUNIT")
        if unit:
            if unit.key not in _KG_PER_UNIT:
                raise unit.error("but it is 1 for pounds or 2 for kilograms. Correct it, or list it under `missing:`.")
            return round(cell.number() * _KG_PER_UNIT[unit.key], 2)
    return None


def _apoe4(scan: ScanRow) -> float | None:
    genotype = scan.record.cell("GENOTYPE")
    if genotype:
        return apoe4_alleles(genotype)
    for columns in (("APOE A1", "APOE A2"), ("APGEN1", "APGEN2")):
        alleles = list(map(scan.record.number, columns))
        if all(alleles):
            return alleles.count(4)
    return scan.record.number("APOE4")


COLUMNS = (
    known_column("Age", derive=_age, sources=["PTDOB", "PTDOBYY"]),
    known_column("Sex", "PTGENDER"),
    known_column("Education", "PTEDUCAT", unit="years"),
    known_column("APOE4", derive=_apoe4, sources=["GENOTYPE", "APOE A1", "APGEN1"]),
    known_column("Weight", unit="kg", derive=_weight, sources=["VSWEIGHT"]),
    known_column("MMSE", "MMSE Total Score", "MMSCORE"),
    known_column("FAQ", "FAQ Total Score", "FAQTOTAL"),
    known_column("GDS", "GDSCALE Total Score", "GDTOTAL"),
    known_column("NPI-Q", "NPI-Q Total Score", "NPISCORE"),
    *(known_column(name, unit="mm³") for name in ("Hippocampus", "WholeBrain", "Ventricles", "ICV")),
    known_column("CDR", "Global CDR", "CDGLOBAL"),
)

"""What a study's reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from alzray.cohort.cohort import Feature
from alzray.cohort.images.choice import ImageKind
from alzray.cohort.images.files import ImageFile
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.table import Cell, SourceRow
from alzray.cohort.visits.times import VisitTime

Value = float | str | None


@dataclass(eq=False)
class ListedScan:
    """A scan that the study has, whether or not it can be used."""

    subject: str
    name: str
    record: JoinedRows = field(default_factory=JoinedRows)
    images: tuple[ImageFile, ...] = ()
    other_images: tuple[ImageFile, ...] = ()  # masks, repeats and the like, which lost to `images`
    in_mni: bool = False
    given_as: str = "slices"  # or a volume: "native", "mni" or "aligned"
    known: dict[str, Value] = field(default_factory=dict)  # by meaning: values that the reader worked out itself

    time: VisitTime = field(default_factory=VisitTime)
    is_after_baseline: bool = False  # by its time, even if the subject has no earlier scan
    visit_number: int = 0  # its place among the subject's usable scans
    later_visits: dict[SourceRow, float] = field(default_factory=dict)  # for progression: days after it, or NaN
    session: str = ""  # a subject's scans that share one are versions of one scan
    kind: ImageKind = field(default_factory=ImageKind)  # of the versions, the least is used

    diagnosis: str | None = None
    stage: str | None = None
    label_cell: Cell | None = None
    label_is_from_baseline: bool = False  # so it holds only if this is the subject's baseline scan
    unlabelled: str = "no label"  # why, if there is no diagnosis

    left_out: str = ""  # why; the report shows it, so it quotes no cell and no path
    problem: str = ""  # the detail, for the terminal alone

    def set_label(self, diagnosis: str | None, written: str) -> None:
        self.diagnosis = diagnosis
        if diagnosis is None:
            self.unlabelled = "the label is in no class"
            self.problem = repr(written[:40])

    def remove_label(self, reason: str) -> None:
        self.diagnosis = None
        self.stage = None
        self.unlabelled = reason


@dataclass(frozen=True)
class StudyColumn:
    """A feature that a study knows, and the headers that it goes by. `ListedScan.known` wins over them."""

    feature: Feature
    also: tuple[str, ...] = ()
    is_studys: bool = True  # False for a column that only the cohort file or its header speaks of

    @property
    def names(self) -> tuple[str, ...]:
        return (self.feature.name, *self.also)


@dataclass(frozen=True)
class StudyContents:
    """A study's scans, and what its reader knows of its columns and files."""

    scans: list[ListedScan]
    columns: Sequence[StudyColumn] = ()  # without any, the features are age and sex where the tables have them
    label_columns: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # by default, those that occur
    usual_features: Sequence[str] | None = None  # by header, for a layout that has no fixed columns
    sex_codes: dict[str, str] = field(default_factory=dict)
    preferred_files: tuple[str, ...] = ()  # patterns, for a scan with several volumes
    names_give_order: bool = False  # of a subject's scans, where nothing else does
    may_hold_copies: bool = False  # nothing but folders and images says whose a scan is
    notes: Sequence[str] = ()
    credit: str = ""
    # For progression, in a study that codes a visit's diagnosis: its columns, and how a value reads as NC, MCI or AD.
    visit_diagnosis: tuple[Sequence[str], Callable[[Cell], str | None]] | None = None

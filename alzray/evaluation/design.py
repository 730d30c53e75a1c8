"""What a sweep compares: the pairs of its tables, what the MRI adds and a factorial's effects, in Holm's families."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product

from alzray.config.factorial import Effect, Factorial
from alzray.config.sweep import CLINICAL_BASELINES, RowSettings, TableSettings

Pair = tuple[str, str | None]  # a variant and its reference


class Family(StrEnum):
    """The comparisons of a split that Holm's adjustment takes together. Each order of interactions is one more."""

    MODELS = "models"
    BASELINES = "baselines"
    IMAGE_CONTROLS = "image controls"  # all must pass for the MRI to add, so they are not adjusted
    OTHER_FUSED = "other fused models"  # nobody asked about these, so they must not dilute the leading model's
    MAIN_EFFECTS = "main effects"


@dataclass(frozen=True)
class Arm:
    """What a comparison must know of a variant, beside its predictions."""

    kind: str
    sees_images: bool
    features: Sequence[str]
    is_possible: bool  # the cohort has what it needs
    selected: bool  # by a search, on the folds that score it
    training: str | None  # a model's state, from `training_state`


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of variants' scores to test: a pair's difference, or an effect."""

    split: str
    family: str
    weights: Mapping[str, float]
    needs: Collection[str]  # the variants that must be complete
    effect: Effect | None = None
    is_repeat: bool = False  # an earlier one is this pair the other way round
    is_planned: bool = True  # else it is adjusted as one more of its family, and changes no other p-value

    @property
    def added(self) -> tuple[str, ...]:
        return tuple(name for name, weight in self.weights.items() if weight > 0)

    @property
    def subtracted(self) -> tuple[str, ...]:
        return tuple(name for name, weight in self.weights.items() if weight < 0)

    @property
    def key(self) -> frozenset[tuple[str, ...]]:
        """The same for a pair whichever way round it stands."""
        return frozenset([self.added, self.subtracted])

    @property
    def is_interaction(self) -> bool:
        return bool(self.effect and not self.effect.is_main)


@dataclass(frozen=True)
class Design:
    arms: Mapping[str, Arm]  # the variants that tables show
    tables: Mapping[str, Sequence[TableSettings]]  # by split
    fused: Sequence[str]
    leading_fused: str | None
    factorial: Factorial | None

    def pairs_of(self, table: TableSettings) -> list[Pair]:
        """A pair for each of a table's rows. A row that is compared with nothing has None."""
        return [(row.variant, row.against or table.against) for row in self.rows_of(table)]

    def rows_of(self, table: TableSettings) -> list[RowSettings]:
        """A table's own rows, and then the baselines."""
        named = [row.variant for row in table.rows]
        baselines = [RowSettings(variant=name) for name in self._of_kind("baseline") if name not in named]
        return [row for row in (*table.rows, *baselines) if row.variant in self.arms]

    def mri_pairs(self, fused: str) -> list[Pair]:
        """A fused model against the clinical baselines, and the leading one against its image controls too."""
        references = list(CLINICAL_BASELINES)
        if fused == self.leading_fused:
            references += self._of_kind("image_control")
        return list(product([fused], references))

    def contrasts(self, split: str, further: Iterable[Pair] = ()) -> Iterator[Contrast]:
        """All that a split tests, complete or not, in the order of first mention. The effects come last."""
        asked = [pair for table in self.tables[split] for pair in self.pairs_of(table)]
        if self.leading_fused:
            asked += self.mri_pairs(self.leading_fused)
        planned = [*asked, *product(self.fused, CLINICAL_BASELINES)]
        # Another split's table may have one of these the other way round.
        mentioned = [pair for tables in self.tables.values() for table in tables for pair in self.pairs_of(table)]
        planned += [pair for pair in mentioned if pair[::-1] in planned]
        possible = {name for name, arm in self.arms.items() if arm.is_possible}
        pairs = list(dict.fromkeys([*planned, *further]))
        for place, (variant, against) in enumerate(pairs):
            if against and variant != against and possible >= {variant, against}:
                either_way = {(variant, against), (against, variant)}
                family = self._family(variant, against)
                if either_way.isdisjoint(asked) and either_way.intersection(planned):
                    family = Family.OTHER_FUSED
                weights = {variant: 1, against: -1}
                is_repeat = (against, variant) in pairs[:place]
                yield Contrast(split, family, weights, weights, None, is_repeat, (variant, against) in planned)
        if self.factorial:
            for effect in self.factorial.effects():
                order = Family.MAIN_EFFECTS if effect.is_main else f"interactions of {len(effect.settings)}"
                yield Contrast(split, order, effect.weights, self.factorial.cells, effect)

    def _family(self, *pair: str) -> Family:
        kinds = [self.arms[name].kind for name in pair]
        if "baseline" in kinds:
            return Family.BASELINES
        if "image_control" in kinds and self.leading_fused in pair:
            return Family.IMAGE_CONTROLS
        return Family.MODELS

    def _of_kind(self, kind: str) -> list[str]:
        return [name for name, arm in self.arms.items() if arm.kind == kind]

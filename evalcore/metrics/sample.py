"""What the metrics are computed from."""

from dataclasses import dataclass, replace

from evalcore.metrics.arrays import Array, Floats, Groups, Ints, Mask, take, times

ABSENT = -1
"""The class code of a row with no usable label, or no usable prediction."""


@dataclass(frozen=True)
class Sums:
    """Of one term over each group's rows."""

    by_weight: Floats
    by_square: Floats

    @property
    def size(self) -> Floats:
        """Kish's effective number of rows, where the term is 1 for the rows that count."""
        return self.by_weight**2 / self.by_square


@dataclass(frozen=True)
class Entries:
    """One model's rows, ordered by group. Where the warehouse has counted, an entry stands for many rows."""

    groups: Groups
    actual: Array
    """Class codes, or numbers with NaN for ABSENT."""
    predicted: Array
    score: Floats | None = None
    """NaN where unusable."""
    rows: Floats | None = None
    """None, here and below, stands for 1 in every entry."""
    weight: Floats | None = None
    square: Floats | None = None
    """The sum of squared weights, which gives the effective sample size."""
    terms: dict[str, Floats] | None = None
    """Regression: each entry's mean of the error terms, where the warehouse has averaged them."""

    def sum_by_square(self, term: Array | None) -> Floats:
        return self.groups.sum(self.square if term is None else times(term, self.square))

    def sums(self, term: Array | None = None) -> Sums:
        by_weight = self.groups.sum(self.weight if term is None else times(term, self.weight))
        return Sums(by_weight, by_weight if self.square is self.weight else self.sum_by_square(term))

    def reordered(self, order: Ints) -> "Entries":
        return take(self, order)

    def where(self, keep: Mask) -> "Entries":
        return self if keep.all() else replace(take(self, keep), groups=self.groups.where(keep))


@dataclass(frozen=True)
class Sample:
    outcomes: Entries
    scored: tuple[Entries, ...] = ()
    """The same rows with each score column: one for a binary model, one per class for a multi-class one."""
    challenger: "Sample | None" = None
    binned: bool = False
    """Binned scores were counted column by column, so only the `outcomes` of two models pair up."""

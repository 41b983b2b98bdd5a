"""What the metrics are computed from."""

from dataclasses import dataclass, replace

from evalcore.metrics.arrays import Array, Floats, Groups, Ints, Mask, take

ABSENT = -1
"""The class code of a row with no usable label, or no usable prediction."""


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

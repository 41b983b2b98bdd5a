"""The rows that the metrics are computed from."""

from dataclasses import dataclass, replace

from evalcore.metrics.arrays import Array, Floats, Groups, Mask, take, weighted

ABSENT = -1
"""The class code of a row with no usable label, or no usable prediction."""


@dataclass(frozen=True)
class Sums:
    """The sums of one term over each group's rows: once by weight, and once by squared weight."""

    by_weight: Floats
    by_square: Floats

    @property
    def n_effective(self) -> Floats:
        """Kish's effective sample size, where the term is 1 for the rows that count."""
        return self.by_weight**2 / self.by_square


@dataclass(frozen=True)
class Entries:
    """One model's rows, ordered by group. Where the warehouse has counted like rows, one entry stands for many."""

    groups: Groups
    actual: Array
    """Class codes or, for a regression, numbers with NaN where there is none. `predicted` is the same."""
    predicted: Array
    score: Floats | None = None
    """None in `Sample.outcomes`: the scores are in the entries of `Sample.scored`. NaN where one is unusable."""
    rows: Floats | None = None
    """How many rows each entry stands for. None, here and in the next two, means 1 in every entry."""
    weight: Floats | None = None
    square: Floats | None = None
    """The sum of the rows' squared weights, which gives the effective sample size."""
    terms: dict[str, Floats] | None = None
    """Each entry's mean of the analyzers' row terms, where the warehouse has computed them."""
    label_age: Array | None = None
    """When each entry's labels had come, as an index into `core.label_ages`, if their times were read."""

    def sum_by_square(self, term: Array | None) -> Floats:
        return self.groups.sum(self.square if term is None else weighted(term, self.square))

    def sums(self, term: Array | None = None) -> Sums:
        by_weight = self.groups.sum(self.weight if term is None else weighted(term, self.weight))
        return Sums(by_weight, by_weight if self.square is self.weight else self.sum_by_square(term))

    def where(self, keep: Mask) -> "Entries":
        return self if keep.all() else replace(take(self, keep), groups=self.groups.where(keep))


@dataclass(frozen=True)
class Sample:
    outcomes: Entries
    """The actual and the predicted value of every row."""
    scored: tuple[Entries, ...] = ()
    """The same rows with each score column: one for a binary model, and one per class for a multi-class one."""
    challenger: "Sample | None" = None
    binned: bool = False
    """Whether the warehouse counted the rows in bins, column by column. Then only `outcomes` line up across models."""

    @property
    def scored_classes(self) -> range:
        """The class that each score column speaks for. A lone column speaks for the positive class."""
        return range(1, 2) if len(self.scored) == 1 else range(len(self.scored))

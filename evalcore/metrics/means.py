"""The weighted mean of a term, and its sampling error."""

from dataclasses import dataclass

import numpy as np

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, Mask
from evalcore.metrics.definition import Estimate, Range
from evalcore.metrics.sample import Entries, Sums


@dataclass(frozen=True)
class Mean:
    """The sums that give each group's mean. They can be added over sets of rows that do not overlap."""

    rows: Sums
    term: Sums
    squared: Floats
    """The sum of the term's square, by squared weight."""

    @classmethod
    def of(cls, entries: Entries, term: Floats, among: Mask | None = None) -> "Mean":
        """Sum a term, which has a value for each entry, over all the entries or only those `among` marks."""
        term = term if among is None else np.where(among, term, 0.0)
        return cls(entries.sums(among), entries.sums(term), entries.sum_by_square(term * term))

    @property
    def value(self) -> Floats:
        return self.term.by_weight / self.rows.by_weight

    @property
    def variance(self) -> Floats:
        """The sandwich variance, sum(w^2 (x - mean)^2) / sum(w)^2, which holds where weights depend on the term."""
        mean = self.value
        scatter = np.maximum(self.squared - 2 * mean * self.term.by_square + mean**2 * self.rows.by_square, 0)
        return scatter / self.rows.by_weight**2 * intervals.bessel_correction(self.rows.n_effective)

    @property
    def squared_cv(self) -> Floats:
        """The term's squared coefficient of variation, by the effective number of rows."""
        return np.where(self.variance == 0, 0, self.variance * self.rows.n_effective / self.value**2)

    def long_tailed_estimate(self, skewness: Floats | None = None) -> Estimate:
        """Estimate the mean of a positive term that has no upper bound, such as the size of an error."""
        n = self.rows.n_effective
        skewness = intervals.cautious_skewness(self.squared_cv, n) if skewness is None else skewness
        return intervals.skewed(self.value, self.variance, n, skewness)

    def estimate(self, range: Range) -> Estimate:
        return intervals.student(self.value, self.variance, self.rows.n_effective, range)

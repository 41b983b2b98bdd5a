"""Whether a mean differs between the baseline and the current rows by more than chance, given that days differ.

The model has a random effect for each period, whose variance is estimated as DerSimonian and Laird do.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import ndtri_exp

from evalcore.metrics.arrays import Floats, Ints, Mask

_PRIOR_DEGREES = 4
"""Added to the degrees of freedom, which the rows' own variance earns even where the periods are few."""
_FEW_PERIODS, _FEW_PERIODS_INFLATION = 3, 2.0
"""With fewer degrees of freedom the periods' variance is not known, and is guessed to equal the sampling variance."""
_LEAST_LATE_PERIODS = 3
_LATE_START_MARGIN = 1.5
"""A change is dated inside the range only if that adds so much to its z score, which pays for trying several dates."""


@dataclass(frozen=True)
class Periods:
    """The baseline's periods and then the current ones, each in time order."""

    index: Ints
    """Each row's period."""
    starts: Ints
    first_current: int

    @classmethod
    def of(cls, baseline: Ints, current: Ints) -> "Periods":
        (before, in_before), (now, in_now) = (np.unique(side, return_inverse=True) for side in (baseline, current))
        return cls(np.concatenate([in_before, in_now + len(before)]), np.concatenate([before, now]), len(before))

    def __len__(self) -> int:
        return len(self.starts)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.index, values, len(self)).astype(float)

    def totals(self, values: Floats, weight: Floats) -> "PeriodTotals":
        """The totals of one value for each row."""
        return self.totals_of_sums(self.sums(weight * values)[:, None], self.sums(weight * values**2)[:, None], weight)

    def totals_of_sums(self, sums: Floats, squares: Floats, weight: Floats) -> "PeriodTotals":
        """The totals of several values, from their weighted sums and sums of squares, shaped (period, value)."""
        return PeriodTotals(self, sums, squares, self.sums(weight), self.sums(weight**2))


@dataclass(frozen=True)
class PeriodTotals:
    periods: Periods
    sums: Floats
    squares: Floats
    weight: Floats
    squared_weight: Floats

    def z(self, first: int, may_come_and_go: bool = False) -> Floats:
        """For each value, the z score of its rise from the periods before `first` to those from it on.

        A fault that `may_come_and_go` makes the later periods differ, so only the earlier ones then show what is usual.
        """
        is_late, used = np.arange(len(self.periods)) >= first, self.weight > 0
        sides = used & ~is_late, used & is_late
        if not all(side.any() for side in sides):
            return np.zeros(self.sums.shape[1])
        pooled = self._row_variance(used)
        scatter, expected, variance = (np.zeros(self.sums.shape[1]) for _ in range(3))
        spread, concentration, degrees = 0.0, 0.0, 0
        for side in sides:
            share = self.weight[side] / self.weight[side].sum()
            sizes = self.weight[side] ** 2 / self.squared_weight[side]
            means, row_variance = self.sums[side] / self.weight[side, None], self._row_variance(side)
            if side is sides[0] or not may_come_and_go:
                scatter += sizes @ (means - sizes @ means / sizes.sum()) ** 2
                expected += (len(sizes) - 1) * row_variance
                spread += sizes.sum() - (sizes**2).sum() / sizes.sum()
                degrees += len(sizes) - 1
            # Under the null hypothesis a side that happens to have no event has the variance of both.
            variance += np.maximum(row_variance, pooled) * (share**2 / sizes).sum()
            concentration += (share**2)[self.periods.starts[side] != 0].sum()  # undated rows are of many days
        if degrees:
            variance += np.maximum(scatter - expected, 0) / spread * concentration
        variance *= _FEW_PERIODS_INFLATION if degrees < _FEW_PERIODS else 1
        t = np.nan_to_num((self._mean(sides[1]) - self._mean(sides[0])) / np.sqrt(variance), posinf=0, neginf=0)
        z: Floats = -np.sign(t) * ndtri_exp(stats.t.logsf(np.abs(t), degrees + _PRIOR_DEGREES))
        return z

    def greatest_rise(self) -> tuple[float, int, int]:
        """The highest z score of any value's rise, that value's index, and the first period of the rise."""
        first, n_current = self.periods.first_current, len(self.periods) - self.periods.first_current
        lengths = np.unique(np.geomspace(_LEAST_LATE_PERIODS, max(n_current, _LEAST_LATE_PERIODS), 6).round())
        starts = [first, *(len(self.periods) - int(length) for length in lengths if length < n_current)]
        z = np.array([self.z(start) - _LATE_START_MARGIN * (start > first) for start in starts])
        at, value = np.unravel_index(z.argmax(), z.shape)
        return float(z[at, value]), int(value), self._change_point(int(value)) if at else first

    def _change_point(self, value: int) -> int:
        """The period from which one value's mean is highest, by least squares."""
        weight, sums = (np.cumsum(each[::-1])[::-1] for each in (self.weight, self.sums[:, value]))
        late = np.s_[self.periods.first_current :]
        fit = (sums[late] - weight[late] * sums[0] / weight[0]) / np.sqrt(weight[late] * (weight[0] - weight[late]))
        return self.periods.first_current + int(np.nan_to_num(fit, posinf=0).argmax())

    def _mean(self, periods: Mask) -> Floats:
        mean: Floats = self.sums[periods].sum(0) / self.weight[periods].sum()
        return mean

    def _row_variance(self, periods: Mask) -> Floats:
        mean_square: Floats = self.squares[periods].sum(0) / self.weight[periods].sum()
        return (mean_square - self._mean(periods) ** 2).clip(0)

"""Whether a mean differs between the baseline and the current rows by more than chance, given that days differ.

The model has a random effect for each period. Its variance is estimated, and the periods are weighed, as DerSimonian
and Laird do. The effects of neighbouring periods may be correlated.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtr

from evalcore.metrics.arrays import Floats, Ints, Mask

_PRIOR_DEGREES = 4
"""Added to the degrees of freedom, which the rows' own variance earns even where the periods are few."""
_FEW_PERIODS, _FEW_PERIODS_INFLATION = 3, 2.0
"""With fewer degrees of freedom the periods' variance is not known, and is guessed to equal the sampling variance."""
_MOST_CORRELATION = 0.8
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

    def effects(self, residual: Floats, information: Floats, weight: Floats) -> Floats:
        """The random effect of each row's period, from the rows' residuals and their Fisher information.

        The effects are shrunk by how much the baseline's periods differ. Where those are alike, all are 0.
        """
        information = weight * information
        values = np.divide(weight * residual, information, out=np.zeros(len(weight)), where=information > 0)
        effects: Floats = self.totals(values, information).effects()[self.index, 0]
        return effects

    def totals(self, values: Floats, weight: Floats) -> "PeriodTotals":
        """The totals of one value for each row."""
        return self.totals_of_sums(self.sums(weight * values)[:, None], self.sums(weight * values**2)[:, None], weight)

    def totals_of_sums(self, sums: Floats, squares: Floats, weight: Floats) -> "PeriodTotals":
        """The totals of several values, from their weighted sums and sums of squares, shaped (period, value)."""
        return PeriodTotals(self, sums, squares, self.sums(weight), self.sums(weight**2))


@dataclass(frozen=True)
class _Spread:
    """For each value, the variance of the periods' effects and the correlation of neighbouring ones."""

    variance: Floats
    correlation: Floats
    degrees: int

    def z(self, t: Floats) -> Floats:
        """The z score that is as unlikely as this ratio of an estimate to its standard error."""
        t = t / np.sqrt(_FEW_PERIODS_INFLATION if self.degrees < _FEW_PERIODS else 1)
        z: Floats = -np.sign(t) * ndtri(stdtr(self.degrees + _PRIOR_DEGREES, -np.abs(t)).clip(np.finfo(float).tiny))
        return z


@dataclass(frozen=True)
class PeriodTotals:
    """The weighted sums of some values in each period."""

    periods: Periods
    sums: Floats
    squares: Floats
    weight: Floats
    squared_weight: Floats

    def z(self, first: int, may_come_and_go: bool = False) -> Floats:
        """For each value, the z score of its rise from the periods before `first` to those from it on.

        A fault that `may_come_and_go` makes the later periods differ, so only the earlier ones then show what is usual.
        """
        sides = self._sides(first)
        if not all(side.any() for side in sides):
            return np.zeros(self.sums.shape[1])
        spread = self._spread(sides[:1] if may_come_and_go else sides)
        (earlier, of_earlier), (later, of_later) = (self._estimate(side, spread) for side in sides)
        return spread.z(np.nan_to_num((later - earlier) / np.sqrt(of_earlier + of_later), posinf=0, neginf=0))

    def z_above_zero(self, first: int) -> Floats:
        """For each value, the z score of its mean from the period `first` on. All periods show how they differ."""
        sides = self._sides(first)
        spread = self._spread([side for side in sides if side.any()])
        mean, variance = self._estimate(sides[1], spread)
        return spread.z(np.nan_to_num(mean / np.sqrt(variance)))

    def effects(self) -> Floats:
        """The best linear unbiased prediction of how far each period lies from the mean of its side."""
        sides, effects = self._sides(self.periods.first_current), np.zeros(self.sums.shape)
        spread = self._spread(sides[:1])
        for side in sides:
            kept = 1 - 1 / self._design_effect(side, spread)
            effects[side] = kept * (self._means(side) - self._estimate(side, spread)[0])
        return effects

    def greatest_rise(self) -> tuple[float, int, int]:
        """The highest z score of any value's rise, that value's index, and the first period of the rise."""
        first, n_current = self.periods.first_current, len(self.periods) - self.periods.first_current
        lengths = np.unique(np.geomspace(_LEAST_LATE_PERIODS, max(n_current, _LEAST_LATE_PERIODS), 6).round())
        starts = [first, *(len(self.periods) - int(length) for length in lengths if length < n_current)]
        z = np.array([self.z(start) - _LATE_START_MARGIN * (start > first) for start in starts])
        at, value = np.unravel_index(z.argmax(), z.shape)
        return float(z[at, value]), int(value), self.change_point(int(value)) if at else first

    def change_point(self, value: int = 0) -> int:
        """The current period from which one value's mean is highest, by least squares."""
        weight, sums = (np.cumsum(each[::-1])[::-1] for each in (self.weight, self.sums[:, value]))
        late = np.s_[self.periods.first_current :]
        fit = (sums[late] - weight[late] * sums[0] / weight[0]) / np.sqrt(weight[late] * (weight[0] - weight[late]))
        return self.periods.first_current + int(np.nan_to_num(fit, posinf=0).argmax())

    def _sides(self, first: int) -> list[Mask]:
        is_late, used = np.arange(len(self.periods)) >= first, self.weight > 0
        return [used & ~is_late, used & is_late]

    def _spread(self, sides: list[Mask]) -> _Spread:
        """How the periods of each side differ among themselves. The first side shows how far neighbours are alike."""
        excess, scale, degrees, deviations = np.zeros(self.sums.shape[1]), 0.0, 0, []
        for side in sides:
            sizes, means = self._sizes(side), self._means(side)
            deviations.append(means - sizes @ means / sizes.sum())
            excess += sizes @ deviations[-1] ** 2 - (len(sizes) - 1) * self._row_variance(side)
            scale += sizes.sum() - (sizes**2).sum() / sizes.sum()
            degrees += len(sizes) - 1
        if not degrees:
            return _Spread(excess * 0, excess * 0, 0)
        variance, roots = excess.clip(0) / scale, np.sqrt(self._sizes(sides[0]))
        scaled = deviations[0] * roots[:, None]
        # The estimate is lowered by its standard error, so that independent periods seldom lose power by it.
        shared = (scaled[1:] * scaled[:-1]).sum(0) - (scaled**2).sum(0) / np.sqrt(len(roots))
        whole = variance * (roots[1:] @ roots[:-1])
        correlation = np.divide(shared, whole, out=np.zeros(len(whole)), where=whole > 0)
        return _Spread(variance, correlation.clip(0, _MOST_CORRELATION), degrees)

    def _estimate(self, side: Mask, spread: _Spread) -> tuple[Floats, Floats]:
        """The mean of some periods, and its variance. The more that periods differ, the less a large one counts."""
        share = self.weight[side, None] / self._design_effect(side, spread)
        share /= share.sum(0)
        # Under the null hypothesis a side that happens to have no event has the variance of both.
        row_variance = np.maximum(self._row_variance(side), self._pooled_variance)
        concentration = (self.periods.starts[side] != 0) @ share**2  # undated rows are of many days
        concentration = np.minimum(concentration * (1 + spread.correlation) / (1 - spread.correlation), 1)
        variance = row_variance * (1 / self._sizes(side) @ share**2) + spread.variance * concentration
        return (share * self._means(side)).sum(0), variance

    def _design_effect(self, side: Mask, spread: _Spread) -> Floats:
        """How many times the variance of each period's mean is what its rows alone would give it."""
        row_variance = self._pooled_variance
        ratio = np.divide(spread.variance, row_variance, out=np.zeros(len(row_variance)), where=row_variance > 0)
        return 1 + np.outer(self._sizes(side), ratio)

    @cached_property
    def _pooled_variance(self) -> Floats:
        return self._row_variance(self.weight > 0)

    def _sizes(self, periods: Mask) -> Floats:
        """Kish's effective numbers of rows."""
        return self.weight[periods] ** 2 / self.squared_weight[periods]

    def _means(self, periods: Mask) -> Floats:
        return self.sums[periods] / self.weight[periods, None]

    def _mean(self, periods: Mask) -> Floats:
        mean: Floats = self.sums[periods].sum(0) / self.weight[periods].sum()
        return mean

    def _row_variance(self, periods: Mask) -> Floats:
        mean_square: Floats = self.squares[periods].sum(0) / self.weight[periods].sum()
        return (mean_square - self._mean(periods) ** 2).clip(0)

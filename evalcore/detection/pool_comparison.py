"""The two-sample test of a pool of windows against the level that is expected of it."""

import numpy as np

from evalcore.detection import parameters
from evalcore.detection.between_window import BetweenWindows
from evalcore.detection.change_test import ChangeTest
from evalcore.detection.pools import Pools
from evalcore.detection.reference import Reference
from evalcore.detection.variance_functions import Divergence
from evalcore.metrics.arrays import Floats


class PoolComparison:
    """Compares pools with the level that is expected of them. Arrays are shaped (span, window, series)."""

    def __init__(self, test: ChangeTest, reference: Reference, between: BetweenWindows, sums: Floats) -> None:
        self._test, self._reference, self._between, self._sums = test, reference, between, sums
        self.pools = Pools.of(sums)
        self.observed = self._value(self.pools.mean)
        self._variance, self._level_variance = self._variance_of(self.pools), reference.level_variance(between)

    @property
    def inflation(self) -> Floats:
        """The factor by which wandering raises the variance of a pool's difference from the baseline's level."""
        shares = self.pools.between_share + self._reference.between_share
        without = self.pools.sampling_variance + self._reference.level_sampling + shares * self._between.variance
        return np.nan_to_num((self._variance + self._level_variance) / without, nan=1)

    def z(self, longer_sums: Floats) -> Floats:
        """Compare each pool with its best linear prediction from the baseline and from the windows before it.

        `longer_sums` are of those windows and the pool together. They are used only if they agree with the baseline, so
        the level can move only within its own error and wandering, and a slow decline never becomes the new normal.
        """
        pools, before, both = self.pools, Pools.of(longer_sums - self._sums), Pools.of(longer_sums)
        before_variance = self._variance_of(before)
        cross = both.weight**2 * self._variance_of(both) - pools.weight**2 * self._variance
        cross = (cross - before.weight**2 * before_variance) / (2 * pools.weight * before.weight)
        covariance, spread = np.maximum(cross, 0) + self._level_variance, before_variance + self._level_variance
        agrees = before.mean**2 < parameters.AGREEMENT_Z**2 * spread
        slope = np.where(agrees, np.minimum(covariance / spread, 1), 0)
        total = self._variance + self._level_variance - np.where(agrees, slope * covariance, 0)
        level_variance = self._level_variance * np.where(agrees, before_variance / spread, 1)
        variance = np.maximum(total - level_variance, pools.sampling_variance)
        level = self._value(np.where(agrees, slope * before.mean, 0) + self._allowance())
        return self._two_sample_z(variance, level, level_variance)

    def _variance_of(self, pools: Pools) -> Floats:
        return pools.sampling_variance + self._between.in_pool(pools.between_share)

    def _value(self, deviation: Floats) -> Floats:
        return self._test.variance_function.clip(self._reference.level + deviation * np.sqrt(self._reference.unit))

    def _allowance(self) -> Floats | float:
        """Healthy windows have some distance from the pooled baseline. An undated one cannot show how much."""
        if not isinstance(self._test.variance_function, Divergence):
            return 0.0
        is_undated = self._reference.window_size == 0
        allowance: Floats = parameters.DIVERGENCE_ALLOWANCE_Z * np.sqrt(self._between.variance) * is_undated
        return allowance

    def _two_sample_z(self, variance: Floats, level: Floats, level_variance: Floats) -> Floats:
        """Compare two means by the root of their deviance from a common one, as Student's t mapped to a normal deviate.

        Satterthwaite's degrees of freedom fall as more of the variance rests on that between windows, which is
        uncertain and has heavy tails.
        """
        function, share, total = self._test.variance_function, self.pools.between_share, variance + level_variance
        common = (self.observed * level_variance + level * variance) / total
        deviance = (
            function.deviance(self.observed, common) / variance + function.deviance(level, common) / level_variance
        )
        level_share = self._reference.between_share * level_variance / self._level_variance
        uncertain = ((share + level_share) * self._between.error / total) ** 2 / 2
        tails = (share * self._between.variance / total) ** 2 * share / parameters.TAIL_DF
        df = 1 / (uncertain + tails).clip(1e-6, 1)
        z = np.sqrt((df - 0.5) * np.log1p(np.maximum(deviance, 0) / df))  # Wallace's approximation
        signed: Floats = np.copysign(z, self._test.harm(self.observed, level))
        return signed

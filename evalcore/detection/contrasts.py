"""Contrasts: differences between the means of two neighbouring pools of 1, 2, 4, ... windows. That number is the scale.

Their mean squares are the Allan variances, or Haar wavelet variances (Percival 1995, Biometrika 82). They show how
much a metric moves over each length of time, whatever its level.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalcore.detection import parameters
from evalcore.detection.pools import Pools
from evalcore.detection.rolling import TrailingSums, lag
from evalcore.metrics.arrays import Floats, Mask


@dataclass(frozen=True)
class Contrasts:
    """The contrasts that end with each window, shaped (scale, window, series). They are NaN where a pool is empty."""

    difference: Floats
    sampling: Floats
    """The sampling variance of the difference."""
    between_share: Floats
    """The multiple of the variance between independent windows that adds to it."""
    leads_back: Mask
    """Whether the newer pool is nearer to the baseline's level than the older one."""

    @classmethod
    def of(cls, deviation: Floats, sampling: Floats, between: Floats, scales: Sequence[int]) -> "Contrasts":
        trailing = TrailingSums(Pools.terms(deviation, sampling, between))
        whole = [np.where(np.arange(len(deviation))[:, None, None] < scale - 1, 0, trailing(scale)) for scale in scales]
        newer = Pools.of(np.stack(whole))
        older = Pools.of(np.stack([lag(sums, scale) for sums, scale in zip(whole, scales, strict=True)]))
        return cls(
            newer.mean - older.mean,
            newer.sampling_variance + older.sampling_variance,
            newer.between_share + older.between_share,
            np.abs(newer.mean) < np.abs(older.mean) - 1e-9,  # so that rounding never decides a tie
        )

    def terms(self, between: Floats, counted: Mask | bool = True) -> Floats:
        """Return the terms from which the variances are learned, shaped (scale, window, 5, series).

        With w the inverse variance of a squared contrast, they are w, and w times each of: the squared contrast, its
        sampling variance, its share of the variance between windows, and w.
        """
        weight = 1 / (self.sampling + self.between_share * between) ** 2
        factors = np.ones_like(weight), self.difference**2, self.sampling, self.between_share, weight
        counted = counted & np.isfinite(self.difference)
        return np.where(counted[:, :, None], weight[:, :, None] * np.stack(factors, axis=2), 0)

    def are_healthy(self, usual_between: Floats, rough: Floats) -> Mask:
        """Say which contrasts after the baseline may be learned from.

        A healthy metric comes back as often, and as far, as it leaves. A lasting fall or a slow decline only leaves. So
        a contrast of pools counts only if it leads back. Nor does one count that is far larger than the baseline
        (`usual_between`, shaped (scale, series)) and the latest steps (`rough`) suggest, such as an incident's end.
        """
        is_step = (np.arange(len(usual_between)) == 0)[:, None, None]
        usual = np.fmax(self.sampling + usual_between[:, None], self.between_share * rough)
        healthy: Mask = (self.difference**2 < parameters.OUTLIER_Z**2 * usual) & (is_step | self.leads_back)
        return healthy

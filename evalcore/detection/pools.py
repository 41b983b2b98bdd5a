"""Weighted means of runs of neighbouring windows, which are called pools."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalcore.metrics.arrays import Floats


@dataclass(frozen=True)
class Pools:
    """Sums over runs of windows, with inverse-variance weights w. The last two axes are the window and the series."""

    weight: Floats
    deviation: Floats
    """Of w times the window's deviation from the baseline's level."""
    sampling: Floats
    """Of w squared times the window's sampling variance."""
    squared_weight: Floats

    @staticmethod
    def terms(deviation: Floats, sampling: Floats, between: Floats) -> Floats:
        """Return each window's terms of these sums, shaped (window, 4, series). They are 0 where it has no value."""
        weight = 1 / (sampling + between)
        terms = np.stack([weight, weight * deviation, weight**2 * sampling, weight**2], axis=1)
        return np.where(np.isfinite(deviation * sampling)[:, None], terms, 0)

    @classmethod
    def of(cls, sums: Floats) -> "Pools":
        """Name sums of `terms`, shaped (..., 4, series)."""
        return cls(*np.moveaxis(sums, -2, 0))

    @cached_property
    def mean(self) -> Floats:
        return self.deviation / self.weight

    @cached_property
    def sampling_variance(self) -> Floats:
        return self.sampling / self.weight**2

    @cached_property
    def between_share(self) -> Floats:
        """One over Kish's effective number of windows: the part of their variance that stays in the pool's mean."""
        return self.squared_weight / self.weight**2

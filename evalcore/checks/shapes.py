"""How a metric's sampling error depends on its level. Near a bound it is small and lopsided."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import rel_entr

from evalcore.metrics.arrays import Floats
from evalcore.metrics.definition import Range


@dataclass(frozen=True)
class Shape:
    """Unbounded, and the same at every level."""

    rises_with_spread: ClassVar[bool] = False

    def variance(self, level: Floats) -> Floats:
        return np.ones_like(level)

    def scale(self, level: Floats, unit_variance: Floats) -> Floats:
        """What a relative change is relative to."""
        return np.sqrt(unit_variance)

    def reach(self, level: Floats, unit_variance: Floats) -> Floats:
        """About how far one row can be from the level."""
        return self.scale(level, unit_variance)

    def harm(self, observed: Floats, level: Floats, worse: int) -> Floats:
        """`worse` is the sign of a bad change, or 0 for either."""
        return (observed - level) * worse if worse else np.abs(observed - level)

    def deviance(self, observed: Floats, level: Floats) -> Floats:
        return (observed - level) ** 2

    def inside(self, level: Floats, size: Floats) -> Floats:
        """The level, kept half a row away from the bounds."""
        return level

    def clip(self, level: Floats) -> Floats:
        return level


@dataclass(frozen=True)
class Divergence(Shape):
    """A distance from the pooled baseline. Healthy windows that differ from each other differ from their pool too."""

    rises_with_spread: ClassVar[bool] = True


@dataclass(frozen=True)
class Centred(Shape):
    """Best at 0."""

    def harm(self, observed: Floats, level: Floats, worse: int) -> Floats:
        return np.abs(observed) - np.abs(level)


@dataclass(frozen=True)
class Share(Shape):
    """Between two bounds, like a binomial proportion."""

    low: float
    high: float

    def variance(self, level: Floats) -> Floats:
        return (level - self.low) * (self.high - level)

    def scale(self, level: Floats, unit_variance: Floats) -> Floats:
        return self.variance(level) / (self.high - self.low)

    def reach(self, level: Floats, unit_variance: Floats) -> Floats:
        return np.maximum(level - self.low, self.high - level)

    def deviance(self, observed: Floats, level: Floats) -> Floats:
        below, above = (
            rel_entr(observed - self.low, level - self.low),
            rel_entr(self.high - observed, self.high - level),
        )
        deviance: Floats = 2 * (below + above) / (self.high - self.low)
        return deviance

    def inside(self, level: Floats, size: Floats) -> Floats:
        margin = 0.5 / (size + 1)
        return np.clip(level, self.low + margin, self.high - margin)

    def clip(self, level: Floats) -> Floats:
        return np.clip(level, self.low, self.high)


@dataclass(frozen=True)
class Distance(Shape):
    """On one side of a bound, with an error in proportion to its distance from it, like a gamma variable."""

    bound: float

    def _distance(self, level: Floats) -> Floats:
        return np.maximum(np.abs(level - self.bound), 1e-150)

    def variance(self, level: Floats) -> Floats:
        return self._distance(level) ** 2

    def scale(self, level: Floats, unit_variance: Floats) -> Floats:
        return self._distance(level)

    def deviance(self, observed: Floats, level: Floats) -> Floats:
        ratio = self._distance(observed) / self._distance(level)
        return 2 * (ratio - 1 - np.log(ratio))


@dataclass(frozen=True)
class Ordering(Share):
    """An AUC. A few badly placed rows make most of its shortfall, so it is more lopsided than a proportion."""

    def deviance(self, observed: Floats, level: Floats) -> Floats:
        shortfall = Distance(self.high)
        heavier = shortfall.deviance(observed, level) * shortfall.variance(level) / self.variance(level)
        return np.sqrt(super().deviance(observed, level) * heavier)


def shape_of(range: Range) -> Shape:
    bounds = [bound for bound in range if math.isfinite(bound)]
    return Share(*bounds) if len(bounds) == 2 else Distance(*bounds) if bounds else Shape()

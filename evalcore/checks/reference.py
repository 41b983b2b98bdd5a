"""What the baseline says of each series: its level, its sampling error and its spread between windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from evalcore.checks.rolling import Trailing
from evalcore.checks.shapes import Shape
from evalcore.checks.spread import baseline_spread
from evalcore.metrics.arrays import Floats

_UNDATED_WINDOWS = 4  # a sample with no times is taken to span this many windows' worth of spread


@dataclass(frozen=True)
class Reference:
    level: Floats
    size: Floats
    typical_size: Floats
    """Of one of its windows; 0 where it has none."""
    least: Floats
    """The smallest change that matters."""
    unit: Floats
    """The shape's variance at the level. The variances below are multiples of it."""
    per_row: Floats
    sampling: Floats
    """The level's own variance is this, and `spread_share` of the spread."""
    spread_share: Floats
    spread: Floats
    spread_sums: Floats
    prior: Floats
    """The spread to assume until windows show it."""
    inflation: Floats
    """Per span: how much more a pool varies because neighbouring windows are alike."""


def fit_reference(
    pooled: tuple[Floats, Floats, Floats],
    windows: tuple[Floats, Floats],
    shape: Shape,
    least: tuple[float, float],
    spans: Sequence[int],
) -> Reference:
    """From the whole baseline's value, size and variance, and its windows' values and sizes.

    The least change is the larger of an absolute and a relative one.
    """
    (level, size, variance), (values, sizes) = pooled, windows
    unit = shape.variance(shape.inside(level, size))
    # A baseline with hardly an error says little of their size, so it is taken to have had one of the worst.
    variance = np.maximum(variance, (shape.reach(level, np.zeros_like(level)) / size) ** 2)
    per_row = np.where(variance > 0, variance * size / unit, 1.0)
    smallest = np.maximum(least[0], least[1] * shape.scale(level, per_row))
    prior, sampling = (smallest / 2.5) ** 2 / unit + 1e-12, per_row / sizes
    spread, sums = baseline_spread(values / np.sqrt(unit), sampling, prior)
    weight = np.where(np.isfinite(values * sampling), 1 / (sampling + spread), 0)
    share, dated = weight / weight.sum(0), np.where(weight > 0, sizes, 0).sum(0) > size / 2
    # A pooled AUC is not the mean of its windows' AUCs, and windows are what it will be compared with.
    level = np.where(dated, np.nansum(share * values, axis=0), level)
    return Reference(
        level=level,
        size=size,
        typical_size=np.where(dated, size / (weight > 0).sum(0), 0),
        least=smallest,
        unit=unit,
        per_row=per_row,
        sampling=np.where(dated, np.where(weight > 0, share**2 * sampling, 0).sum(0), per_row / size),
        spread_share=np.where(dated, (share**2).sum(0), 1 / _UNDATED_WINDOWS),
        spread=spread,
        spread_sums=sums,
        prior=prior,
        inflation=_inflation(np.nan_to_num((values - level) / np.sqrt(unit)), weight, spans),
    )


def _inflation(deviations: Floats, weight: Floats, spans: Sequence[int]) -> Floats:
    """Measured for the spans that fit into the baseline several times, and used where it is clearly above 1."""
    factors, count = np.ones((len(spans), deviations.shape[1])), len(deviations)
    weighted, weights = Trailing(deviations * weight), Trailing(weight)
    for index, span in enumerate(spans):
        if 1 < span <= count / 5:
            ratio = (weighted(span)[span - 1 :] ** 2).sum(0) / weights(span)[span - 1 :].sum(0) / (1 - span / count)
            freedom = 1.5 * count / span
            doubt = 0.02 if freedom >= 30 else 0.002  # from few pools, a ratio taken by chance would be a large one
            factors[index] = np.where(chdtrc(freedom, ratio * freedom) < doubt, ratio, 1)
    return np.maximum.accumulate(factors, axis=0)

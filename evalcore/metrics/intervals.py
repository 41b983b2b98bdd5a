"""95% intervals."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from evalcore.metrics.arrays import Floats
from evalcore.metrics.definition import POSITIVE, UNIT, Estimate, Range

Z = 1.959963984540054


def unbiasing(size: Floats) -> Floats:
    """n / (n - 1); NaN for a single row, give or take rounding, which shows no spread."""
    return np.where(size > 1 + 1e-9, size / (size - 1), np.nan)


def wilson(share: Floats, size: Floats) -> Estimate:
    variance, pad = share * (1 - share) / size, Z**2 / 2 / size
    centre, reach, shrink = share + pad, np.sqrt(Z**2 * variance + pad * pad), 1 + 2 * pad
    return _within(share, (centre - reach) / shrink, (centre + reach) / shrink, variance, size, UNIT)


def normal(value: Floats, variance: Floats, size: Floats, range: Range, centre: Floats | None = None) -> Estimate:
    """Symmetric about the centre; on the log scale for a metric that is bounded by 0 alone."""
    return _around(value, value if centre is None else centre, Z, variance, size, range)


def student(value: Floats, variance: Floats, size: Floats, range: Range) -> Estimate:
    freedom = size - 1
    if range == POSITIVE:
        # Where a few rows make most of a loss, they alone show its spread: Satterthwaite's idea, from the term's CV.
        lopsided = np.where(variance > 0, variance * size / value**2, 0)
        freedom = 1 + (size - 2) / (1 + 3 * lopsided)
    return _around(value, value, stdtrit(freedom, 0.975), variance, size, range)


def on_log_odds(share: Floats, variance: Floats, size: Floats) -> Estimate:
    centre, reach = logit(share), Z * np.sqrt(variance) / (share * (1 - share))
    return _within(share, expit(centre - reach), expit(centre + reach), variance, size, UNIT)


def _around(
    value: Floats, centre: Floats, quantile: Floats | float, variance: Floats, size: Floats, range: Range
) -> Estimate:
    reach = quantile * np.sqrt(variance)
    if range == POSITIVE:
        factor = np.exp(np.where(reach == 0, 0, reach / centre))
        low, high = centre / factor, centre * factor
    else:
        low, high = centre - reach, centre + reach
    return _within(value, low, high, variance, size, range)


def _within(value: Floats, low: Floats, high: Floats, variance: Floats, size: Floats, range: Range) -> Estimate:
    low, high = np.minimum(np.maximum(low, range[0]), value), np.maximum(np.minimum(high, range[1]), value)
    return Estimate(value, low, high, variance, size)

"""95% intervals."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from evalcore.metrics.arrays import Floats
from evalcore.metrics.definition import POSITIVE, Estimate, Range

Z = 1.959963984540054


def unbiasing(size: Floats) -> Floats:
    """n / (n - 1); NaN for a single row, give or take rounding, which shows no spread."""
    return np.where(size > 1 + 1e-9, size / (size - 1), np.nan)


def wilson(share: Floats, size: Floats) -> Estimate:
    shrink = 1 + Z**2 / size
    centre = (share + Z**2 / (2 * size)) / shrink
    reach = Z * np.sqrt(share * (1 - share) / size + (Z / (2 * size)) ** 2) / shrink
    low, high = np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)
    return Estimate(share, low, high, share * (1 - share) / size, size)


def normal(value: Floats, variance: Floats, size: Floats, range: Range, centre: Floats | None = None) -> Estimate:
    """Symmetric about the centre; on the log scale for a metric that is bounded by 0 alone."""
    return _around(value, value if centre is None else centre, Z, variance, size, range)


def student(value: Floats, variance: Floats, size: Floats, range: Range) -> Estimate:
    return _around(value, value, stdtrit(size - 1, 0.975), variance, size, range)


def on_log_odds(share: Floats, variance: Floats, size: Floats) -> Estimate:
    reach = Z * np.sqrt(variance) / (share * (1 - share))
    return Estimate(share, expit(logit(share) - reach), expit(logit(share) + reach), variance, size)


def _around(
    value: Floats, centre: Floats, quantile: Floats | float, variance: Floats, size: Floats, range: Range
) -> Estimate:
    reach = quantile * np.sqrt(variance)
    if range == POSITIVE:
        factor = np.exp(np.where(reach == 0, 0, reach / centre))
        low, high = centre / factor, centre * factor
    else:
        low, high = centre - reach, centre + reach
    return Estimate(value, np.clip(low, range[0], value), np.clip(high, value, range[1]), variance, size)

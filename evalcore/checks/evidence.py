"""Has a metric moved from its baseline? Many series at once: arrays are shaped (window, series)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalcore.checks.rolling import Trailing
from evalcore.checks.shapes import Shape
from evalcore.checks.spread import baseline_spread, running_spread
from evalcore.metrics.arrays import Floats, Ints, Mask

LEAST_SIZE = 10
"""Effective rows, in the baseline and in a pool of windows, below which nothing is concluded."""
_LEAST_OWN_SIZE = 5
_RECOVERED = 3.0
_TAIL_FREEDOM = 8  # real days have tails about as heavy as Student's t with this many degrees of freedom
_SHORTEST_LINGERING = 3


@dataclass(frozen=True)
class Reference:
    """The baseline of each series."""

    level: Floats
    size: Floats
    typical_size: Floats
    unit: Floats
    """The shape's variance at the level. The variances below are multiples of it."""
    per_row: Floats
    error: Floats
    """The variance of the level itself."""
    spread: Floats
    spread_sums: Floats
    prior: Floats
    least: Floats
    """The smallest change that matters."""
    inflation: Floats
    """Per span: how much more a pool varies because neighbouring windows are alike."""


@dataclass(frozen=True)
class Evidence:
    """For each window, the pool of recent windows that speaks most strongly of a change."""

    decided: Mask
    z: Floats
    """In standard normal units; 0 where no pool shows a change that matters."""
    plain_z: Floats
    """The same, however small the change."""
    lingering_z: Floats
    """The same for longer pools only, and half the change."""
    span: Ints
    mean: Floats
    error: Floats
    """The standard error of that mean."""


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
    per_row = np.where(variance > 0, variance * size / unit, 1.0)
    smallest = np.maximum(least[0], least[1] * shape.scale(level, per_row))
    prior, sampling = smallest**2 / 2 / unit + 1e-12, per_row / sizes
    spread, sums = baseline_spread(values / np.sqrt(unit), sampling, prior)
    weight = np.where(np.isfinite(values * sampling), 1 / (sampling + spread), 0)
    # A pooled AUC is not the mean of its windows' AUCs, and windows are what it will be compared with.
    dated = np.where(weight > 0, sizes, 0).sum(0) > size / 2
    level = np.where(dated, np.nansum(weight * values, axis=0) / weight.sum(0), level)
    error = np.where(dated, 1 / weight.sum(0), per_row / size + spread / 4)
    typical = np.where(dated, size / (weight > 0).sum(0), 0)
    inflation = _inflation(np.nan_to_num((values - level) / np.sqrt(unit)), weight, spans)
    return Reference(level, size, typical, unit, per_row, error, spread, sums, prior, smallest, inflation)


def _inflation(deviations: Floats, weight: Floats, spans: Sequence[int]) -> Floats:
    factors, count = np.ones((len(spans), deviations.shape[1])), len(deviations)
    weighted, weights = Trailing(deviations * weight), Trailing(weight)
    for index, span in enumerate(spans):
        if 1 < span <= count / 5:
            ratio = (weighted(span)[span - 1 :] ** 2).sum(0) / weights(span)[span - 1 :].sum(0) / (1 - span / count)
            factors[index] = np.where(ratio > 1 + 2.5 * np.sqrt(4 / 3 * span / count), ratio, 1)
    return np.maximum.accumulate(factors, axis=0)


def weigh(
    values: Floats, sizes: Floats, first: int, reference: Reference, shape: Shape, worse: int, spans: Sequence[int]
) -> Evidence:
    """Judge the windows from `first` on. `worse` is the sign of a bad change, or 0 for either."""
    sampling = np.where(np.isfinite(values) & (sizes > 0), reference.per_row / sizes, np.nan)
    known, deviation = np.isfinite(sampling), values - reference.level
    spread = running_spread(
        deviation / np.sqrt(reference.unit), sampling, reference.spread, reference.spread_sums, reference.prior
    )
    between, uncertainty = spread.variance[first:], spread.uncertainty[first:]
    weight = 1 / (sampling + reference.spread)
    parts = weight, weight * deviation, weight**2 * sampling, weight**2, sizes
    trailing = Trailing(np.where(known[:, None] & np.isfinite(deviation)[:, None], np.stack(parts, axis=1), 0), first)
    total, shift, within, squares, size = np.stack([trailing(span) for span in spans]).transpose(2, 0, 1, 3)
    # From here on, arrays are shaped (span, window, series).
    raw_variance = (within + squares * between) * reference.inflation[:, None]
    mean, variance = shift / total, raw_variance / total**2
    of_spread = squares / total**2 + np.where(
        reference.typical_size > 0, 1 / reference.size * reference.typical_size, 0.25
    )
    baseline_error = reference.error + np.maximum(between - reference.spread, 0) * (of_spread - squares / total**2)
    whole = variance + baseline_error
    freedom = 1 / (
        of_spread**2 * uncertainty / (2 * whole**2)
        + (between * squares / total**2 / whole) ** 2 * squares / total**2 / _TAIL_FREEDOM
        + np.where(reference.inflation[:, None] > 1, 0.03, 1e-6)
    )
    observed = shape.clip(reference.level + mean)
    common = (observed / variance + reference.level / baseline_error) / (1 / variance + 1 / baseline_error)
    deviance = shape.deviance(observed, common) / variance + shape.deviance(reference.level, common) / baseline_error
    z = np.sqrt((freedom - 0.5) * np.log1p(np.maximum(deviance, 0) / freedom))  # Student's t as a normal deviate
    harm = mean * worse if worse else np.abs(mean)
    z = np.where((size >= LEAST_SIZE - 1e-6) & np.isfinite(z), np.copysign(z, harm), -np.inf)
    z[_recovered(z, total, shift, raw_variance * reference.unit)] = 0

    own = np.where(known[first:], sizes[first:], 0)
    enough = (own >= _LEAST_OWN_SIZE) | ((own > 0) & (own >= reference.typical_size / 2) & (reference.typical_size > 0))
    decided = enough & np.isfinite(z).any(0) & (reference.size >= LEAST_SIZE)
    material = np.where(harm >= reference.least, z, 0)
    lasting = np.where(harm >= reference.least / 2, z, 0)[np.array(spans) >= _SHORTEST_LINGERING]
    best = material.argmax(0)[None]

    def of_best(part: Floats) -> Floats:
        chosen: Floats = np.take_along_axis(part, best, axis=0)[0]
        return chosen

    error = np.sqrt(of_best(variance) * shape.variance(shape.inside(of_best(observed), of_best(size))))
    return Evidence(
        decided, of_best(material), z.max(0), lasting.max(0), np.array(spans)[best[0]], of_best(observed), error
    )


def _recovered(z: Floats, total: Floats, shift: Floats, variance: Floats) -> Mask:
    """The pools whose latest windows are clearly better than their earlier ones, and nearer to the baseline."""
    recovered = np.zeros(z.shape, bool)
    for span in range(1, len(z)):
        at = np.nonzero(z[span] > 1)
        late_total, late_shift, late_variance = (part[:span, at[0], at[1]] for part in (total, shift, variance))
        early_total = total[span][at] - late_total
        early, late = (shift[span][at] - late_shift) / early_total, late_shift / late_total
        error = np.sqrt(np.abs(variance[span][at] - late_variance) / early_total**2 + late_variance / late_total**2)
        gain = (early - late) * np.sign(early)
        recovered[span][at] = ((gain > _RECOVERED * error) & (gain > np.abs(early) / 2)).any(0)
    return recovered

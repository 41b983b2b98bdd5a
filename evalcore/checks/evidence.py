"""Has a metric moved from its baseline? Many series at once: arrays are shaped (window, series)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalcore.checks.reference import Reference
from evalcore.checks.rolling import Trailing
from evalcore.checks.shapes import Shape
from evalcore.checks.spread import MEMORY, Spread, running_spread
from evalcore.metrics.arrays import Floats, Ints, Mask, apply

LEAST_SIZE = 10
"""Effective rows, in the baseline and in a pool of windows, below which nothing is concluded."""
_LEAST_OWN_SIZE = 5
_DISAGREES, _RECOVERED, _SURELY_RECOVERED = 3.0, 2.5, 3.2  # standard errors
_MOST_SHARPENING = 2.0  # standard errors of the baseline
_TAIL_FREEDOM = 6  # real days have tails about as heavy as Student's t with this many degrees of freedom
_INFLATION_FREEDOM = 25
_LONG_POOL, _LONG_POOL_HANDICAP = 6, 0.22  # per doubling: a long pool that fires by chance goes on firing
_SHORTEST_LINGERING = 3
_LEANING, _OWN_HANDICAP = 2.0, 0.2  # standard errors


@dataclass(frozen=True)
class Evidence:
    """For each window, the pool of recent windows that speaks most strongly of a change."""

    decided: Mask
    z: Floats
    """In standard normal units; 0 where no pool shows a change that matters."""
    plain_z: Floats
    """The same, however small the change."""
    own_z: Floats
    """The same for the window alone."""
    lingering_z: Floats
    """The same for longer pools only, half the change, and a stricter test of recovery."""
    span: Ints
    mean: Floats
    error: Floats
    """The standard error of that mean."""


@dataclass(frozen=True)
class _Pools:
    """Weighted sums over runs of windows, shaped (span, window, series)."""

    weight: Floats
    shift: Floats
    sampling: Floats
    squares: Floats
    size: Floats

    @property
    def mean(self) -> Floats:
        """Less the baseline's level."""
        return self.shift / self.weight

    @property
    def spread_share(self) -> Floats:
        return self.squares / self.weight**2

    def variance(self, spread: Floats) -> Floats:
        return self.sampling / self.weight**2 + self.spread_share * spread


def weigh(
    values: Floats, sizes: Floats, first: int, reference: Reference, shape: Shape, worse: int, spans: Sequence[int]
) -> Evidence:
    """Judge the windows from `first` on. `worse` is the sign of a bad change, or 0 for either."""
    deviation = values - reference.level
    known = np.isfinite(deviation) & (sizes > 0)
    sampling = np.where(known, reference.per_row / sizes, np.nan)
    learned = running_spread(
        deviation / np.sqrt(reference.unit), sampling, reference.spread, reference.spread_sums, reference.prior
    )
    weight = 1 / (sampling + reference.spread)
    parts = np.stack([weight, weight * deviation, weight**2 * sampling, weight**2, sizes], axis=1)
    trailing = Trailing(np.where(known[:, None], parts, 0), first)
    sums = np.stack([trailing(span) for span in spans])
    pools, before = (_Pools(*np.moveaxis(each, 2, 0)) for each in (sums, trailing(2 * MEMORY) - sums))

    spread = apply(lambda part: part[first:], learned)
    variance = pools.variance(spread.variance) * reference.inflation[:, None]
    observed = shape.clip(reference.level + pools.mean)
    level, level_variance, kept = _sharpened(reference, before, spread.variance)
    if shape.rises_with_spread:
        level = level + 2 * np.sqrt(spread.variance * reference.unit) * (reference.typical_size == 0)
    freedom = _freedom(reference, pools, spread, variance + level_variance, kept)
    z = _deviate(shape, (observed, variance), (level, level_variance), freedom)
    z = np.copysign(z, shape.harm(observed, level, worse))
    z -= _LONG_POOL_HANDICAP * np.log2(np.maximum(np.array(spans) / _LONG_POOL, 1))[:, None, None]
    z = np.where((pools.size >= LEAST_SIZE - 1e-6) & np.isfinite(z), z, -np.inf)
    recovery = _recovery(z, pools, variance * reference.unit)
    lasting = np.where(recovery > _SURELY_RECOVERED, 0, z)
    z = np.where(recovery > _RECOVERED, 0, z)

    own, typical = np.where(known[first:], sizes[first:], 0), reference.typical_size
    enough = (own >= _LEAST_OWN_SIZE) | ((own >= typical / 2) & (own * typical > 0))
    harm = shape.harm(observed, reference.level, worse)
    material = np.where(harm >= reference.least, z, 0)
    best = material.argmax(0)
    strongest, mean, mean_variance, size = (
        np.take_along_axis(part, best[None], axis=0)[0] for part in (material, observed, variance, pools.size)
    )
    return Evidence(
        decided=enough & np.isfinite(z).any(0) & (reference.size >= LEAST_SIZE),
        z=strongest,
        plain_z=z.max(0),
        own_z=z[0],
        lingering_z=np.where(harm >= reference.least / 2, lasting, 0)[np.array(spans) >= _SHORTEST_LINGERING].max(0),
        span=np.array(spans)[best],
        mean=mean,
        error=np.sqrt(mean_variance * shape.variance(shape.inside(mean, size))),
    )


def supported(own: Evidence, witness: Evidence) -> Evidence:
    """The stronger of the two, with a handicap for the second look. The witness counts only where `own` leans too."""

    def stronger(ours: Floats, theirs: Floats) -> Floats:
        return np.maximum(ours - _OWN_HANDICAP, np.where(ours > _LEANING, theirs, -np.inf))

    z, plain_z = stronger(own.z, witness.z), stronger(own.plain_z, witness.plain_z)
    return replace(own, z=z, plain_z=plain_z, lingering_z=stronger(own.lingering_z, witness.lingering_z))


def _freedom(reference: Reference, pools: _Pools, spread: Spread, variance: Floats, kept: Floats) -> Floats:
    """The degrees of freedom of a difference: fewer where its variance rests on an unsure or heavy-tailed spread."""
    doubt = (pools.spread_share + kept * reference.spread_share) ** 2 * spread.uncertainty / (2 * variance**2)
    tails = (spread.observed * pools.spread_share / variance) ** 2 * pools.spread_share / _TAIL_FREEDOM
    freedom: Floats = 1 / (doubt + tails + (reference.inflation[:, None] > 1) / _INFLATION_FREEDOM + 1e-6)
    return freedom


def _deviate(shape: Shape, one: tuple[Floats, Floats], other: tuple[Floats, Floats], freedom: Floats) -> Floats:
    """How far apart two levels are, each given with its variance: a likelihood ratio, as a normal deviate."""
    common = (one[0] * other[1] + other[0] * one[1]) / (one[1] + other[1])
    deviance = shape.deviance(one[0], common) / one[1] + shape.deviance(other[0], common) / other[1]
    deviate: Floats = np.sqrt((freedom - 0.5) * np.log1p(np.maximum(deviance, 0) / freedom))  # from Student's t
    return deviate


def _sharpened(reference: Reference, before: _Pools, spread: Floats) -> tuple[Floats, Floats, Floats]:
    """The baseline's level and its variance, with the share of that level which still rests on the baseline alone.

    The windows before a pool measure the level too, where they agree with the baseline. They can move it only within
    the baseline's own error, so a slow decline is never taken for the new normal.
    """
    inflation = reference.inflation[-1]
    own, theirs = (
        (reference.sampling + reference.spread_share * spread) * inflation,
        before.variance(spread) * inflation,
    )
    agrees = (before.size > LEAST_SIZE) & (before.mean**2 < _DISAGREES**2 * (own + theirs) * reference.unit)
    kept = np.where(agrees, theirs / (own + theirs), 1)
    reach = _MOST_SHARPENING * np.sqrt(own * reference.unit)
    return reference.level + np.clip(np.where(agrees, (1 - kept) * before.mean, 0), -reach, reach), own * kept, kept


def _recovery(z: Floats, pools: _Pools, variance: Floats) -> Floats:
    """By how many standard errors a pool's latest windows beat its earlier ones, if they are also nearer the baseline.

    The strongest pool dates the change best, so its recovery holds for every pool that reaches as far back.
    """
    recovery, sums = np.zeros(z.shape), (pools.weight, pools.shift, variance * pools.weight**2)
    strongest = z.argmax(0)
    for span in range(1, len(z)):
        window, series = np.nonzero(z[span] > 1)
        weight, shift, scatter = (part[:span, window, series] for part in sums)
        early_weight, early_shift, early_scatter = (
            part[span, window, series] - late for part, late in zip(sums, (weight, shift, scatter), strict=True)
        )
        early = early_shift / early_weight
        gain = (early - shift / weight) * np.sign(early)
        error = np.sqrt(np.abs(early_scatter) / early_weight**2 + scatter / weight**2)
        by_cut = np.nan_to_num(np.where(gain > np.abs(early) / 2, gain / error, 0))
        reaches = np.arange(len(z))[:, None] > by_cut.argmax(0)
        applies = np.where(strongest[window, series] == span, reaches, np.arange(len(z))[:, None] == span)
        recovery[:, window, series] = np.maximum(recovery[:, window, series], by_cut.max(0) * applies)
    return recovery

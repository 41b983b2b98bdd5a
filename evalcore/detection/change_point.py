"""Dates a change that the scan statistic found, and measures the metric since then.

The pool that gave the strongest evidence is no good for this: its length is one of a few fixed ones, so it can reach
back into healthy windows, or miss the start of an old fall. Nothing here decides whether a window is in breach.
"""

from dataclasses import dataclass

import numpy as np

from evalcore.detection import parameters
from evalcore.detection.change_detection import Evidence
from evalcore.detection.change_test import ChangeTest
from evalcore.detection.reference import Reference
from evalcore.detection.rolling import CHI_SQUARE_MEDIAN, forward_fill, lag
from evalcore.detection.series import Series
from evalcore.metrics.arrays import Floats, Ints, Mask, apply, take

_SHORT_STRETCH = 2  # the windows over which wandering is allowed for, in looking for a step or a healthy stretch


@dataclass(frozen=True)
class Change:
    """The metric since its latest change. Arrays are shaped like the evidence, and are 0 where it was not asked for."""

    span: Ints
    """The number of windows since the change, the latest included."""
    level: Floats
    """What is usual for those windows: the baseline's level, and the mean of its cycle in them."""
    mean: Floats
    error: Floats
    """The standard error of the mean."""
    difference_error: Floats
    """That of its difference from the baseline's level."""
    may_be_older: Mask
    """Whether the earlier windows of the horizon look no different, so that the change may lie before them all."""


def locate_change(tested: Series, evidence: Evidence, wanted: Mask) -> Change:
    """Estimate the latest change point for each `wanted` cell of the evidence, by binary segmentation.

    The first estimate is the maximum-likelihood time of one step away from the baseline's level. If the windows since
    then hold another step, or a healthy stretch, the search starts again among the windows after that. The cycle is put
    back in the result.
    """
    test, reference, values, sizes = tested.test, tested.reference, tested.values, tested.sizes
    windows, series = np.nonzero(wanted)
    index = windows + len(values) - len(wanted) - np.arange(min(parameters.HORIZON, len(values)))[:, None]
    recent = _RecentWindows(
        test,
        take(reference, np.s_[..., series]),
        np.where(index >= 0, values[index, series], np.nan),
        sizes[index, series],
        take(evidence, np.s_[..., wanted]),
    )
    whole = limit = np.full(len(series), len(index))
    span = recent.onset(whole, otherwise=np.minimum(evidence.span[wanted], whole))
    for _ in range(parameters.MAX_CHANGE_POINTS):
        cut = recent.latest_cut(span)
        # A cut is no use if the windows after it are back to normal: the breach is then about those before it.
        later = recent.onset(cut, otherwise=span)
        if (later == span).all():
            break
        span, limit = later, np.where(later < span, cut, limit)
    differs = _at_span(recent.step_z(whole, recent.noise(span)), span) > parameters.CHANGE_POINT_Z

    def to_full_shape(cells: Floats) -> Floats:
        array = np.zeros(wanted.shape, cells.dtype)
        array[wanted] = cells
        return array

    effect = recent.mean_of(tested.cycle[index, series], span)
    level, (mean, error, difference_error) = reference.level[series] + effect, recent.mean_and_errors(span)
    level, mean = map(test.variance_function.clip, (level, mean + effect))
    return apply(to_full_shape, Change(span, level, mean, error, difference_error, (limit == whole) & ~differs))


def _at_span(array: Floats, span: Ints) -> Floats:
    """Take each cell's row `span - 1` of an array shaped (age, cell). Of a running sum, that is the span's total."""
    return array[span - 1, np.arange(len(span))]


class _RecentWindows:
    """The windows up to each cell, newest first. Arrays are shaped (age, cell), and sums run from the newest window."""

    def __init__(self, test: ChangeTest, reference: Reference, values: Floats, sizes: Floats, found: Evidence) -> None:
        self._test, self._reference, self._between = test, reference, found.between
        self._known, self._age = np.isfinite(values) & (sizes > 0), np.arange(len(values))[:, None]
        sampling = reference.dispersion / sizes
        weight = self._each_weight = 1 / (sampling + reference.between)
        self._weight, self._sum, self._sum_variance, self._size = (
            np.where(self._known, term, 0).cumsum(0)
            for term in (weight, weight * values, weight**2 * (sampling + found.between.variance), sizes)
        )
        self._mean = self._sum / self._weight
        self._shift = (self._sum - reference.level * self._weight) * np.sign(found.mean - reference.level)
        """The weighted sum of deviations from the baseline's level, positive in the direction of the change."""
        newer, newer_weight = (
            lag(forward_fill(np.where(self._known, each, np.nan), len(values)), 1) for each in (values, weight)
        )
        self._squared_steps = np.where(self._known, (values - newer) ** 2 / (1 / weight + 1 / newer_weight), np.nan)

    def onset(self, limit: Ints, otherwise: Ints) -> Ints:
        """Return the span, of at most `limit` windows, whose mean is most surely worse by the minimum effect."""
        material = self._test.harm(self._mean, self._reference.level) >= self._reference.min_effect
        possible = material & self._known & (self._shift > 0) & (self._age < limit)
        best = np.where(possible, self._shift / np.sqrt(self._weight), -np.inf).argmax(0) + 1
        return np.where(possible.any(0), best, otherwise)

    def noise(self, span: Ints) -> Floats:
        """Return the variance of a window of weight 1, among the latest `span`.

        A broken model can vary far more than its baseline did, so the median step between these windows is a floor.
        """
        function = self._test.variance_function
        unit = np.maximum(function.variance(function.clip(_at_span(self._mean, span))), self._reference.unit)
        expected = unit * _at_span(self._sum_variance / self._weight, span)
        steps = np.sort(np.where(self._age < span, self._squared_steps, np.nan), axis=0)
        count = np.isfinite(steps).sum(0)
        observed = np.where(count > 1, _at_span(steps, (count + 1) // 2), 0) / CHI_SQUARE_MEDIAN
        noise: Floats = np.maximum(expected, observed) * self._inflation(np.minimum(span, _SHORT_STRETCH))
        return noise

    def step_z(self, span: Ints, noise: Floats) -> Floats:
        """Return for each age the two-sample z of the windows up to it against the rest of the latest `span`.

        It is 0 where the two differ by less than the minimum effect.
        """
        older_weight = _at_span(self._weight, span) - self._weight
        step = np.abs((_at_span(self._sum, span) - self._sum) / older_weight - self._mean)
        z = step / np.sqrt(noise * (1 / self._weight + 1 / older_weight))
        return np.where((older_weight > 0) & (step >= self._reference.min_effect), z, 0)

    def latest_cut(self, span: Ints) -> Ints:
        """Return how many of the latest `span` windows come after a further change, or all if there is none."""
        noise = self.noise(span)
        z = self.step_z(span, noise)
        # A healthy stretch between two like falls is no single step. Page's CUSUM of log-likelihood ratios finds it.
        shift = _at_span(self._shift / self._weight, span)
        log_ratio = shift * (self._shift - shift / 2 * self._weight) / noise
        healthy = (np.maximum.accumulate(log_ratio) - log_ratio > parameters.HEALTHY_LOG_RATIO) & (self._age < span)
        cut = np.where(healthy.any(0), healthy.argmax(0), span)
        return np.where(z.max(0) > parameters.CHANGE_POINT_Z, z.argmax(0) + 1, cut)

    def mean_of(self, other: Floats, span: Ints) -> Floats:
        """Return the mean of another quantity over the latest `span` windows, with the same weights."""
        return _at_span(np.where(self._known, self._each_weight * other, 0).cumsum(0) / self._weight, span)

    def mean_and_errors(self, span: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the mean of the latest `span` windows, its standard error, and that of its change."""
        function, mean = self._test.variance_function, _at_span(self._mean, span)
        unit = function.variance(function.off_bounds(mean, _at_span(self._size, span)))
        variance = unit * _at_span(self._sum_variance / self._weight**2, span) * self._inflation(span)
        level_variance = self._reference.level_variance(self._between) * self._reference.unit
        return mean, np.sqrt(variance), np.sqrt(variance + level_variance)

    def _inflation(self, span: Ints) -> Floats:
        """Return the factor by which wandering raises the variance of the mean of the latest `span` windows."""
        share = 1 / _at_span(self._known.cumsum(0), span)
        wander = self._between.in_pool(share) - share * self._between.variance
        return 1 + wander / _at_span(self._sum_variance / self._weight**2, span)

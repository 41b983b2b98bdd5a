"""The errors of a model that predicts a number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, times
from evalcore.metrics.definition import POSITIVE, REAL, Estimate, Family
from evalcore.metrics.ratios import NO_LABELS
from evalcore.metrics.sample import Entries


def error_terms(
    predicted: Any, actual: Any, centre: Any, absolute: Callable[[Any], Any], over: Callable[[Any, Any], Any]
) -> Iterator[tuple[str, Any]]:
    """The terms whose means give every metric, for arrays and SQL columns alike.

    `over` divides, and gives 0 for a divisor of 0. `centre` is near the mean of `actual`, so that no digits cancel.
    """
    error, deviation = predicted - actual, actual - centre
    squared, spread, relative = error * error, deviation * deviation, absolute(over(error, actual))
    yield from [("error", error), ("absolute", absolute(error)), ("squared", squared), ("fourth", squared * squared)]
    yield from [("relative", relative), ("relative_squared", relative * relative), ("nonzero", over(actual, actual))]
    yield from [("deviation", deviation), ("spread", spread), ("spread_squared", spread * spread)]
    yield "squared_by_spread", squared * spread


@dataclass(frozen=True)
class Residuals:
    """The weighted mean of each of `error_terms`, per group."""

    size: Floats
    error: Floats
    absolute: Floats
    squared: Floats
    fourth: Floats
    relative: Floats
    relative_squared: Floats
    nonzero: Floats
    deviation: Floats
    spread: Floats
    spread_squared: Floats
    squared_by_spread: Floats

    @classmethod
    def of(cls, entries: Entries) -> "Residuals":
        usable = ~(np.isnan(entries.actual) | np.isnan(entries.predicted))
        averaged = entries.terms and ((name, term[usable]) for name, term in entries.terms.items())
        entries = entries.where(usable)
        groups, weight = entries.groups, entries.weight
        total = groups.sum(weight)
        centre = groups.spread(groups.sum(times(entries.actual, weight)) / total)
        terms = averaged or error_terms(entries.predicted, entries.actual, centre, np.abs, _over)
        means = {name: groups.sum(times(term, weight)) / total for name, term in terms}
        return cls(total**2 / groups.sum(entries.square), **means)


def _over(dividend: Floats, divisor: Floats) -> Floats:
    return np.where(divisor == 0, 0, dividend / divisor)


ERROR_METRICS: Family[Residuals] = Family("Regression")


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def mae(means: Residuals) -> Estimate:
    """The mean of abs(predicted - actual)"""
    return intervals.of_mean(means.absolute, means.squared, means.size, POSITIVE)


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def mse(means: Residuals) -> Estimate:
    """The mean of (predicted - actual)^2"""
    return intervals.of_mean(means.squared, means.fourth, means.size, POSITIVE)


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def rmse(means: Residuals) -> Estimate:
    """The square root of `mse`"""
    square = mse.measure(means)
    assert square.low is not None and square.high is not None and square.variance is not None
    variance = square.variance / (4 * square.value)
    return Estimate(np.sqrt(square.value), np.sqrt(square.low), np.sqrt(square.high), variance, means.size)


@ERROR_METRICS.define(None, REAL, NO_LABELS)
def bias(means: Residuals) -> Estimate:
    """The mean of predicted - actual"""
    return intervals.of_mean(means.error, means.squared, means.size, REAL)


@ERROR_METRICS.define("higher", (-np.inf, 1.0), "every actual value is the same")
def r2(means: Residuals) -> Estimate:
    """1 - `mse` / the variance of actual"""
    variance = means.spread - means.deviation**2
    # Equal values leave a rounding error around their mean, not 0.
    unexplained = means.squared / np.where(variance > 1e-10 * means.spread, variance, np.nan)
    pull = means.fourth - 2 * unexplained * means.squared_by_spread + unexplained**2 * means.spread_squared
    share = intervals.of_mean(unexplained, unexplained**2 + pull / variance**2, means.size, POSITIVE)
    assert share.low is not None and share.high is not None
    return Estimate(1 - unexplained, 1 - share.high, 1 - share.low, share.variance, means.size)


@ERROR_METRICS.define("lower", POSITIVE, "every actual value is 0")
def mape(means: Residuals) -> Estimate:
    """The mean of abs((predicted - actual) / actual), as a fraction; rows whose actual is 0 are left out"""
    share = means.nonzero
    return intervals.of_mean(means.relative / share, means.relative_squared / share, means.size * share, POSITIVE)

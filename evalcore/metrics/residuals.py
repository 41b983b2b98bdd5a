"""The errors of a model that predicts a number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats
from evalcore.metrics.definition import POSITIVE, REAL, Estimate, Family
from evalcore.metrics.means import Mean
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
    error: Mean
    absolute: Mean
    squared: Mean
    relative: Mean
    """Among the rows whose actual value is not 0."""
    spread: Mean
    deviation: Floats
    squared_by_spread: Floats

    @classmethod
    def of(cls, entries: Entries) -> "Residuals":
        usable = ~(np.isnan(entries.actual) | np.isnan(entries.predicted))
        averaged = entries.terms and ((name, term[usable]) for name, term in entries.terms.items())
        entries = entries.where(usable)
        rows = entries.sums()
        centre = entries.groups.spread(entries.sums(entries.actual).by_weight / rows.by_weight)
        terms = averaged or error_terms(entries.predicted, entries.actual, centre, np.abs, _over)
        sums = {name: entries.sums(term) for name, term in terms}
        return cls(
            Mean(rows, sums["error"], sums["squared"].by_square),
            Mean(rows, sums["absolute"], sums["squared"].by_square),
            Mean(rows, sums["squared"], sums["fourth"].by_square),
            Mean(sums["nonzero"], sums["relative"], sums["relative_squared"].by_square),
            Mean(rows, sums["spread"], sums["spread_squared"].by_square),
            sums["deviation"].by_weight / rows.by_weight,
            sums["squared_by_spread"].by_square,
        )


def _over(dividend: Floats, divisor: Floats) -> Floats:
    return np.where(divisor == 0, 0, dividend / divisor)


ERROR_METRICS: Family[Residuals] = Family("Regression")


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def mae(means: Residuals) -> Estimate:
    """The mean of abs(predicted - actual)"""
    return means.absolute.estimate(POSITIVE)


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def mse(means: Residuals) -> Estimate:
    """The mean of (predicted - actual)^2"""
    return means.squared.estimate(POSITIVE)


@ERROR_METRICS.define("lower", POSITIVE, NO_LABELS)
def rmse(means: Residuals) -> Estimate:
    """The square root of `mse`"""
    square = mse.measure(means)
    return square.mapped(np.sqrt, 0.5 / np.sqrt(square.value))


@ERROR_METRICS.define(None, REAL, NO_LABELS)
def bias(means: Residuals) -> Estimate:
    """The mean of predicted - actual"""
    return means.error.estimate(REAL)


@ERROR_METRICS.define("higher", (-np.inf, 1.0), "every actual value is the same")
def r2(means: Residuals) -> Estimate:
    """1 - `mse` / the variance of actual"""
    squared, spread, rows = means.squared, means.spread, means.squared.rows
    variance = spread.value - means.deviation**2
    # Equal values leave a rounding error around their mean, not 0.
    unexplained = squared.value / np.where(variance > 1e-10 * spread.value, variance, np.nan)
    pull = squared.squared - 2 * unexplained * means.squared_by_spread + unexplained**2 * spread.squared
    error = np.maximum(pull, 0) / (variance * rows.by_weight) ** 2 * intervals.unbiasing(rows.size)
    return intervals.student(unexplained, error, rows.size, POSITIVE).mapped(lambda share: 1 - share, -1)


@ERROR_METRICS.define("lower", POSITIVE, "every actual value is 0")
def mape(means: Residuals) -> Estimate:
    """The mean of abs((predicted - actual) / actual), as a fraction; rows whose actual is 0 are left out"""
    return means.relative.estimate(POSITIVE)

"""Metrics of a whole K x K matrix."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Array, Floats, defined_mean
from evalcore.metrics.balance import statistic
from evalcore.metrics.counts import FN, FP, STEP, TP, Confusion, effective_share, nudged
from evalcore.metrics.definition import POSITIVE, SIGNED_UNIT, UNIT, Estimate, Family, Range
from evalcore.metrics.ratios import FORMULAS, NO_LABELS

MATRIX_METRICS: Family[Confusion] = Family("Multi-class, overall")


def with_interval(confusion: Confusion, value: Floats, slopes: Floats, range: Range) -> Estimate:
    """The delta method, given the value's slope in each class's TP, FP, FN and TN."""
    tp, fp, fn, tn = np.nan_to_num(slopes)
    # A row in cell (i, j) is a TN to every class but i and j.
    cell = tn.sum(1)[:, None, None] + (fn - tn)[:, :, None] + (fp - tn)[:, None, :]
    cell += np.eye(tp.shape[1]) * (tp - fp - fn + tn)[:, :, None]
    weight, square = confusion.weight.sum((1, 2)), confusion.square.sum((1, 2))
    # One more row of each of the four kinds, shared among the classes: a matrix with no errors is not certain.
    padding = (tp**2 + fp**2 + fn**2 + tn**2).mean(1) * (square / weight) ** 2
    return intervals.normal(value, (cell**2 * confusion.square).sum((1, 2)) + padding, weight**2 / square, range)


def macro_average(confusion: Confusion, name: str, range: Range) -> Estimate:
    cells = confusion.against_rest.cells
    values = FORMULAS[name](cells)
    defined = np.isfinite(values)
    slopes = np.where(defined, FORMULAS[name](nudged(cells)).imag / STEP, 0) / defined.sum(1, keepdims=True)
    return with_interval(confusion, defined_mean(values), slopes, range)


def _agreement(confusion: Confusion, formula: Callable[[Array, Array, Array, Array], Array]) -> Estimate:
    """A formula of four sums over the classes, each of which is built from one class's counts alone."""

    def terms(cells: Array) -> Array:
        tp, fp, fn, tn = cells
        actual, said = tp + fn, tp + fp
        return np.array([tp * tn - fp * fn, actual * (fp + tn), said * (fn + tn), actual * (fn + tn)])

    cells = confusion.against_rest.cells
    sums = terms(cells).sum(-1)
    nudges = terms(nudged(cells)).imag * 1j
    slopes = formula(*(sums[:, None, :, None] + nudges)).imag / STEP
    return with_interval(confusion, formula(*sums), slopes, SIGNED_UNIT)


def _right(confusion: Confusion) -> tuple[Floats, Floats]:
    counts = confusion.against_rest
    return effective_share(*(part[cell].sum(1) for cell in (TP, FN) for part in (counts.cells, counts.squares)))


@MATRIX_METRICS.define("higher", UNIT, NO_LABELS)
def accuracy(confusion: Confusion) -> Estimate:
    """The share of rows on the diagonal"""
    return intervals.wilson(*_right(confusion))


@MATRIX_METRICS.define("lower", UNIT, NO_LABELS)
def misclassification_rate(confusion: Confusion) -> Estimate:
    """The share of rows off the diagonal"""
    share, size = _right(confusion)
    return intervals.wilson(1 - share, size)


@MATRIX_METRICS.define("higher", UNIT, NO_LABELS)
def balanced_accuracy(confusion: Confusion) -> Estimate:
    """The mean recall of the classes that occur"""
    return macro_average(confusion, "recall", UNIT)


@MATRIX_METRICS.define("higher", SIGNED_UNIT, "the labels and the predictions are all one class")
def kappa(confusion: Confusion) -> Estimate:
    """(accuracy - chance agreement) / (1 - chance agreement)"""
    return _agreement(confusion, lambda covariance, _actual, _said, by_chance: covariance / by_chance)


@MATRIX_METRICS.define("higher", SIGNED_UNIT, "only one class among the labels or the predictions")
def mcc(confusion: Confusion) -> Estimate:
    """The correlation of actual and predicted classes, each written as indicators"""
    return _agreement(confusion, lambda covariance, actual, said, _by_chance: covariance / np.sqrt(actual * said))


def _bowker(confusion: Confusion) -> tuple[Floats, Floats]:
    share, size = confusion.pairs().share([FN], [FP])
    total = np.where(size > 0, statistic(share, size), 0).sum((1, 2)) / 2
    return np.where(confusion.weight.sum((1, 2)) > 0, total, np.nan), (size > 0).sum((1, 2)) / 2


@MATRIX_METRICS.define(None, POSITIVE, "no errors")
def bowker_statistic(confusion: Confusion) -> Estimate:
    """The sum of McNemar's statistic over the pairs of classes"""
    total, pairs = _bowker(confusion)
    return Estimate(np.where(pairs > 0, total, np.nan))


@MATRIX_METRICS.define(None, UNIT, NO_LABELS)
def bowker_p(confusion: Confusion) -> Estimate:
    """Its chi-square tail, with a degree of freedom for each pair that was confused at all; 1 with no errors"""
    total, pairs = _bowker(confusion)
    return Estimate(chdtrc(np.maximum(pairs, 1), total))

"""The measures by which advice is judged, each as a mean over rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from evalcore.diagnosis.periods import Periods, PeriodTotals
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Groups, Ints, Mask
from evalcore.metrics.sample import Entries
from evalcore.metrics.scores import ScoreColumn

MIN_ROWS = 20  # a mean over fewer effective rows, or an AUC with fewer in a class, shows nothing


@dataclass(frozen=True)
class Losses:
    """A measure as a weighted mean of a term for each row, where lower is better. Rows that do not count weigh 0."""

    term: Floats
    weight: Floats
    period: Ints

    @property
    def mean(self) -> float:
        """NaN if too few rows count."""
        total = self.weight.sum()
        enough = total > 0 and total**2 >= MIN_ROWS * (self.weight @ self.weight)
        return float(self.term @ self.weight / total) if enough else np.nan

    def take(self, rows: Mask) -> "Losses":
        return Losses(self.term[rows], self.weight[rows], self.period[rows])

    def after(self, earlier: "Losses") -> PeriodTotals:
        """The totals by period, with the `earlier` losses in the baseline's place."""
        term, weight = np.append(earlier.term, self.term), np.append(earlier.weight, self.weight)
        return Periods.of(earlier.period, self.period).totals(term, weight)


@dataclass(frozen=True)
class Measure:
    name: str
    losses: Callable[[Rows], Losses]
    least: tuple[float, float]
    """The smallest change that matters is the larger of this amount, and this part of the baseline's mean loss."""
    shown: Callable[[float], float] = float
    """From the mean loss to the figure that `name` stands for."""

    def least_effect(self, usual: float) -> float:
        return max(self.least[0], self.least[1] * abs(usual))


def _of_rows(rows: Rows, term: Floats | Mask, among: Mask | bool = True) -> Losses:
    return Losses(term.astype(float), rows.weight * among, rows.period)


def _complement(loss: float) -> float:
    return 1 - loss


def scored_classes(rows: Rows) -> range:
    """Return the class that each score column speaks for."""
    return range(1, 2) if rows.scores.shape[1] == 1 else range(rows.scores.shape[1])


def _outcomes(rows: Rows) -> Mask:
    outcomes: Mask = rows.actual[:, None] == np.array(scored_classes(rows))
    return outcomes


def _misranked(rows: Rows) -> Losses:
    """Write 1 - AUC as a mean of pseudo-values, averaged over the classes that have enough rows.

    Rows are ranked within runs of periods, so that scores which shift during the range do not seem to rank worse.
    """
    order = rows.period.argsort(kind="stable")
    actual, weight, period = rows.actual[order].astype(np.intp), rows.weight[order], rows.period[order]
    terms = []
    for score, positive in zip(rows.scores[order].T, scored_classes(rows), strict=True):
        is_positive = actual == positive
        if min(is_positive.sum(), (~is_positive).sum()) >= MIN_ROWS:
            runs = _runs(period, is_positive)
            column = ScoreColumn(Entries(runs, actual, actual, score, None, weight, weight**2), positive)
            influence = column.auc_influence() * runs.broadcast(runs.sum(weight))
            terms.append(1 - runs.broadcast(column.labelled.ranking.auc) - influence)
    term = np.zeros(len(rows))
    term[order] = np.mean(terms, axis=0) if terms else 0
    return _of_rows(rows, term, bool(terms))


def _runs(sorted_period: Ints, is_positive: Mask) -> Groups:
    """Cut rows into the shortest runs of whole periods that hold enough of both classes."""
    positives, starts = np.append(0, is_positive.cumsum()), [0]

    def is_enough(start: int, end: int) -> bool:
        return bool(MIN_ROWS <= positives[end] - positives[start] <= end - start - MIN_ROWS)

    for start in (np.flatnonzero(np.diff(sorted_period)) + 1).tolist():
        if is_enough(starts[-1], start) and is_enough(start, len(is_positive)):
            starts.append(start)
    return Groups(np.array([*starts, len(is_positive)]))


def _unexplained(rows: Rows) -> Losses:
    """Write 1 - r^2 as a mean of pseudo-values. It is what no rising line in a regression's predictions explains."""
    share = rows.weight / rows.weight.sum()
    x, y = (values - values @ share for values in (rows.predicted, rows.actual))
    error = (y - np.fmax(0, (x * y) @ share / (x**2 @ share)) * x) ** 2
    ratio = error @ share / (y**2 @ share)
    return _of_rows(rows, ratio + (error - ratio * y**2) / (y**2 @ share))


def _missed(rows: Rows, actual: int) -> Losses:
    return _of_rows(rows, rows.predicted != rows.actual, rows.actual == actual)


def _inseparable(rows: Rows) -> Losses:
    """Write -d' as a mean of pseudo-values. Unlike any error rate, it stays put when only a threshold moves."""
    term = np.zeros(len(rows))
    for actual in (0, 1):
        missed = _missed(rows, actual)
        if np.isnan(missed.mean):
            return _of_rows(rows, term, False)
        count = np.count_nonzero(missed.weight)
        probit = ndtri((missed.mean * count + 0.5) / (count + 1))
        slope = np.sqrt(2 * np.pi) * np.exp(probit**2 / 2) * rows.weight.sum() / missed.weight.sum()
        term += probit + (rows.actual == actual) * (missed.term - missed.mean) * slope
    return _of_rows(rows, term)


def recall(actual: int, name: str = "the recall of one class") -> Measure:
    return Measure(name, lambda rows: _missed(rows, actual), (0.02, 0.1), _complement)


def cost(false_positive: float, false_negative: float) -> Measure:
    def losses(rows: Rows) -> Losses:
        price = np.where(rows.actual == 1, false_negative, false_positive)
        return _of_rows(rows, price * (rows.predicted != rows.actual))

    return Measure("the cost of 1,000 rows", losses, (0.0, 0.05), lambda loss: 1000 * loss)


def calibration_gaps(baseline: Rows) -> list[Measure]:
    """Return two measures for each class: by how much its mean probability is too high, and too low."""

    def gap(column: int, sign: int, rate: float) -> Measure:
        def losses(rows: Rows) -> Losses:
            return _of_rows(rows, sign * (rows.scores[:, column] - (rows.actual == scored_classes(rows)[column])))

        return Measure("mean probability minus actual rate", losses, (0.2 * min(rate, 1 - rate), 0.0))

    rates = np.average(_outcomes(baseline), axis=0, weights=baseline.weight)
    return [gap(column, sign, rate) for column, rate in enumerate(rates) if 0 < rate < 1 for sign in (1, -1)]


ROC_AUC = Measure("ROC AUC", _misranked, (0.005, 0.1), _complement)
CORRELATION = Measure("the squared correlation", _unexplained, (0.005, 0.1), _complement)
SEPARATION = Measure("the separation of the classes (d')", _inseparable, (0.0, 0.1), lambda loss: -loss)
RECALL = recall(1, "recall")
SPECIFICITY = replace(recall(0, "specificity"), least=(0.001, 0.15))
ACCURACY = Measure("accuracy", lambda rows: _of_rows(rows, rows.predicted != rows.actual), (0.005, 0.1), _complement)
BRIER = Measure(
    "the Brier score", lambda rows: _of_rows(rows, ((rows.scores - _outcomes(rows)) ** 2).sum(1)), (0.0, 0.05)
)
MAE = Measure("MAE", lambda rows: _of_rows(rows, np.abs(rows.predicted - rows.actual)), (0.0, 0.05))
RMSE = Measure("RMSE", lambda rows: _of_rows(rows, (rows.predicted - rows.actual) ** 2), (0.0, 0.1), np.sqrt)

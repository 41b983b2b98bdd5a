"""Whether a column was made from the model's output or from the label, and so cannot be one of its inputs."""

import numpy as np
import pandas as pd

from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Ints

_BINS = 64
_MOST_CLASSES = 10  # the first classes show a leak as well as all would
_LEAST_ROWS = 50
_LEAK = 0.1  # a column that leaves less than this part of a target's variance unexplained gives it away ...
_BETTER = 0.5  # ... if the target is the label, only by leaving less than this part of what the model leaves


class Leaks:
    """The outputs and labels of a sample, prepared once for all its columns."""

    def __init__(self, rows: Rows) -> None:
        scores = list(rows.scores.T[:_MOST_CLASSES])
        confidence = [np.abs(scores[0] - 0.5)] if len(scores) == 1 else [rows.scores.max(1)] if scores else []
        self._orders = [_tied_runs(output) for output in (*scores, *confidence, rows.predicted) if np.ptp(output) > 0]
        self._ranks = [_ranks(output) for output in scores or [rows.predicted]]
        self._labelled, self._n_classes = rows.is_labelled, rows.n_classes
        actual, predicted = rows.actual[self._labelled], rows.predicted[self._labelled]
        if rows.n_classes:
            self._label = [(actual == index) * 1.0 for index in np.unique(actual)[:_MOST_CLASSES]]
            self._errors = [(actual != predicted) * 1.0]
        else:
            self._label, self._errors = [_ranks(actual)], [_ranks(predicted - actual), _ranks(abs(predicted - actual))]
        by_model = [
            unexplained(bins_of(pd.Series(each[self._labelled])), self._label) for each in (*scores, rows.predicted)
        ]
        self._leak = min(_LEAK, _BETTER * min(by_model))

    def are_repeated_by(self, values: "pd.Series[float]") -> bool:
        """Whether the column never falls, or never rises, with an output: as its logit, decile or band does not."""
        if len(values) < _LEAST_ROWS or values.hasnans:
            return False
        for order, starts in self._orders:
            ordered = values.to_numpy()[order]
            numbers = ordered if values.dtype == float else pd.factorize(ordered)[0]
            low, high = np.minimum.reduceat(numbers, starts), np.maximum.reduceat(numbers, starts)
            # A strong flag can be constant within one predicted class, so among classes the ranges must not touch.
            below = np.less if len(starts) <= self._n_classes else np.less_equal
            if below(high[:-1], low[1:]).all() or below(high[1:], low[:-1]).all():
                return True
        return False

    def are_given_away_by(self, values: "pd.Series[float]") -> bool:
        """Whether the column nearly fixes the model's error, or fixes the label far better than the model does."""
        bins = bins_of(values)[self._labelled]
        return unexplained(bins, self._label) < self._leak or any(
            unexplained(bins, [error]) < _LEAK for error in self._errors
        )

    def tie(self, values: "pd.Series[float]") -> float:
        """Return the part of the variance of the output's rank that the column explains."""
        return 1 - unexplained(bins_of(values), self._ranks)


def _tied_runs(output: Floats) -> tuple[Ints, Ints]:
    """Return the order that sorts an output, and where each of its values starts in that order."""
    order = output.argsort()
    return order, np.unique(output[order], return_index=True)[1]


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.Series(values).rank(), float)


def bins_of(values: "pd.Series[float]") -> Ints:
    """Number the categories, or the quantile bins of a number. Missing values are 0."""
    if values.dtype != float:
        return pd.factorize(values)[0] + 1
    bins = min(_BINS, len(values) // 10)
    return np.asarray(((values.rank(method="min") - 1) * bins // len(values) + 1).fillna(0), np.intp)


def unexplained(bins: Ints, targets: list[Floats]) -> float:
    """Return the part of the targets' variance that is left when each row is guessed from the others in its bin."""
    if len(bins) < _LEAST_ROWS:
        return 1.0
    others, left, total = np.bincount(bins)[bins] - 1, 0.0, 0.0
    for target in targets:
        centred = target - target.mean()
        error = centred - (np.bincount(bins, centred)[bins] - centred) / np.maximum(others, 1)
        left, total = left + float(error @ error), total + float(centred @ centred)
    return left / total if total else 1.0

"""A model's outputs and outcomes as columns of numbers, in one form for all three kinds of model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit, ndtri

from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Ints, Mask

MOST_CLASSES, MOST_MODELLED_CLASSES = 20, 4
"""A fall is measured in so many of the most frequent classes, and models are fitted for so many."""
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Outputs:
    """Each array is shaped (row, column). A classifier has a column for a class against the rest."""

    n_classes: int
    has_scores: bool
    value: Floats
    """The log-odds of a probability, the normal quantile of any other score, or a regression's prediction."""
    predicted: Mask
    """Whether the class was predicted. All false for a regression."""
    actual: Floats
    """1 or 0 for a class, or a regression's outcome. NaN for no label."""

    @classmethod
    def of(cls, rows: Rows, is_baseline: Mask) -> "Outputs":
        if not rows.n_classes:
            return cls(0, False, rows.predicted[:, None], np.zeros((len(rows), 1), bool), rows.actual[:, None])
        classes = _frequent_classes(rows, is_baseline)
        predicted, has_scores = rows.predicted[:, None] == classes, rows.scores.shape[1] > 0
        actual = np.where(rows.is_labelled[:, None], rows.actual[:, None] == classes, np.nan)
        if not has_scores:
            return cls(rows.n_classes, False, predicted.astype(float), predicted, actual)
        scores = rows.scores if rows.scores.shape[1] == 1 else rows.scores[:, classes]
        value = np.column_stack([_unbounded(column, column[is_baseline]) for column in scores.T])
        return cls(rows.n_classes, True, value, predicted, actual)

    @property
    def modelled(self) -> "Outputs":
        """Only the columns that models are fitted for."""
        first = np.s_[:, :MOST_MODELLED_CLASSES]
        return replace(self, value=self.value[first], predicted=self.predicted[first], actual=self.actual[first])

    def with_values(self, value: Floats, is_baseline: Mask) -> "Outputs":
        """The modelled columns with other values, and each class predicted as often in the baseline as it was."""
        outputs = self.modelled
        shares = outputs.predicted[is_baseline].mean(0)
        cuts = [np.quantile(column, 1 - share) for column, share in zip(value[is_baseline].T, shares, strict=True)]
        return replace(outputs, value=value, predicted=value > np.array(cuts))


def _frequent_classes(rows: Rows, is_baseline: Mask) -> Ints:
    if rows.n_classes == 2 and rows.scores.shape[1] < 2:
        return np.array([1])
    seen = np.where(rows.is_labelled, rows.actual, rows.predicted)[is_baseline].astype(np.intp)
    counts = np.bincount(seen, minlength=rows.n_classes)
    return np.argsort(-counts, kind="stable")[: min(MOST_CLASSES, max(np.count_nonzero(counts), 1))]


def _unbounded(scores: Floats, baseline: Floats) -> Floats:
    """Put scores on a scale where the effects of a model's inputs roughly add up."""
    if baseline.min() >= 0 and baseline.max() <= 1:
        # Shrunk rather than clipped, which would tie the most extreme scores.
        value: Floats = logit(_LEAST_PROBABILITY + scores.clip(0, 1) * (1 - 2 * _LEAST_PROBABILITY))
        return value
    ordered = np.sort(baseline)
    ranks = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right") + 1) / 2
    quantiles: Floats = ndtri(ranks / (len(ordered) + 1))
    return quantiles

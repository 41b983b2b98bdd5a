"""Scores read as probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, Mask, times
from evalcore.metrics.definition import POSITIVE, UNIT, Estimate, Family
from evalcore.metrics.means import Mean
from evalcore.metrics.sample import ABSENT, Entries, Sample

NOT_PROBABILITIES = "the scores are not probabilities"
_BINS = 10
RELIABILITY_EDGES = np.linspace(0, 1, _BINS + 1)[1:-1]
_EPSILON = np.finfo(float).eps  # scikit-learn's clip


@dataclass(frozen=True)
class Reliability:
    """Weighted sums per bin of probability, from the lowest up."""

    weight: Floats
    promised: Floats
    observed: Floats

    @property
    def gap(self) -> Floats:
        gap: Floats = np.abs(self.promised - self.observed).sum(-1) / self.weight.sum(-1)
        return gap


@dataclass(frozen=True)
class Calibration:
    """Of one score column, over the labelled rows of each group."""

    loss: Mean
    positive_loss: Mean
    """Among the positives alone. Over all classes, these make up the multi-class loss."""
    squared_error: Mean
    bins: Reliability
    probabilities: Mask

    @classmethod
    def of(cls, entries: Entries, score: Floats, is_positive: Mask, probabilities: Mask) -> "Calibration":
        """The entries are sorted from the highest score down."""
        weight, error = entries.weight, score - is_positive
        loss = -np.log(np.where(is_positive, score, 1 - score).clip(_EPSILON, 1 - _EPSILON))
        bins = entries.groups.split(-score, -RELIABILITY_EDGES[::-1])
        binned = weight, times(score, weight), times(is_positive, weight)
        return cls(
            Mean.of(entries, loss),
            Mean.of(entries, loss, among=is_positive),
            Mean.of(entries, error * error),
            Reliability(*[bins.sum(values).reshape(-1, _BINS)[:, ::-1] for values in binned]),
            probabilities,
        )


@dataclass(frozen=True)
class Joint:
    """What takes all the classes' scores of a row at once. Binned scores cannot give it."""

    squared_error: Mean
    top_class: Reliability

    @classmethod
    def of(cls, sample: Sample) -> "Joint":
        entries = sample.outcomes
        count = len(entries.actual)
        squared_error, highest, right = np.zeros(count), np.full(count, -np.inf), np.zeros(count, bool)
        for index, column in enumerate(() if sample.binned else sample.scored):
            assert column.score is not None
            is_actual = entries.actual == index
            squared_error += (column.score - is_actual) ** 2
            right = np.where(column.score > highest, is_actual, right)
            highest = np.maximum(highest, column.score)
        usable = (entries.actual != ABSENT) & np.isfinite(highest)
        bin = RELIABILITY_EDGES.searchsorted(highest)
        binned = [times(np.where(usable, values, 0.0), entries.weight) for values in (1.0, highest, right)]
        top_class = Reliability(*[entries.groups.sum_by(bin, _BINS, values) for values in binned])
        return cls(Mean.of(entries, squared_error, among=usable), top_class)


def if_probabilities(estimate: Estimate, probabilities: Mask) -> Estimate:
    reason = np.where(probabilities, np.array(None), NOT_PROBABILITIES)
    return replace(estimate, value=np.where(probabilities, estimate.value, np.nan), reason=reason)


CALIBRATION_METRICS: Family[Calibration] = Family("From probabilities")


@CALIBRATION_METRICS.define("lower", POSITIVE, NOT_PROBABILITIES)
def log_loss(sums: Calibration) -> Estimate:
    """The mean of -ln(the probability given to the actual class), clipped at 2.2e-16"""
    return if_probabilities(sums.loss.estimate(POSITIVE), sums.probabilities)


@CALIBRATION_METRICS.define("lower", POSITIVE, NOT_PROBABILITIES)
def brier(sums: Calibration) -> Estimate:
    """The mean of (probability - outcome)^2"""
    mean = sums.squared_error
    return if_probabilities(intervals.on_log_odds(mean.value, mean.variance, mean.rows.size), sums.probabilities)


@CALIBRATION_METRICS.define("lower", UNIT, NOT_PROBABILITIES)
def ece(sums: Calibration) -> Estimate:
    """The gap between mean probability and positive rate in ten equal bins, weighted by their rows"""
    return if_probabilities(Estimate(sums.bins.gap), sums.probabilities)

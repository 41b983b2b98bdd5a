"""Scores read as probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, Mask, times
from evalcore.metrics.definition import POSITIVE, UNIT, Estimate, Family
from evalcore.metrics.sample import Entries

NOT_PROBABILITIES = "the scores are not probabilities"
RELIABILITY_EDGES = np.linspace(0, 1, 11)[1:-1]
_EPSILON = np.finfo(float).eps  # scikit-learn's clip


@dataclass(frozen=True)
class Calibration:
    """Sums over the labelled rows of each group."""

    size: Floats
    loss: Floats
    loss_square: Floats
    positive_loss: Floats
    positive_loss_square: Floats
    error_square: Floats
    error_fourth: Floats
    weight: Floats
    """Per reliability bin, from the lowest scores up, as are the next two."""
    promised: Floats
    observed: Floats
    probabilities: Mask

    @classmethod
    def of(cls, entries: Entries, score: Floats, is_positive: Mask, probabilities: Mask) -> "Calibration":
        """The entries are sorted from the highest score down."""
        groups, weight = entries.groups, entries.weight
        for_truth = np.where(is_positive, score, 1 - score)
        error_square = (1 - for_truth) ** 2
        loss = -np.log(for_truth.clip(_EPSILON, 1 - _EPSILON))
        loss_square = loss * loss
        terms = loss, loss_square, loss * is_positive, loss_square * is_positive, error_square, error_square**2
        bins = groups.split(-score, -RELIABILITY_EDGES[::-1])
        binned = weight, times(score, weight), times(is_positive, weight)
        per_bin = [bins.sum(values).reshape(len(groups), len(RELIABILITY_EDGES) + 1)[:, ::-1] for values in binned]
        size = groups.sum(weight) ** 2 / groups.sum(entries.square)
        return cls(size, *[groups.sum(times(term, weight)) for term in terms], *per_bin, probabilities)  # type: ignore[arg-type,call-arg]

    @property
    def total(self) -> Floats:
        total: Floats = self.weight.sum(-1)
        return total


def if_probabilities(estimate: Estimate, probabilities: Mask) -> Estimate:
    reason = np.where(probabilities, np.array(None), NOT_PROBABILITIES)
    return replace(estimate, value=np.where(probabilities, estimate.value, np.nan), reason=reason)


CALIBRATION_METRICS: Family[Calibration] = Family("From probabilities")


@CALIBRATION_METRICS.define("lower", POSITIVE, NOT_PROBABILITIES)
def log_loss(sums: Calibration) -> Estimate:
    """The mean of -ln(the probability given to the actual class), clipped at 2.2e-16"""
    mean = intervals.of_mean(sums.loss / sums.total, sums.loss_square / sums.total, sums.size, POSITIVE)
    return if_probabilities(mean, sums.probabilities)


@CALIBRATION_METRICS.define("lower", POSITIVE, NOT_PROBABILITIES)
def brier(sums: Calibration) -> Estimate:
    """The mean of (probability - outcome)^2"""
    mean = intervals.of_mean(sums.error_square / sums.total, sums.error_fourth / sums.total, sums.size, POSITIVE)
    return if_probabilities(mean, sums.probabilities)


@CALIBRATION_METRICS.define("lower", UNIT, NOT_PROBABILITIES)
def ece(sums: Calibration) -> Estimate:
    """The gap between mean probability and positive rate in ten equal bins, weighted by their rows"""
    return if_probabilities(Estimate(np.abs(sums.promised - sums.observed).sum(-1) / sums.total), sums.probabilities)

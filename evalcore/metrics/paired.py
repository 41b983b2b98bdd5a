"""Champion against challenger, on the rows that both have scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtr

from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, Mask, defined_mean
from evalcore.metrics.balance import chi_square_p
from evalcore.metrics.counts import effective_share
from evalcore.metrics.definition import REAL, SIGNED_UNIT, UNIT, Estimate, Family
from evalcore.metrics.means import Mean
from evalcore.metrics.sample import ABSENT, Entries, Sample
from evalcore.metrics.scores import LabelledScores, SortedScores

_NO_PAIRS = "no labelled rows that both models predicted"
_NO_RANKING = "the rows that both models scored lack a class, or were binned"


@dataclass(frozen=True)
class Paired:
    """The challenger's loss less the champion's, row by row. A classifier's loss is 1 for an error."""

    extra_loss: Mean
    wins: Floats
    """The challenger's share of the rows on which the losses differ."""
    discordant: Floats
    auc_difference: Floats
    auc_variance: Floats

    @classmethod
    def of_losses(cls, entries: Entries, extra_loss: Floats, both: Mask) -> "Paired":
        won, lost = entries.sums(both & (extra_loss < 0)), entries.sums(both & (extra_loss > 0))
        wins, discordant = effective_share(won.by_weight, won.by_square, lost.by_weight, lost.by_square)
        unknown = np.full(len(wins), np.nan)
        return cls(Mean.of(entries, extra_loss, among=both), wins, discordant, unknown, unknown)

    @property
    def size(self) -> Floats:
        return self.extra_loss.rows.size

    @classmethod
    def of_classifiers(cls, champion: Sample, challenger: Sample, positives: Sequence[int]) -> "Paired":
        ours, theirs = champion.outcomes, challenger.outcomes
        both = (ours.actual != ABSENT) & (ours.predicted != ABSENT) & (theirs.predicted != ABSENT)
        extra_loss = (theirs.predicted != ours.actual).astype(float) - (ours.predicted != ours.actual)
        paired = cls.of_losses(ours, extra_loss, both)
        if champion.binned or not champion.scored or not challenger.scored:
            return paired
        differences, influence = [], np.zeros(len(both))
        for positive, *columns in zip(positives, champion.scored, challenger.scored, strict=True):
            old, new = _on_common_rows(columns, positive)
            differences.append(new.ranking.auc - old.ranking.auc)
            influence += new.auc_influence() - old.auc_influence()
        variance = ours.sum_by_square(influence**2) / np.isfinite(differences).sum(0) ** 2
        return replace(paired, auc_difference=defined_mean(np.array(differences), axis=0), auc_variance=variance)


def _on_common_rows(columns: Sequence[Entries], positive: int) -> list[LabelledScores]:
    scores = np.array([column.score for column in columns])
    scores[:, np.isnan(scores).any(0)] = np.nan
    return [
        SortedScores(replace(column, score=score)).against(positive)
        for column, score in zip(columns, scores, strict=True)
    ]


def _two_sided(tail: Floats, difference: Floats) -> Estimate:
    return Estimate(np.where(difference == 0, 1.0, 2 * tail))


PAIRED_CLASSES: Family[Paired] = Family("Challenger against champion: classes")


@PAIRED_CLASSES.define("higher", SIGNED_UNIT, _NO_PAIRS)
def accuracy_difference(paired: Paired) -> Estimate:
    """The challenger's accuracy less the champion's"""
    return paired.extra_loss.estimate(SIGNED_UNIT).mapped(lambda loss: 0 - loss, -1)


@PAIRED_CLASSES.define(None, UNIT, _NO_PAIRS)
def mcnemar_p(paired: Paired) -> Estimate:
    """McNemar's uncorrected chi-square test on the rows that exactly one of the two gets right"""
    return Estimate(np.where(paired.size > 0, chi_square_p(paired.wins, paired.discordant), np.nan))


PAIRED_SCORES: Family[Paired] = Family("Challenger against champion: scores")


@PAIRED_SCORES.define("higher", SIGNED_UNIT, _NO_RANKING)
def roc_auc_difference(paired: Paired) -> Estimate:
    """The challenger's ROC AUC less the champion's; the macro average for several classes"""
    return intervals.normal(paired.auc_difference, paired.auc_variance, paired.size, SIGNED_UNIT)


@PAIRED_SCORES.define(None, UNIT, _NO_RANKING)
def delong_p(paired: Paired) -> Estimate:
    """DeLong's paired test of that difference, two-sided"""
    return _two_sided(ndtr(-np.abs(paired.auc_difference) / np.sqrt(paired.auc_variance)), paired.auc_difference)


PAIRED_NUMBERS: Family[Paired] = Family("Challenger against champion: regression")


@PAIRED_NUMBERS.define("lower", REAL, _NO_PAIRS + ", or they were binned")
def mae_difference(paired: Paired) -> Estimate:
    """The challenger's MAE less the champion's"""
    return paired.extra_loss.estimate(REAL)


@PAIRED_NUMBERS.define(None, UNIT, _NO_PAIRS + ", or they were binned")
def paired_t_p(paired: Paired) -> Estimate:
    """The paired t test of the absolute errors, two-sided"""
    loss = paired.extra_loss
    return _two_sided(stdtr(paired.size - 1, -np.abs(loss.value) / np.sqrt(loss.variance)), loss.value)

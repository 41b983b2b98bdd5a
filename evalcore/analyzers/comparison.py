"""A challenger model: its own metrics, and its paired tests against the champion on the rows that both predicted."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtr

from evalcore.analyzers import run
from evalcore.analyzers.base import CLASSIFIERS, Analysis, Analyzer, States
from evalcore.analyzers.ranking import RankingAnalyzer
from evalcore.core.names import CHALLENGER
from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, Ints, Mask
from evalcore.metrics.context import MetricContext
from evalcore.metrics.counts import effective_share
from evalcore.metrics.definition import REAL, SIGNED_UNIT, UNIT, Estimate, Family
from evalcore.metrics.mcnemar import chi_square_p
from evalcore.metrics.means import Mean
from evalcore.metrics.ranking import auc_estimate, mean_auc_estimate
from evalcore.metrics.sample import ABSENT, Entries, Sample
from evalcore.metrics.scores import ScoreColumn
from evalcore.metrics.table import MetricTableBuilder

_NO_PAIRS = "no labelled rows that both models predicted"
_NO_RANKING = "the rows that both models scored lack a class, or were binned"


@dataclass(frozen=True)
class Paired:
    """How the two models differ in each group. A row's loss is its absolute error, or 1 for a wrong class."""

    extra_loss: Mean
    """The challenger's loss less the champion's."""
    win_share: Floats
    """The challenger's share of the discordant rows, which are those on which the losses differ."""
    n_discordant: Floats
    auc_difference: Floats
    auc_variance: Floats
    auc_low: Floats
    auc_high: Floats

    @property
    def n_effective(self) -> Floats:
        return self.extra_loss.rows.n_effective


def _two_sided(tail: Floats, difference: Floats) -> Estimate:
    return Estimate(np.where(difference == 0, 1.0, 2 * tail))


PAIRED_CLASSES: Family[Paired] = Family("Challenger against champion: classes")


@PAIRED_CLASSES.define("higher", SIGNED_UNIT, _NO_PAIRS)
def accuracy_difference(paired: Paired) -> Estimate:
    """The challenger's accuracy less the champion's"""
    return intervals.paired_proportions(0 - paired.extra_loss.value, paired.extra_loss.variance, paired.n_effective)


@PAIRED_CLASSES.define(None, UNIT, _NO_PAIRS)
def mcnemar_p(paired: Paired) -> Estimate:
    """McNemar's uncorrected chi-square test on the rows that exactly one of the two gets right"""
    return Estimate(np.where(paired.n_effective > 0, chi_square_p(paired.win_share, paired.n_discordant), np.nan))


PAIRED_SCORES: Family[Paired] = Family("Challenger against champion: scores")


@PAIRED_SCORES.define("higher", SIGNED_UNIT, _NO_RANKING)
def roc_auc_difference(paired: Paired) -> Estimate:
    """The challenger's ROC AUC less the champion's; the macro average for several classes"""
    return Estimate(paired.auc_difference, paired.auc_low, paired.auc_high, paired.auc_variance, paired.n_effective)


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
    return _two_sided(stdtr(paired.n_effective - 1, -np.abs(loss.value) / np.sqrt(loss.variance)), loss.value)


@dataclass(frozen=True)
class Comparison:
    challenger: States
    paired: Paired


class ComparisonAnalyzer(Analyzer[Comparison]):
    position = 1000

    def applies(self, sample: Sample, context: MetricContext) -> bool:
        return sample.challenger is not None

    def compute_state(self, sample: Sample, columns: list[None], context: MetricContext) -> Comparison:
        assert sample.challenger is not None
        # The baseline describes only the champion's scores.
        states = run.compute_states(
            self.kind, sample.challenger, replace(context, score_references=()), labelled_only=True
        )
        entries, (extra_loss, both) = sample.outcomes, self._extra_loss(sample, sample.challenger)
        won, lost = entries.sums(both & (extra_loss < 0)), entries.sums(both & (extra_loss > 0))
        wins = effective_share(won.by_weight, won.by_square, lost.by_weight, lost.by_square)
        auc = _auc_difference(sample, sample.challenger)
        return Comparison(states, Paired(Mean.of(entries, extra_loss, among=both), *wins, *auc))

    def _extra_loss(self, champion: Sample, challenger: Sample) -> tuple[Floats, Mask]:
        """Return the challenger's loss less the champion's for each entry, and the entries that have both losses."""
        actual, old, new = champion.outcomes.actual, champion.outcomes.predicted, challenger.outcomes.predicted
        if self.kind in CLASSIFIERS:
            both = (actual != ABSENT) & (old != ABSENT) & (new != ABSENT)
            return (new != actual).astype(float) - (old != actual), both
        extra_loss = np.full(len(actual), np.nan) if champion.binned else np.abs(new - actual) - np.abs(old - actual)
        return extra_loss, ~np.isnan(extra_loss)

    def align_segments(self, state: Comparison, whole: Ints) -> Comparison:
        return replace(state, challenger=run.align_segments(state.challenger, whole))

    def add_metrics(self, table: MetricTableBuilder, state: Comparison, analysis: Analysis) -> None:
        table = table.section(CHALLENGER, model="challenger")
        run.add_metrics(table, replace(analysis, states=state.challenger, model="challenger"))
        if self.kind not in CLASSIFIERS:
            table.section(uses_predicted_class=False).measure(PAIRED_NUMBERS, state.paired)
            return
        table.measure(PAIRED_CLASSES, state.paired)
        if analysis.states.get(RankingAnalyzer) and state.challenger.get(RankingAnalyzer):
            table.section(uses_predicted_class=False).measure(PAIRED_SCORES, state.paired)


class _MacroAuc:
    """One model's AUC, averaged over the score columns that are added one by one."""

    def __init__(self, outcomes: Entries) -> None:
        self._outcomes = outcomes
        self._columns: list[tuple[Floats, Floats, Floats]] = []
        self.influence = np.zeros(len(outcomes.actual))

    def add(self, column: ScoreColumn) -> None:
        ranking = column.labelled.ranking
        self._columns.append((ranking.auc, np.minimum(*column.labelled.effective_sizes()), ranking.tied_pairs))
        self.influence += column.auc_influence()

    def variance(self, influence: Floats) -> Floats:
        n_classes = np.isfinite([auc for auc, _, _ in self._columns]).sum(0)
        variance: Floats = self._outcomes.sum_by_square(influence**2) / n_classes**2
        return variance

    def estimate(self) -> Estimate:
        aucs, n_rarer, tied_pairs = np.array(self._columns).swapaxes(0, 1)
        variance, n = self.variance(self.influence), self._outcomes.sums().n_effective
        if len(aucs) == 1:
            variance = np.where(np.isnan(intervals.bessel_correction(n_rarer[0])), np.nan, variance)
            return auc_estimate(aucs[0], variance, n, n_rarer[0], tied_pairs[0])
        return mean_auc_estimate(aucs.T, variance, n, n_rarer.T)


def _auc_difference(champion: Sample, challenger: Sample) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each group's difference in macro AUC on the rows that both models scored.

    With it come DeLong's paired variance and the two limits of its interval.
    """
    if champion.binned or not champion.scored or not challenger.scored:
        unknown = np.full(len(champion.outcomes.groups), np.nan)
        return unknown, unknown, unknown, unknown
    old, new = _MacroAuc(champion.outcomes), _MacroAuc(champion.outcomes)
    for positive, *pair in zip(champion.scored_classes, champion.scored, challenger.scored, strict=True):
        scores = np.array([entries.score for entries in pair])
        scores[:, np.isnan(scores).any(0)] = np.nan
        for model, entries, score in zip((old, new), pair, scores, strict=True):
            model.add(ScoreColumn(replace(entries, score=score), positive))
    variance, before, after = new.variance(new.influence - old.influence), old.estimate(), new.estimate()
    low, high = np.clip(intervals.of_difference(after, before, variance), *SIGNED_UNIT)
    return after.value - before.value, variance, low, high

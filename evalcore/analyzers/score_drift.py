"""The distribution of a model's scores and predicted classes, and its drift from the baseline's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from evalcore.analyzers.base import CLASSIFIERS, Analysis, Analyzer
from evalcore.analyzers.confusion import ConfusionAnalyzer
from evalcore.metrics import intervals
from evalcore.metrics.arrays import Floats, defined_mean, shares, take, weighted
from evalcore.metrics.context import MetricContext
from evalcore.metrics.counts import Confusion, effective_share
from evalcore.metrics.definition import POSITIVE, UNIT, DefaultCheck, Estimate, Family
from evalcore.metrics.score_reference import DRIFT_BINS
from evalcore.metrics.scores import ScoreColumn
from evalcore.metrics.table import MetricTableBuilder

NO_REFERENCE = "no scores here, or none in the baseline"


@dataclass(frozen=True)
class Histograms:
    """The effective rows in each of the baseline's deciles, shaped (group, score column, decile)."""

    now: Floats
    baseline: Floats


DRIFT_METRICS: Family[Histograms] = Family("Drift, without labels")


@DRIFT_METRICS.define("lower", POSITIVE, NO_REFERENCE)
def score_psi(histograms: Histograms) -> Estimate:
    """Sum of (p - q) ln(p / q) over the baseline's deciles; a bin empty on one side gets half a row there"""
    used = (histograms.now > 0) | (histograms.baseline > 0)
    now, before = (shares(np.where(used & (rows == 0), 0.5, rows)) for rows in (histograms.now, histograms.baseline))
    rows, baseline_rows = histograms.now.sum(-1), histograms.baseline.sum(-1)
    psi = np.where(used, (now - before) * np.log(now / before), 0).sum(-1)
    return Estimate(np.where(rows * baseline_rows > 0, psi, np.nan), n_effective=rows)


@DRIFT_METRICS.define("lower", UNIT, NO_REFERENCE)
def score_js(histograms: Histograms) -> Estimate:
    """The Jensen-Shannon distance, in base 2, over the same bins"""
    now, before = shares(histograms.now), shares(histograms.baseline)
    middle = (now + before) / 2
    return Estimate(np.sqrt(((rel_entr(now, middle) + rel_entr(before, middle)).sum(-1) / np.log(4)).clip(0, 1)))


CLASS_MIX: Family[Confusion] = Family("Class mix, without labels")


@CLASS_MIX.define(None, UNIT, "no predictions")
def predicted_share(confusion: Confusion) -> Estimate:
    """The share of all predictions, labelled or not, that name the class"""
    weight, square = confusion.predicted_weight, confusion.predicted_square
    others = 1 - np.eye(weight.shape[-1])
    return intervals.wilson(*effective_share(weight, square, weight @ others, square @ others))


@dataclass(frozen=True)
class ScoreDistribution:
    """The scores of all the rows, labelled or not. Each array is shaped (group, score column, ...)."""

    lowest: Floats
    highest: Floats
    mean: Floats
    share_outside: Floats
    """The share of the scores that lie outside 0 to 1."""
    histogram: Floats
    """The effective rows in each of the baseline's deciles. They are NaN where there is no baseline."""


class ScoreDriftAnalyzer(Analyzer[ScoreDistribution]):
    needs_scores = True
    needs_labels = uses_predicted_class = False
    position = 60
    checks = (DefaultCheck("score_psi", weight=0.2, min_effect=(0.3, 0.0)),)  # the effect is in the PSI's square root

    def column_state(self, column: ScoreColumn, context: MetricContext) -> ScoreDistribution:
        groups, weight, score = column.entries.groups, column.entries.weight, column.score
        histogram = np.full((len(groups), DRIFT_BINS), np.nan)
        if deciles := column.reference and column.reference.deciles:
            n_bins = len(deciles) + 1
            histogram[:] = 0
            histogram[:, :n_bins] = column.bins(deciles).sum(weight).reshape(-1, n_bins)[:, ::-1]
            histogram *= column.rows_per_weight[:, None]
        (lowest, highest), outside = column.extremes(), np.zeros(len(groups))
        if (lowest < 0).any() or (highest > 1).any():
            outside = groups.sum(weighted((score < 0) | (score > 1), weight))
        mean = groups.sum(weighted(score, weight)) / column.total_weight
        return ScoreDistribution(lowest, highest, mean, outside / column.total_weight, histogram)

    def add_metrics(self, table: MetricTableBuilder, state: ScoreDistribution, analysis: Analysis) -> None:
        """Add each distance as the mean over the score columns and, where there are several, per class."""
        if analysis.baseline_histograms is None:
            return
        for metric in DRIFT_METRICS:
            each = metric.measure(Histograms(state.histogram, analysis.baseline_histograms))
            table.add(metric, Estimate(defined_mean(each.value), n_effective=take(each.n_effective, np.s_[:, 0])))
            if each.value.shape[1] > 1:
                table.add(metric, each, analysis.context.classes)

    def profile(self, state: ScoreDistribution, counts: Mapping[str, Floats]) -> dict[str, Floats]:
        columns = {
            "score_min": state.lowest.min(1),
            "score_max": state.highest.max(1),
            "score_mean": state.mean.mean(1),
            "n_varying_scores": (state.lowest < state.highest).sum(1).astype(float),
        }
        if self.kind in CLASSIFIERS:
            scored = counts["n_predictions"] - counts["n_invalid_scores"]
            columns["n_scores_out_of_range"] = np.round(np.nan_to_num(state.share_outside.max(1)) * scored)
        return columns


class ClassMixAnalyzer(Analyzer[None]):
    """The share of each predicted class. It reads the confusion matrix's state, which counts unlabelled rows too."""

    kinds = CLASSIFIERS
    needs_labels = False
    position = 40
    checks = (DefaultCheck("predicted_share", weight=0.2, min_effect=(0.0, 0.4)),)

    def add_metrics(self, table: MetricTableBuilder, state: None, analysis: Analysis) -> None:
        per_class = predicted_share.measure(analysis.states[ConfusionAnalyzer])
        if self.kind == "binary":
            table.add(predicted_share, take(per_class, np.s_[:, 1]))
        else:
            table.add(predicted_share, per_class, analysis.context.classes)

"""One score column, sorted once for all the analyzers that read it."""

import numpy as np

from evalcore.metrics.arrays import Floats, Groups, Mask, take, weighted
from evalcore.metrics.intervals import bessel_correction
from evalcore.metrics.ranking import Ranking, RankSummary
from evalcore.metrics.sample import ABSENT, Entries
from evalcore.metrics.score_reference import ScoreReference


class ScoreColumn:
    """The entries that have a usable score, from the highest score down in each group.

    `positive` is the class that the score speaks for, and `reference` describes the column in the baseline.
    """

    def __init__(self, entries: Entries, positive: int | None, reference: ScoreReference | None = None) -> None:
        assert entries.score is not None
        self.positive, self.reference = positive, reference
        self._usable = ~np.isnan(entries.score)
        entries = entries.where(self._usable)
        self._order = entries.groups.argsort(-_score(entries))
        self.entries = take(entries, self._order)
        self.score = _score(self.entries)
        self.total_weight = entries.groups.sum(entries.weight)
        self.rows_per_weight = self.total_weight / entries.groups.sum(entries.square)
        self._labelled: LabelledScores | None = None

    @property
    def labelled(self) -> "LabelledScores":
        # Not a cached_property, whose lock in Python 3.11 would make the threads rank their columns in turn.
        self._labelled = self._labelled or LabelledScores(self.entries, self.positive)
        return self._labelled

    def bins(self, edges: list[float]) -> Groups:
        """Cut each group at ascending edges, into bins that run from the highest scores down."""
        return self.entries.groups.split(-self.score, -np.array(edges[::-1]))

    def extremes(self) -> tuple[Floats, Floats]:
        """Return each group's lowest and highest score, or NaN where it has none."""
        starts, filled = self.entries.groups.starts, self.entries.groups.sizes > 0
        lowest, highest = np.full((2, len(filled)), np.nan)
        lowest[filled], highest[filled] = self.score[starts[1:][filled] - 1], self.score[starts[:-1][filled]]
        return lowest, highest

    def auc_influence(self) -> Floats:
        """Return each entry's influence on its group's AUC per unit of weight, in the order before sorting.

        It is 0 for an entry with no label or score. The squares, summed by squared weight, are DeLong's variance.
        """
        labelled, ranking = self.labelled, self.labelled.ranking

        def of_class(placement: Floats, total: Floats, in_class: Mask) -> Floats:
            scale = np.sqrt(bessel_correction(total**2 / labelled.entries.sum_by_square(in_class))) / total
            deviation = (placement - ranking.groups.broadcast(ranking.auc)) * ranking.groups.broadcast(scale)
            return labelled.blocks.broadcast(np.where(np.isfinite(deviation), deviation, 0))

        of_positives = of_class(ranking.positive_placement, ranking.positives, labelled.is_positive)
        of_negatives = of_class(ranking.negative_placement, ranking.negatives, ~labelled.is_positive)
        positions = np.flatnonzero(self._usable)[self._order][self.entries.actual != ABSENT]
        influence = np.zeros(len(self._usable))
        influence[positions] = np.where(labelled.is_positive, of_positives, of_negatives)
        return influence


class LabelledScores:
    """The labelled entries of a sorted column, ranked as one class against the rest."""

    def __init__(self, sorted_entries: Entries, positive: int | None) -> None:
        self.entries = entries = sorted_entries.where(sorted_entries.actual != ABSENT)
        self.score, weight = _score(entries), entries.weight
        self.is_positive: Mask = entries.actual == positive
        self.blocks = blocks = _blocks(entries.groups, self.score, self.is_positive)
        positives = blocks.sum(weighted(self.is_positive, weight))
        negatives = blocks.sizes - positives if weight is None else blocks.sum(~self.is_positive * weight)
        self.ranking = Ranking(Groups(np.searchsorted(blocks.starts, entries.groups.starts)), positives, negatives)

    def rank_summary(self) -> RankSummary:
        ranking, square = self.ranking, self.entries.square
        if square is None:
            return ranking.summary(ranking.positives, ranking.negatives)
        positive, negative = (self.blocks.sum(square * side) for side in (self.is_positive, ~self.is_positive))
        return ranking.summary(*self.effective_sizes(), squares=(positive, negative))

    def effective_sizes(self) -> tuple[Floats, Floats]:
        """Return Kish's effective number of positives, and of negatives, in each group."""
        positive, negative = (self.entries.sum_by_square(side) for side in (self.is_positive, ~self.is_positive))
        return self.ranking.positives**2 / positive, self.ranking.negatives**2 / negative

    def auc_against_each(self, n_classes: int) -> Floats:
        """Return the AUC of the score's own class against each other class alone, shaped (group, class)."""
        groups, actual, weight = self.entries.groups, self.entries.actual, self.entries.weight
        placement = weighted(self.blocks.broadcast(self.ranking.negative_placement), weight)
        return groups.sum_by(actual, n_classes, placement) / groups.sum_by(actual, n_classes, weight)


def _score(entries: Entries) -> Floats:
    assert entries.score is not None
    return entries.score


def _blocks(groups: Groups, sorted_score: Floats, is_positive: Mask) -> Groups:
    """Cut sorted entries into runs of tied scores, and merge neighbouring runs that hold no positive.

    Between two positives the order of the negatives changes no metric, and merging them saves most of the work.
    """
    starts_group = np.zeros(len(sorted_score) + 1, bool)
    starts_group[groups.starts] = True
    starts_block = starts_group.copy()
    starts_block[1:-1] |= sorted_score[1:] != sorted_score[:-1]
    if starts_block.all():  # no scores tie
        starts_block[1:-1] = starts_group[1:-1] | is_positive[1:] | is_positive[:-1]
    else:
        runs = np.flatnonzero(starts_block)
        has_positive = np.logical_or.reduceat(is_positive, runs[:-1])
        starts_block[runs[1:-1]] = starts_group[runs[1:-1]] | has_positive[1:] | has_positive[:-1]
    return Groups(np.flatnonzero(starts_block))

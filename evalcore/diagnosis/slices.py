"""The slice of one or two conditions in which outcomes have stopped following the outputs as they did.

This is a likelihood-ratio scan. From the most promising single conditions, it fits the slice's relation and improves
one condition at a time, in turns. What the same relation gains in the baseline's rows is taken off, so that a slice
which was always weak does not win.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from evalcore.core.causes import Condition
from evalcore.core.privacy import LEAST_NAMED_ROWS, least_named_rows
from evalcore.diagnosis.bins import BinnedFeature, passing
from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.likelihood import Relation
from evalcore.metrics.arrays import Floats, Mask

_STARTS, _TURNS, _WIDEST_START = 4, 5, 0.55
_WIDTHS = 0.8, 0.35
"""The largest share of the rows that a slice, and a narrow slice, may have."""
_LEAST_GAIN_OF_A_CONDITION = 0.08
"""A second condition must add this part to the evidence, beside its cost, to be worth a reader's time."""
_COST_OF_A_CATEGORY = 5.0
_MOST_RECODED_CHANGE = 0.2


@dataclass(frozen=True)
class Slice:
    conditions: tuple[Condition, ...]
    rows: Mask
    log_ratio: Floats
    """Of every row, for the relation that fits the slice's current rows."""
    evidence: float
    """The slice's log-likelihood ratio, less `cost`."""
    cost: float
    """The log of the number of slices of this size that there were to choose from."""


class SliceScan:
    """A condition on one of the `recoded` features is tried only if it still holds for about as many rows."""

    def __init__(self, comparison: Comparison, relation: Relation, recoded: Collection[str] = ()) -> None:
        self._recoded = recoded
        self._comparison, self._relation, self._features = comparison, relation, comparison.features
        before, now = comparison.before, comparison.now
        self._weight = now + before * now.sum() / before.sum()
        self._side = comparison.is_current.astype(np.intp)
        self._least_rows = least_named_rows(int(np.count_nonzero(now)))
        self._cost = float(np.log(1 + sum(len(feature.conditions) for feature in self._features)))
        self._fitted: dict[frozenset[Condition], Slice] = {}

    def candidates(self) -> list[Slice]:
        """The best slice, and the best narrow one, which a wide one may hide. Nearly all the rows are no slice."""
        for start in self._starts():
            self._climb(start)
        ranked = sorted(self._fitted.values(), key=lambda found: -found.evidence)
        widths = [self._comparison.share_of(found.rows)[1] for found in ranked]
        best = {next((at for at, width in enumerate(widths) if width <= most), None) for most in _WIDTHS}
        return [found for at, found in enumerate(ranked) if at in best]

    def _sums(self, feature: BinnedFeature, values: Floats) -> Floats:
        """The sums of a value over the rows that pass each condition, shaped (side, condition)."""
        sums: Floats = feature.grouped(values, self._side, 2) @ feature.members.T
        return sums

    def _is_large(self, feature: BinnedFeature, rows: Mask) -> Mask:
        """Which conditions leave enough of these rows, on both sides, to be judged and named."""
        counts = self._sums(feature, (rows & (self._weight > 0)).astype(float))
        is_large: Mask = (counts[0] >= LEAST_NAMED_ROWS) & (counts[1] >= self._least_rows)
        if feature.name in self._recoded:
            before, now = self._sums(feature, self._weight)
            is_large &= np.abs(now - before) <= _MOST_RECODED_CHANGE * before
        return is_large

    def _starts(self) -> list[Condition]:
        """The best condition of each of the few features in which a two-sample score test finds the most."""
        scores, found = self._relation.scores().T * self._weight, []
        for feature in self._features:
            statistic = np.zeros(len(feature.conditions))
            for score in scores:
                before, now = self._sums(feature, score)
                statistic += np.nan_to_num((now - before) ** 2 / self._sums(feature, score**2).sum(0))
            sizes = self._sums(feature, self._weight)[1]
            # Whatever has changed in all rows would otherwise make the widest conditions look best.
            statistic *= self._is_large(feature, self._weight > 0) & (
                sizes <= self._comparison.now.sum() * _WIDEST_START
            )
            if statistic.any():
                found.append((statistic.max(), feature.conditions[int(statistic.argmax())]))
        return [condition for _, condition in sorted(found, key=lambda each: -each[0])[:_STARTS]]

    def fit(self, *conditions: Condition) -> Slice:
        if (key := frozenset(conditions)) not in self._fitted:
            rows = passing(self._comparison.inputs.binned, conditions)
            log_ratio = self._relation.log_ratio(rows)
            before, now = np.bincount(self._side, log_ratio * rows * self._weight, 2)
            sizes = np.bincount(self._side, rows * self._weight, 2)
            before *= sizes[1] / sizes[0]  # a weak slice that has only grown gains nothing
            cost = sum(self._cost + _COST_OF_A_CATEGORY * len(each.values[1:]) for each in conditions)
            evidence = (now - max(before, 0)) * (1 - _LEAST_GAIN_OF_A_CONDITION) ** (len(conditions) - 1) - cost
            self._fitted[key] = Slice(conditions, rows, log_ratio, evidence, cost)
        return self._fitted[key]

    def _climb(self, start: Condition) -> None:
        """Fit ever better slices. Each turn keeps the latest condition, and chooses the best one to go with it."""
        found, kept, tried = self.fit(start), start, set[frozenset[Condition]]()
        self.fit(self._best_with(found.log_ratio))
        for _ in range(_TURNS):
            other = self._best_with(found.log_ratio, kept)
            if (pair := frozenset([kept, other])) in tried:
                break
            tried.add(pair)
            found, kept = self.fit(*dict.fromkeys([kept, other])), other
            self.fit(self._best_with(found.log_ratio))

    def _best_with(self, log_ratio: Floats, *kept: Condition) -> Condition:
        """The condition that gathers the most evidence for a relation, among the rows that pass those `kept`."""
        rows = passing(self._comparison.inputs.binned, kept)
        values, most, best = log_ratio * rows * self._weight, -np.inf, next(iter(kept), None)
        for feature in self._features:
            by_bin = feature.grouped(values, self._side, 2)
            before, now = by_bin @ feature.members.T
            evidence = now - np.maximum(before, 0)
            if evidence.max() > most:  # sizes are counted only where they could matter
                evidence = np.where(self._is_large(feature, rows), evidence, -np.inf)
            if evidence.max() > most:
                most, best = evidence.max(), feature.conditions[int(evidence.argmax())]
            gains = by_bin[1] - np.maximum(by_bin[0], 0) - _COST_OF_A_CATEGORY
            several = [at for at in feature.values if gains[at] > 0 and not feature.is_numeric]
            if len(several) > 1:
                is_large = dict(zip(feature.conditions, self._is_large(feature, rows), strict=True))
                several = [at for at in several if is_large[Condition(feature.name, "in", (feature.values[at],))]]
            if len(several) > 1 and gains[several].sum() + _COST_OF_A_CATEGORY > most:
                most = gains[several].sum() + _COST_OF_A_CATEGORY
                best = Condition(feature.name, "in", tuple(feature.values[at] for at in several))
        assert best is not None  # there was a start, so some condition is large enough
        return best

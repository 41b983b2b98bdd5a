"""Each feature cut into bins, and the conditions on it that can be tested by adding up bins."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evalcore.core.causes import Condition
from evalcore.core.privacy import LEAST_NAMED_ROWS, may_be_named
from evalcore.metrics.arrays import Array, Floats, Mask

_QUANTILES = 32
MISSING, UNSEEN, RARE = 0, 1, 2
"""Every feature's first bin holds NULL. A categorical one then has two for the categories too rare to be named."""
IS_NULL = 0
"""The index of that condition among a feature's."""


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """One feature of the baseline's rows and then the current ones."""

    name: str
    is_numeric: bool
    codes: Array
    """Each row's bin."""
    values: dict[int, float | str]
    """The value of each bin that holds just one, which may be named."""
    conditions: list[Condition]
    members: Mask
    """Which bins pass each condition, shaped (condition, bin)."""

    @property
    def n_bins(self) -> int:
        return int(self.members.shape[1])

    @property
    def is_continuous(self) -> bool:
        """Whether it is a number with many values, rather than a category or a code for one."""
        return self.is_numeric and self.n_bins > 2 * len(self.values) + _QUANTILES // 2

    @cached_property
    def coarse(self) -> Array:
        """Each row's bin among fewer, in which a smooth pattern stands out: a number's are joined by eights."""
        return (self.codes + 7) // 8 if self.is_numeric and self.n_bins > _QUANTILES else self.codes

    def histogram(self, weight: Floats) -> Floats:
        """Sum a value of each row over each bin."""
        return np.bincount(self.codes, weight, self.n_bins).astype(float)

    def grouped(self, weight: Floats, group: Array, n_groups: int) -> Floats:
        """Sum a value of each row over each group and bin, to an array shaped (group, bin)."""
        sums = np.bincount(group * self.n_bins + self.codes, weight, n_groups * self.n_bins)
        return sums.astype(float).reshape(n_groups, self.n_bins)

    def passes(self, condition: Condition) -> Mask:
        """Which rows pass one of the feature's conditions, or any `in` or `not in` of its named values."""
        if condition.operator in ("in", "not in"):
            bins = np.isin(np.arange(self.n_bins), [at for at, each in self.values.items() if each in condition.values])
            bins = bins if condition.operator == "in" else ~bins & (np.arange(self.n_bins) != MISSING)
        else:
            bins = self.members[self.conditions.index(condition)]
        passing: Mask = bins[self.codes]
        return passing


def passing(features: dict[str, BinnedFeature], conditions: Iterable[Condition]) -> Mask:
    """Which rows pass all the conditions."""
    rows = np.ones(len(next(iter(features.values())).codes), bool)
    for condition in conditions:
        rows &= features[condition.feature].passes(condition)
    return rows


def bin_feature(name: str, column: "pd.Series[float]", is_current: Mask) -> BinnedFeature:
    """Cut a feature at the baseline's quantiles, or into its categories. Common values of either side get own bins."""
    is_numeric = column.dtype == np.float64
    index, distinct = pd.factorize(column)
    before, now = (np.bincount(index[side] + 1, minlength=len(distinct) + 1)[1:] for side in (~is_current, is_current))
    totals = int((~is_current).sum()), int(is_current.sum())
    frequent = np.flatnonzero(np.maximum(before, now) >= LEAST_NAMED_ROWS)
    common = [at for at in frequent.tolist() if may_be_named(before[at], totals[0]) or may_be_named(now[at], totals[1])]
    named = sorted(distinct[common].tolist())
    if is_numeric:
        return _numeric(name, np.asarray(column, np.float64), is_current, named)
    bin_of = np.full(len(distinct) + 1, MISSING)
    bin_of[:-1] = np.where(before > 0, RARE, UNSEEN)
    bin_of[distinct.get_indexer(pd.Index(named))] = np.arange(len(named)) + RARE + 1
    codes = bin_of[index]
    # A category that the baseline has once would have been unseen without that row: the Good-Turing estimate.
    codes[~is_current & (np.append(before, 0)[index] == 1) & (codes == RARE)] = UNSEEN
    bins, values = np.arange(len(named) + RARE + 1), dict(enumerate(named, RARE + 1))
    tests = {Condition(name, "in", (value,)): bins == at for at, value in values.items()}
    if len(named) > 2:
        tests |= {Condition(name, "not in", (value,)): (bins != at) & (bins != MISSING) for at, value in values.items()}
    return _with_tests(name, False, codes, values, tests, len(bins))


def _numeric(name: str, column: Floats, is_current: Mask, named: list[float]) -> BinnedFeature:
    """Bin a number: each edge has a bin of its own between its two ranges, so that both `<=` and `>=` can be tested."""
    is_missing = np.isnan(column)
    edges = np.unique([*_round_quantiles(column[~is_current & ~is_missing]), *named])
    codes = np.where(is_missing, MISSING, 1 + edges.searchsorted(column, "left") + edges.searchsorted(column, "right"))
    bins, tests = np.arange(2 * len(edges) + 2), dict[Condition, Mask]()
    for at, edge in zip(bins[2::2].tolist(), edges.tolist(), strict=True):
        tests[Condition(name, "<=", (edge,))] = (bins <= at) & (bins != MISSING)
        tests[Condition(name, ">=", (edge,))] = bins >= at
    values: dict[int, float | str] = {2 * int(edges.searchsorted(value)) + 2: value for value in named}
    tests |= {Condition(name, "in", (value,)): bins == at for at, value in values.items()}
    return _with_tests(name, True, codes, values, tests, len(bins))


def _round_quantiles(values: Floats) -> list[float]:
    """The inner quantiles, each with no more digits than tell it from its neighbours, so that none is a row's value."""
    count = min(_QUANTILES, len(values) // LEAST_NAMED_ROWS)
    if count < 2:
        return []
    quantiles = np.unique(np.quantile(values, np.linspace(0, 1, count + 1), method="nearest"))
    gaps = np.minimum(np.diff(quantiles)[:-1], np.diff(quantiles)[1:])
    inner = zip(quantiles[1:-1].tolist(), gaps.tolist(), strict=True)
    return [round(value, -math.floor(math.log10(gap))) for value, gap in inner]


def _with_tests(
    name: str, is_numeric: bool, codes: Array, values: dict[int, float | str], tests: dict[Condition, Mask], n_bins: int
) -> BinnedFeature:
    is_null = np.arange(n_bins) == MISSING
    tests = {Condition(name, "is null"): is_null, **tests, Condition(name, "is not null"): ~is_null}
    return BinnedFeature(name, is_numeric, codes.astype(np.int16), values, list(tests), np.array(list(tests.values())))

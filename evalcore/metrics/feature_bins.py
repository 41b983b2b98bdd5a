"""The bins and range of a numeric feature, chosen so that none of their numbers is the value of a few rows."""

import math

import numpy as np

from evalcore.core.privacy import least_named_rows, may_be_named
from evalcore.metrics.arrays import Floats
from evalcore.metrics.score_reference import DRIFT_BINS

_OWN_BIN_SHARE = 0.05
"""A single value with this share of the rows is cut off from both its neighbours."""


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    coarsest = -math.floor(math.log10(max(abs(low), abs(high))))
    candidates = (
        round(near, digits) for digits in range(coarsest, coarsest + 17) for near in (low / 2 + high / 2, high)
    )
    return next((candidate for candidate in candidates if low < candidate <= high), high)


def bin_edges(values: Floats, n_rows: int) -> list[float]:
    """Round numbers near the deciles of the values in `n_rows` rows, with enough rows to name between any two."""
    values = np.sort(values)
    total = len(values)
    least = math.ceil(least_named_rows(n_rows))
    if total < 2 * least:
        return []
    _, starts, sizes = np.unique(values, return_index=True, return_counts=True)
    repeats, large = np.repeat(sizes, sizes), sizes >= _OWN_BIN_SHARE * total
    deciles = np.repeat(starts, sizes)[np.arange(1, DRIFT_BINS) * total // DRIFT_BINS]
    edges, below = list[float](), 0
    for cut in np.unique([*deciles, *starts[large], *(starts + sizes)[large]]).tolist():
        if not least <= cut <= total - least:
            continue
        # A common value may be told exactly. Beside any other, the edge may lie anywhere among the nearest rows.
        low, high = (
            float(values[near if may_be_named(repeats[near], n_rows) else far])
            for near, far in ((cut - 1, cut - least // 2), (cut, cut + least // 2 - 1))
        )
        edge = roundest(low, high)
        rows = int(values.searchsorted(edge))
        if min(rows - below, total - rows) >= least:
            edges.append(edge)
            below = rows
    return edges


def blurred_range(values: Floats, n_rows: int, lowest: float, highest: float) -> tuple[float, float]:
    """A range that holds the two extremes of all rows, given the values in a sample of `n_rows`, which may have none.

    An extreme that few rows share is moved outward, keeping one digit of its distance from the median. Where that is
    0, or the median is itself of few rows, it keeps one digit of its own.
    """
    median, ends = float(np.median(values)) if may_be_named(len(values), n_rows) else 0.0, []
    for extreme, outward in ((lowest, -1), (highest, 1)):
        if not extreme or may_be_named(int((values == extreme).sum()), n_rows):
            ends.append(extreme)
            continue
        digits = -math.floor(math.log10(np.clip(abs(extreme - median or extreme), 1e-300, 1e307)))
        step = 10.0**-digits
        end = round(outward * (math.floor(outward * extreme / step) + 1) * step, digits)
        ends.append(0.0 if end * outward > 0 >= extreme * outward else end)  # values of one sign keep to it
    return min(ends[0], lowest), max(ends[1], highest)

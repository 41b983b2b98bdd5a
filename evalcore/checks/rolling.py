"""Statistics of each window's recent past, along the first axis."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evalcore.metrics.arrays import Floats


class Trailing:
    """Sums over the last so many windows, the current one included."""

    def __init__(self, values: Floats, first: int = 0) -> None:
        self._totals = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        self._ends = np.arange(first, len(values)) + 1
        self._now = self._totals[first + 1 :]

    def __call__(self, windows: int) -> Floats:
        sums: Floats = self._now - self._totals[np.maximum(self._ends - windows, 0)]
        return sums


def delayed(values: Floats, windows: int, fill: float = np.nan) -> Floats:
    return np.concatenate([np.full((windows, *values.shape[1:]), fill), values])[: len(values)]


def trailing_median(values: Floats, windows: int, least: int) -> Floats:
    """Of the windows before each; NaN until there are `least` of them."""
    past = np.sort(sliding_window_view(np.concatenate([np.full(windows, np.nan), values[:-1]]), windows), axis=1)
    known = (~np.isnan(past)).sum(1)
    return np.where(known >= least, past[np.arange(len(past)), np.minimum(known // 2, windows - 1)], np.nan)


def carried_forward(values: Floats, windows: int) -> Floats:
    """The latest value that is not NaN, if it is at most so many windows old."""
    position = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, position), axis=0)
    return np.where(position - latest <= windows, np.take_along_axis(values, latest, axis=0), np.nan)

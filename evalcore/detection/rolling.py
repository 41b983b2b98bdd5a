"""Statistics of each window's recent past. The first axis of every array is the window."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evalcore.metrics.arrays import Floats

CHI_SQUARE_MEDIAN = 0.455
"""With one degree of freedom. It turns the median of squares into a variance."""


class TrailingSums:
    """For each window from `first` on, the sum over the last so many windows, that one included."""

    def __init__(self, values: Floats, first: int = 0) -> None:
        self._totals = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
        self._ends = np.arange(first, len(values)) + 1
        self._latest = self._totals[first + 1 :]

    def __call__(self, span: int) -> Floats:
        sums: Floats = self._latest - self._totals[np.maximum(self._ends - span, 0)]
        return sums


def lag(values: Floats, windows: int, fill: float = np.nan) -> Floats:
    """Give each window the value of so many windows before it."""
    return np.concatenate([np.full((windows, *values.shape[1:]), fill), values])[: len(values)]


def trailing_median(values: Floats, span: int, min_count: int) -> Floats:
    """Return the upper median of the `span` windows before each, or NaN if fewer than `min_count` have a value."""
    padded = np.concatenate([np.full((span, *values.shape[1:]), np.nan), values[:-1]])
    past = np.sort(sliding_window_view(padded, span, axis=0), axis=-1)
    count = (~np.isnan(past)).sum(-1, keepdims=True)
    return np.where(count >= min_count, np.take_along_axis(past, np.minimum(count // 2, span - 1), -1), np.nan)[..., 0]


def forward_fill(values: Floats, limit: int) -> Floats:
    """Replace each NaN by the latest value before it, if that is at most `limit` windows old."""
    position = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, position), axis=0)
    return np.where(position - latest <= limit, np.take_along_axis(values, latest, axis=0), np.nan)

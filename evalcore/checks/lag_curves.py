"""The share of rows that have a label, by the age of their window. A run with nothing due uses this, so no NumPy."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from evalcore.core.calendar import DAY, HOUR, WEEK

AGES = (
    *range(0, DAY, HOUR),
    *range(DAY, WEEK, 6 * HOUR),
    *range(WEEK, 6 * WEEK, DAY),
    *range(6 * WEEK, 53 * WEEK, WEEK),
)
"""The ages that a curve has values for. A window's age is the time since its end."""
MOST_LABELS = 0.75
"""A window with this part of the labels that are expected of it has most of them."""
_SETTLED_ROWS = 0.25
"""The level that a curve rises to is read this far from its old end, where a few rows cannot set it."""

Curve = list[float | None]
"""A share for each of the first `AGES`, or None where no window with rows was of that age."""


class WindowLabels(NamedTuple):
    """The labels that a window has at some time."""

    start: int
    end: int
    rows: float
    labels: float


def fit_curve(now: int, windows: Sequence[WindowLabels]) -> Curve:
    """Fit the share labelled by age to windows with rows, youngest first, by isotonic regression."""
    blocks: list[tuple[float, float, int]] = []
    for window in windows:
        labels, rows, count = window.labels, window.rows, 1
        while blocks and blocks[-1][0] * rows >= labels * blocks[-1][1]:
            more_labels, more_rows, more = blocks.pop()
            labels, rows, count = labels + more_labels, rows + more_rows, count + more
        blocks.append((labels, rows, count))
    shares = [labels / rows for labels, rows, count in blocks for _ in range(count)]
    totals = list(accumulate(window.rows for window in windows))
    level = shares[bisect_right(totals, (1 - _SETTLED_ROWS) * totals[-1])]
    ages = [now - window.end for window in windows]
    curve: Curve = []
    for age, before in zip(AGES[: bisect_right(AGES, ages[-1]) + 1], (-1, *AGES), strict=False):
        at = bisect_right(ages, age) - 1
        is_seen = at >= 0 and (ages[at] > before or now - windows[at].start > age)
        curve.append(float(f"{min(shares[at], level):.3g}") if is_seen else None)
    return curve


def envelope(extreme: Callable[[list[float]], float], curves: Iterable[Curve]) -> Curve:
    """The `min` or `max` of the curves at each age."""
    known = ([share for share in shares if share is not None] for shares in zip_longest(*curves))
    return [extreme(shares) if shares else None for shares in known]


def rising(curve: Curve) -> list[float]:
    """The highest curve under this one that never falls with age. An age that was not seen has the share before it."""
    filled = list(accumulate(curve, lambda last, share: last if share is None else share, initial=0.0))[1:]
    return list(accumulate(reversed(filled), min))[::-1]


def share_at(curve: Sequence[float], age: float) -> float:
    return curve[min(bisect_right(AGES, age), len(curve)) - 1] if curve and age >= 0 else 0.0


def delayed(curve: Curve, seconds: int) -> Curve:
    """The curve of labels that all come so much later."""
    lowest, oldest = rising(curve), AGES[len(curve) - 1] + seconds
    return [share_at(lowest, age - seconds) for age in AGES[: bisect_right(AGES, oldest) + 1]] if curve else []


def age_with_most_labels(curve: Sequence[float]) -> int:
    """The age by which a rising curve has most of the labels that it will get."""
    return next((age for age, share in zip(AGES, curve, strict=False) if share >= MOST_LABELS * curve[-1]), 0)


def count_behind(windows: Sequence[WindowLabels], shares: Iterable[float]) -> int:
    """How many of the windows, youngest first, lack most of these shares of labels: a change point, found by CUSUM.

    The search ends once the younger windows clearly have their labels, so an earlier gap that was never filled is over.
    """
    expected = lacking = most = 0.0
    count = 0
    for index, (window, share) in enumerate(zip(windows, shares, strict=True), 1):
        if not share:  # with nothing expected, a few labels would pass for all of them
            continue
        expected += share * window.rows
        lacking += MOST_LABELS * share * window.rows - window.labels
        if lacking > most:
            most, count = lacking, index
        elif lacking < -3 * (expected + 1) ** 0.5:
            break
    return count

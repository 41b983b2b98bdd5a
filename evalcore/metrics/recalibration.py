"""How far labels are from what the baseline's calibration expects, and how to move an expectation by as much.

A residual has two components, on the last axis of its arrays. They are the first Newton step of Platt scaling: the
change of the log-odds' level, and that of their slope. Unlike the fitted values they are linear in the labels, so the
mean of many small windows has no bias. A regression has only the level: the relative change of its absolute error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from evalcore.metrics.arrays import Floats, Groups, Ints
from evalcore.metrics.forecast import Uncertain

LEVEL, SLOPE = range(2)
_LEAST_PROBABILITY = 0.02
"""As a share of the group's mean. Isotonic regression gives exact zeros, which no change of the log-odds would move."""
_RIDGE, _MOST_STEPS, _CONVERGED = 1e-3, 15, 1e-6


@dataclass(frozen=True)
class LabelSums:
    """Sums over the labelled rows, by the age at which their labels came. They are shaped (group, ..., age).

    With x for a row's log-odds, v for its variance and r for its label less its expectation, all by weight:
    """

    weight: Floats
    v: Floats
    vx: Floats
    vxx: Floats
    r: Floats
    rx: Floats
    scatter: Floats
    scatter_by_square: Floats
    """Over `scatter`, it gives the variance of `r` over `v`. That is 1 for a classifier without weights."""

    @classmethod
    def of(
        cls,
        groups: Groups,
        age: Ints | None,
        n_ages: int,
        x: Floats,
        terms: tuple[Floats, Floats, Floats, Floats, Floats],
    ) -> "LabelSums":
        """Sum the entries' weight, v, r, scatter and scatter by square. The age `n_ages` is too late to count."""
        weight, v, r, *scatters = terms
        index = None if age is None else groups.broadcast(np.arange(len(groups)) * (n_ages + 1)) + age

        def total(term: Floats) -> Floats:
            if index is None:
                return groups.sum(term)[:, None]
            return np.bincount(index, term, len(groups) * (n_ages + 1)).reshape(-1, n_ages + 1)[:, :-1].astype(float)

        vx = v * x
        return cls(*map(total, (weight, v, vx, vx * x, r, r * x, *scatters)))

    def residual(self, until: Ints) -> Uncertain:
        """Return the residual of the labels up to an age for each group, shaped (group, score column, component)."""
        wanted = np.arange(self.v.shape[-1]) <= until[:, None, None]
        _, v, vx, vxx, r, rx, scatter, by_square = ((part * wanted).sum(-1) for part in vars(self).values())
        centre = vx / v
        spread = vxx - centre * vx
        information = np.stack([v, np.where(spread > 1e-9 * vxx, spread, 0)], -1)
        information[~(information > 0)] = np.nan
        score = np.stack([r, rx - centre * r], -1)
        return Uncertain(score / information, (by_square / scatter)[..., None] / information)


def log_odds(positive: Floats, weight: Floats) -> Floats:
    """Return the log-odds of score bins, which are on the last axis, from their expected positives and weights."""
    mean = np.nan_to_num(positive.sum(-1, keepdims=True) / weight.sum(-1, keepdims=True)).clip(1e-9, 1 - 1e-9)
    probability = np.nan_to_num(positive / weight)
    result: Floats = logit(probability.clip(mean * _LEAST_PROBABILITY, 1 - (1 - mean) * _LEAST_PROBABILITY))
    return result


def probability_change(positive: Floats, weight: Floats, residual: Floats) -> Floats:
    """Return the change of each bin's probability, by the Platt scaling under which these residuals are expected.

    The bins are shaped (series, bin), and the residuals (series, component).
    """
    start = log_odds(positive, weight)
    before = expit(start)
    v = weight * before * (1 - before)
    x = start - (v * start).sum(1, keepdims=True) / v.sum(1, keepdims=True)
    information = np.stack([v.sum(1), (v * x * x).sum(1)], 1)
    # The ridge keeps the fit finite where no scaling of these bins could give so large a residual.
    target, ridge = residual * information, _RIDGE * (information + 1e-9 * information[:, :1])
    fit, active = np.zeros_like(residual), np.arange(len(residual))
    for _ in range(_MOST_STEPS):
        at, bins, centred = fit[active], weight[active], x[active]
        now = expit(start[active] + at[:, :1] + at[:, 1:] * centred)
        moved, slope = bins * (now - before[active]), bins * now * (1 - now)
        by_level, by_slope = ((target - ridge * fit)[active] - np.stack([moved.sum(1), (moved * centred).sum(1)], 1)).T
        a, b = slope.sum(1) + ridge[active, LEVEL], (slope * centred).sum(1)
        d = (slope * centred * centred).sum(1) + ridge[active, SLOPE]
        step = np.nan_to_num(np.stack([d * by_level - b * by_slope, a * by_slope - b * by_level]) / (a * d - b * b)).T
        size = np.abs(step) @ [1, 2]
        fit[active] += step / np.maximum(size, 1)[:, None]  # a full step overshoots where the curve is flat
        if not len(active := active[size > _CONVERGED]):
            break
    change: Floats = np.nan_to_num(expit(start + fit[:, :1] + fit[:, 1:] * x) - before)
    return change

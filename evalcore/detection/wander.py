"""How much a healthy metric wanders, so that like windows follow each other.

The candidate models are no wandering, and first-order autoregressions of several sizes and memories. The contrasts
weigh them by Bayes's rule, and the result is their weighted mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalcore.detection import parameters
from evalcore.metrics.arrays import Floats

_POOL_LENGTHS = 2.0 ** np.arange(11)


@dataclass(frozen=True)
class _Models:
    """Variances are multiples of a window's variance as single steps show it. The last axis is the model."""

    size: Floats
    """The variance of the autoregression."""
    added: Floats
    """What it adds to the variance of the mean of 1, 2, 4, ... windows."""
    ratio: Floats
    """The variance of a contrast of such means, over that of independent windows."""


def _models(longest_scale: int) -> _Models:
    memories = [memory for memory in parameters.WANDER_MEMORIES if memory <= longest_scale]
    size, memory = (each.ravel() for each in np.meshgrid(parameters.WANDER_SIZES, memories))
    phi, length = np.exp(-1 / memory), _POOL_LENGTHS[:, None]
    in_steps = size * (1 - phi)
    of_mean = size * (length * (1 + phi) / (1 - phi) - 2 * phi * (1 - phi**length) / (1 - phi) ** 2) / length**2
    added = (of_mean - in_steps / length)[:, in_steps <= 1]
    return _Models(size[in_steps <= 1], added, 1 + 2 * length[:-1] * (added[:-1] - added[1:]))


def added_by_wander(ratio: Floats, df: Floats, scales: Sequence[int], total: Floats, typical: Floats) -> Floats:
    """Return what wandering adds to the variance of the mean of 1, 2, 4, ... windows, shaped (length, window, series).

    `ratio` is each scale's mean squared contrast over that of independent windows, whose variance is `total`. Given a
    model, the scales are taken as independent, each a scaled chi-square with `df` degrees of freedom. The prior is
    exponential in the wandering's standard deviation (Simpson and others 2017), with the root of `typical` as its mean.
    """
    models = _models(scales[-1])
    expected = models.ratio[1 : len(scales)]
    statistics = np.moveaxis(np.concatenate([df[1:], (df * ratio)[1:]]), 0, -1)
    log_ratio = statistics @ np.concatenate([-np.log(expected), 1 - 1 / expected]) / 2
    deviation = np.sqrt(total / typical)[..., None] * np.sqrt(models.size)
    # The sizes are evenly spaced in their logarithm, so each stands for a range in proportion to its deviation.
    prior = deviation * (parameters.WANDER_ODDS / max(len(models.size), 1))
    log_odds = log_ratio - deviation
    shift = log_odds.max(-1, keepdims=True, initial=0)  # keeps the exponential in range
    odds = prior * np.exp(log_odds - shift)
    mean = odds @ models.added.T / (np.exp(-shift) + odds.sum(-1, keepdims=True))
    added: Floats = np.moveaxis(mean, -1, 0) * total
    return added

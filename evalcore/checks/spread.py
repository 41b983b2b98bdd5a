"""How much healthy windows differ beyond their sampling error.

Variances are in units of the metric's `Shape.variance` at the baseline's level.
"""

from dataclasses import dataclass

import numpy as np

from evalcore.checks.rolling import Trailing, delayed
from evalcore.metrics.arrays import Floats

MEMORY = 64
"""How many recent windows add to what the baseline shows."""
_PRIOR_WINDOWS = 6
_CLIP, _INCIDENT, _ROUGH_CLIP = 10, 16, 100  # multiples of the usual squared step


@dataclass(frozen=True)
class Spread:
    variance: Floats
    uncertainty: Floats
    """The variance of that estimate."""
    observed: Floats
    """The part of it that windows have shown, and that is not a guess."""


def _sums(squares: Floats, sampling: Floats, spread: Floats) -> Floats:
    """Each window's part in the estimate, along the second axis. Large windows tell the most."""
    known = np.isfinite(squares) & np.isfinite(sampling)
    weight = 1 / (sampling + spread) ** 2
    return np.where(known[:, None], np.stack([weight, weight * squares, weight * sampling, weight**2], axis=1), 0)


def _seen(sums: Floats) -> Floats:
    """The effective number of windows."""
    seen = sums[..., 0, :] ** 2 / sums[..., 3, :]
    return np.where((seen > 0.1) & np.isfinite(seen), seen, 0)  # a sum of nothing can be left at a rounding error


def _estimate(sums: Floats, prior: Floats) -> Spread:
    (weight, squares, sampling, _), seen = np.moveaxis(sums, -2, 0), _seen(sums)
    excess = np.where(seen > 0, np.maximum(squares - sampling, 0) / weight, 0)
    total = np.where(seen > 0, excess + sampling / weight, 0)
    # Until there are a few windows to go by, a guess stands in for the missing ones.
    guessed = np.maximum(_PRIOR_WINDOWS - seen, 0)
    count = seen + guessed
    uncertainty = (2 * seen * total**2 + guessed * prior**2) / count**2
    return Spread((seen * excess + guessed * prior) / count, uncertainty, seen * excess / count)


def baseline_spread(scaled: Floats, sampling: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The spread of the baseline's windows, shaped (window, series), and the sums that it rests on."""
    known = np.isfinite(scaled) & np.isfinite(sampling)
    count, spread, sums = known.sum(0), prior, np.zeros((4, len(prior)))
    for _ in range(4):
        weight = np.where(known, 1 / (sampling + spread), 0)
        share = weight / weight.sum(0)
        squares = (scaled - np.nansum(share * scaled, axis=0)) ** 2 / (1 - share)
        sums = _sums(np.where(count > 1, squares, np.nan), sampling, spread).sum(0)
        spread = _estimate(sums, prior).variance
    return spread, sums


def running_spread(scaled: Floats, sampling: Floats, spread: Floats, baseline_sums: Floats, prior: Floats) -> Spread:
    """The spread as it is known before each window.

    It is learned from the steps between neighbours. A drop is a single step, and a large step is left out.
    """
    steps, sampling = (scaled - delayed(scaled, 1)) ** 2 / 2, (sampling + delayed(sampling, 1)) / 2

    def learn(squares: Floats) -> Spread:
        sums = _sums(squares, sampling, spread) * (2 / 3)  # neighbouring steps share a window, so each tells less
        return _estimate(baseline_sums + delayed(Trailing(sums)(MEMORY), 1, fill=0), prior)

    usual, guessed = sampling + spread, ~(_seen(baseline_sums) >= 2 * _PRIOR_WINDOWS)
    if guessed.any():  # the baseline cannot say what a large step is, so a first, rough pass does
        rough = learn(np.minimum(steps, _ROUGH_CLIP * usual)).variance
        usual = np.where(guessed, np.maximum(usual, sampling + rough), usual)
    return learn(np.where(steps < _INCIDENT * usual, np.minimum(steps, _CLIP * usual), np.nan))

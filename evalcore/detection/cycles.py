"""A metric's usual cycle, over the days of the week or the hours of the day: one effect for each phase."""

import numpy as np

from evalcore.detection import parameters
from evalcore.metrics.arrays import Floats, Mask


def cycle_terms(deviation: Floats, weight: Floats, phases: Mask) -> Floats:
    """Return each window's terms of a weighted one-way analysis of variance, shaped (window, 4, phase, series).

    `phases` is shaped (window, phase), and marks the one that each window is in.
    """
    known = np.isfinite(deviation * weight)
    terms = np.where(known[:, None], np.stack([known, weight, weight * deviation, weight * deviation**2], axis=1), 0)
    by_phase: Floats = terms[:, :, None] * phases[:, None, :, None]
    return by_phase


def cycle_effects(sums: Floats, phases: Mask) -> Floats:
    """Return the effect of each window's phase, given for each window sums of the `cycle_terms` of other windows.

    A phase's mean deviation is shrunk toward that of all phases, after James and Stein. Phases that differ little
    beside the windows within them have no effects at all.
    """
    count, weight, total, squares = np.moveaxis(sums, 1, 0)
    mean, seen = np.nan_to_num(total / weight), count > 0
    effects = np.where(seen, mean - (total.sum(1) / weight.sum(1))[:, None], 0)
    n_windows, n_phases = count.sum(1), seen.sum(1)
    among = (weight * effects**2).sum(1) / (n_phases - 1)
    within = (squares - total * mean).sum(1) / (n_windows - n_phases)
    kept = np.where(n_windows >= parameters.MIN_CYCLES * n_phases, 1 - within / among, 0)
    own: Floats = (effects * phases[:, :, None]).sum(1) * np.nan_to_num(kept).clip(0, 1)
    return own

"""Simulated series of a proportion, such as a recall, for the tests of the change test."""

import numpy as np

from evalcore.detection.change_detection import scan_statistic
from evalcore.detection.change_test import ChangeTest
from evalcore.detection.reference import fit_reference
from evalcore.detection.variance_functions import Binomial

LEVEL, BASELINE_WINDOWS = 0.8, 30
RECALL = ChangeTest(Binomial(0, 1), bad_direction=-1, min_effect=(0.02, 0.0), prior_effect=(0.02, 0.0))


def draw(rng, levels, series=200, rows=500, wobble=0.0):
    """Values and sizes, shaped (window, series). `wobble` is the standard deviation between windows."""
    rates = np.array(levels)[:, None] + rng.normal(0, wobble, (len(levels), series))
    return rng.binomial(rows, rates.clip(0, 1)) / rows, np.full(rates.shape, float(rows))


def fit(values, sizes, test=RECALL, dated=True):
    level, size = np.average(values, 0, sizes), sizes.sum(0)
    windows = np.s_[:] if dated else np.s_[:0]
    return fit_reference(test, level, size, level * (1 - level) / size, values[windows], sizes[windows])


def scan(rng, levels, test=RECALL, **options):
    """The reference, values, sizes and evidence of windows at these levels, after a healthy baseline."""
    reference = fit(*draw(rng, [LEVEL] * BASELINE_WINDOWS, **options), test)
    values, sizes = draw(rng, levels, **options)
    return reference, values, sizes, scan_statistic(test, reference, values, sizes)

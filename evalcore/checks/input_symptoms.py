"""The symptoms of a broken input, each as a share of a window's rows, and how they are put into words.

The first three say what is wrong: values that are missing, that the baseline never had, or that are 0, the commonest
default. Each bin is one more, because another unit or another default crowds the rows into one of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalcore.checks.features import FeatureCounts, FeatureReference
from evalcore.core.formatting import figure, percent, printable
from evalcore.detection import parameters
from evalcore.detection.rolling import lag
from evalcore.metrics.arrays import Floats

MISSING, OUTSIDE, ZERO, FIRST_BIN = range(4)


@dataclass(frozen=True)
class Symptoms:
    """One feature in a run of windows. Both arrays are NaN for what a window lacks."""

    counts: Floats
    """Shaped (window, symptom)."""
    rows: Floats

    @classmethod
    def of(cls, windows: Sequence[FeatureCounts | None], reference: FeatureReference) -> "Symptoms":
        table = np.full((len(windows), 1 + FIRST_BIN + len(reference.counts)), np.nan)
        for row, each in zip(table, windows, strict=True):
            if each and each.rows and each.layout == reference.layout:
                row[:] = each.rows, each.missing, each.outside, each.zeros, *each.counts
            elif each and each.rows:
                row[:2] = each.rows, each.missing
        return cls(table[:, 1:], table[:, 0])

    @property
    def shares(self) -> Floats:
        return self.counts / self.rows[:, None]

    def _mix(self) -> tuple[Floats, Floats]:
        """Each window's shares of the bins and of missing values, and the chance that two rows differ in them."""
        mix = np.delete(self.shares, [OUTSIDE, ZERO], axis=1)
        return mix, (1 - (mix**2).sum(1)) * self.rows / (self.rows - 1)

    def correlation(self, reference: FeatureReference) -> float:
        """The intraclass correlation in the baseline's windows, by which a window counts as fewer rows than it has.

        It is 0 if rows are independent, and 1 for a feature that all rows of a window share, such as the weekday.
        """
        differ_within = self._mix()[1]
        differ = 1 - (np.delete(usual_shares(reference), [OUTSIDE, ZERO]) ** 2).sum()
        within = np.nansum(differ_within * self.rows) / self.rows[np.isfinite(differ_within)].sum()
        return float(np.nan_to_num(1 - within / differ).clip(0, 1))

    def recent_correlations(self) -> Floats:
        """The same for each window, as the median over the steps between earlier ones; NaN where those are too few."""
        mix, differ_within = self._mix()
        steps = 1 - (differ_within + lag(differ_within, 1)) / 2 / (1 - (mix * lag(mix, 1)).sum(1))
        earlier = np.sort([lag(steps, age) for age in range(1, parameters.CORRELATION_STEPS + 1)], axis=0)
        known = np.isfinite(earlier).sum(0)
        median: Floats = earlier[known // 2, np.arange(len(steps))].clip(0, 1)
        return np.where(known >= parameters.MIN_CORRELATION_STEPS, median, np.nan)


def usual_shares(reference: FeatureReference) -> Floats:
    shares: Floats = np.array([reference.missing, 0, reference.zeros, *reference.counts]) / reference.rows
    return shares


def least_rises(reference: FeatureReference) -> Floats:
    """By how much each symptom's share must rise to matter, and to be a fault and not the drift of a sound input."""
    usual = usual_shares(reference)
    taken_over = np.where(
        usual < parameters.UNHEARD_OF_SHARE, parameters.MIN_BROKEN_SHARE, parameters.MIN_CROWDED_SHARE
    )
    taken_over[MISSING] = parameters.MIN_BROKEN_SHARE
    # As many new rows have an unseen category as old ones had a category of their own (Good and Turing).
    taken_over[OUTSIDE] += parameters.UNSEEN_ALLOWANCE * reference.singletons / reference.rows
    taken_over[FIRST_BIN:] = parameters.MIN_CROWDED_SHARE
    rises: Floats = np.maximum(taken_over, parameters.MIN_INPUT_HARM / (reference.importance or np.nan)) * (1 - usual)
    return rises


def describe(name: str, reference: FeatureReference, symptom: int, windows: Sequence[FeatureCounts]) -> str:
    """Name the feature and its symptom, with the figures of these windows."""
    latest, symptoms = windows[-1], Symptoms.of(windows, reference)
    if latest.kind is None:
        return f"{name} cannot be read: {str(latest.problem).rstrip('.')}"
    share, usual = symptoms.counts[:, symptom].sum() / symptoms.rows.sum(), usual_shares(reference)[symptom]
    text = f"{name} {_condition(reference, symptom)} in {percent(share)} of rows"
    text += "" if symptom == OUTSIDE else f" ({percent(usual)} in the baseline)"
    if symptom == OUTSIDE and latest.commonest_unseen:
        text += f", such as '{printable(latest.commonest_unseen)}'"
    means, present = np.array([(each.mean, each.present) for each in windows], float).T
    if symptom not in (MISSING, ZERO) and np.isfinite(means).all():
        text += f"; its mean is {figure(np.average(means, weights=present))}, and was {figure(reference.mean)}"
    return text + (f": {latest.problem.rstrip('.')}" if latest.problem else "")


def _condition(reference: FeatureReference, symptom: int) -> str:
    is_numeric, bin_index = reference.kind == "numeric", symptom - FIRST_BIN
    if symptom in (MISSING, ZERO):
        return "is missing" if symptom == MISSING else "is 0"
    if symptom == OUTSIDE and is_numeric:
        return f"is outside the baseline's range of {reference.low:.15g} to {reference.high:.15g}"
    if symptom == OUTSIDE:
        return "has a value that the baseline lacks"
    if is_numeric:
        return f"is {reference.labels[bin_index]}"
    is_named = bin_index < len(reference.categories)
    return f"is '{printable(reference.labels[bin_index])}'" if is_named else "has a rare or new value"

"""The symptoms of a broken input, each as a share of a window's rows, and how they are put into words.

The first three say what is wrong: values that are missing, that the baseline never had, or that are 0, the commonest
default. The next two are forms of those that no unusual day explains: a window with no value at all, and one whose mean
lies far outside the range. Each bin is one more, because another unit or default crowds the rows into one of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalcore.checks.features import FeatureCounts, FeatureReference
from evalcore.core.formatting import figure, percent, printable
from evalcore.detection import parameters
from evalcore.detection.rolling import lag
from evalcore.metrics.arrays import Floats

MISSING, OUTSIDE, ZERO, EMPTY, FAR, FIRST_BIN = range(6)
RowSets = Literal["bins", "below", "gaps"]
"""In what a window's rows can be alike: their bin, their side of each edge, or whether they have a value."""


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
                row[1 + OUTSIDE], row[1 + ZERO], row[1 + FIRST_BIN :] = each.outside, each.zeros, each.counts
                row[1 + FAR] = each.outside * _is_far(each.mean, reference)
            if each and each.rows:
                row[0], row[1 + MISSING] = each.rows, each.missing
                by_chance = (reference.missing / reference.rows) ** each.rows
                row[1 + EMPTY] = each.rows * (not each.present and by_chance < parameters.EMPTY_WINDOW_P)
        return cls(table[:, 1:], table[:, 0])

    @property
    def shares(self) -> Floats:
        return self.counts / self.rows[:, None]

    def _disagreement(self, sets: RowSets) -> tuple[Floats, Floats]:
        """Each window's shares of some sets of rows, and the chance that such a set has only one of two of its rows.

        The chances are summed over the sets.
        """
        counts = self.counts[:, [MISSING]] if sets == "gaps" else self.counts[:, FIRST_BIN:]
        rows = self.rows if sets == "gaps" else counts.sum(1)
        shares = (counts.cumsum(1) if sets == "below" else counts) / rows[:, None]
        return shares, 2 * (shares * (1 - shares)).sum(1) * rows / (rows - 1)

    def correlation(self, sets: RowSets) -> float:
        """The intraclass correlation of these windows' rows, by which a window counts as fewer rows than it has.

        It is 0 if rows are independent, and 1 for a feature that all rows of a window share, such as the weekday.
        """
        shares, within = self._disagreement(sets)
        weight = np.where(np.isfinite(within), self.rows, 0)
        pooled, within = (np.nan_to_num(each.T) @ weight / weight.sum() for each in (shares, within))
        return float(np.nan_to_num(1 - within / (2 * (pooled * (1 - pooled)).sum())).clip(0, 1))

    def recent_correlations(self, sets: RowSets) -> Floats:
        """The same for each window, pooled over the steps between earlier ones; NaN where those are too few.

        The largest step is left out, since it may be the start of a fault.
        """
        shares, within = self._disagreement(sets)
        across = (shares + lag(shares, 1) - 2 * shares * lag(shares, 1)).sum(1)
        ages = np.arange(1, parameters.CORRELATION_STEPS + 1)
        excess, totals = (
            np.array([lag(each, age) for age in ages.tolist()])
            for each in (across - (within + lag(within, 1)) / 2, across)
        )
        known = np.isfinite(excess)
        kept = known & (ages[:, None] != ages[np.where(known, excess, -np.inf).argmax(0)])
        pooled = (excess.sum(0, where=kept) / totals.sum(0, where=kept)).clip(0, 1)
        return np.where(known.sum(0) >= parameters.MIN_CORRELATION_STEPS, pooled, np.nan)


def _is_far(mean: float | None, reference: FeatureReference) -> bool:
    """Whether a mean is further outside the baseline's range than that is wide."""
    if mean is None or reference.low is None or reference.high is None:
        return False
    return max(reference.low - mean, mean - reference.high) > reference.high - reference.low


def usual_shares(reference: FeatureReference) -> Floats:
    counts = reference.missing, 0, reference.zeros, reference.missing, 0, *reference.counts
    shares: Floats = np.array(counts) / reference.rows
    return shares


def least_rises(reference: FeatureReference) -> Floats:
    """By how much each symptom's share must rise to matter, and to be a fault and not the drift of a sound input."""
    usual = usual_shares(reference)
    taken_over = np.where(
        usual < parameters.UNHEARD_OF_SHARE, parameters.MIN_BROKEN_SHARE, parameters.MIN_CROWDED_SHARE
    )
    taken_over[MISSING] = np.clip(
        parameters.USUAL_ALLOWANCE * usual[MISSING], parameters.MIN_BROKEN_SHARE, taken_over[MISSING]
    )
    # As many new rows have an unseen category as old ones had a category of their own (Good and Turing).
    taken_over[OUTSIDE] += parameters.USUAL_ALLOWANCE * reference.singletons / reference.rows
    taken_over[EMPTY:] = parameters.MIN_CROWDED_SHARE
    rises: Floats = np.maximum(taken_over, parameters.MIN_INPUT_HARM / (reference.importance or np.nan)) * (1 - usual)
    return rises


def describe(name: str, reference: FeatureReference, symptom: int, windows: Sequence[FeatureCounts]) -> str:
    """Name the feature and its symptom, with the figures of these windows."""
    latest, symptoms = windows[-1], Symptoms.of(windows, reference)
    symptom = {EMPTY: MISSING, FAR: OUTSIDE}.get(symptom, symptom)
    share, usual = symptoms.counts[:, symptom].sum() / symptoms.rows.sum(), usual_shares(reference)[symptom]
    text = f"{name} {_condition(reference, symptom)} in {percent(share)} of rows"
    text += "" if symptom == OUTSIDE else f" ({percent(usual)} in the baseline)"
    if symptom == OUTSIDE and latest.commonest_unseen:
        text += f", such as '{printable(latest.commonest_unseen)}'"
    means, present = np.array([(each.mean, each.present) for each in windows], float).T
    if symptom not in (MISSING, ZERO) and np.isfinite(means).all() and reference.mean is not None:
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

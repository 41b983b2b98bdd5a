"""Which windows the model checks may judge: those whose data is sound, and whose labels have mostly arrived.

Early labels are not a fair sample. "Pending" is the number of labels still to come, as a share of the rarest class,
which is about the most that they can move a rate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalcore.checks.summary import Baseline, WindowSummary, profile_column
from evalcore.core.verdict import Held
from evalcore.detection import parameters
from evalcore.metrics.arrays import Array, Floats, Mask

COULD_BE_LATE_LABELS = "the labels that are still to come could explain the change"


@dataclass(frozen=True)
class Eligibility:
    """Each array has a value for each window."""

    held: Array
    pending: Floats

    @property
    def labels_in(self) -> Mask:
        return self.pending <= parameters.MAX_PENDING_LABELS

    def skip_reasons(self, needs_labels: bool) -> Array:
        """Return why checks that do, or do not, need labels must skip each window. It is None where they may judge."""
        waiting = np.where(self.labels_in | (not needs_labels), np.array(None), "the labels are not in yet")
        held = self.held >= (Held.LABELLED if needs_labels else Held.ALL)
        return np.where(held, "held back by a failed data check", waiting)

    def usable(self, needs_labels: bool) -> Mask:
        return ~self.skip_reasons(needs_labels).astype(bool)


def baseline_pending(baseline: Baseline, windows: Sequence[WindowSummary], label_delay: int) -> Floats:
    """Return the baseline's pending labels, as they bear on each of these windows.

    The baseline's windows that have waited `label_delay` show the share of labels that never comes. A lower share in
    later ones corrects that. Until then, if its oldest windows lack as many labels as a younger window does, the lag
    has levelled off. Whichever labels come first, the two then have the same kind, and can be compared.
    """
    if baseline.frozen:
        return np.zeros(len(windows))
    names = "n_unlabelled", "n_predictions"
    unlabelled_shares = np.divide(*(profile_column(baseline.windows, name).cumsum() for name in names))
    never_share = np.append(0, np.nan_to_num(np.minimum.accumulate(unlabelled_shares[::-1])[::-1]))
    ends = [window.end for window in baseline.windows]
    n_waited = np.searchsorted(ends, [window.end - label_delay for window in windows], side="right")
    missing, window_rows = (profile_column(windows, name) for name in names)
    most_missing = np.nan_to_num((missing + parameters.MISSING_LABELS_Z * np.sqrt(missing)) / window_rows)
    levelled = np.minimum(never_share[math.ceil(len(ends) * parameters.OLDEST_WINDOWS_SHARE)], most_missing)
    never = np.maximum(never_share[n_waited], levelled)
    unlabelled, rows, rarest = (baseline.pooled.profile[name] or 0 for name in (*names, "n_rarest_class"))
    pending: Floats = np.maximum(unlabelled - never * rows, 0) / max(rarest, 1)
    return pending

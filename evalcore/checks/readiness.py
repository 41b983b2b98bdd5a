"""In which windows the model checks may speak."""

from dataclasses import dataclass

import numpy as np

from evalcore.metrics.arrays import Array, Floats, Mask
from evalcore.verdict import Held

MOST_PENDING = 0.25
"""Labels that come late are not a fair sample. With more than this share of the rarest class to come, we wait."""
COULD_BE_LATE_LABELS = "the labels that are still to come could explain the change"


@dataclass(frozen=True)
class Readiness:
    """Per window."""

    held: Array
    pending: Floats
    """The labels still to come, as a share of the rarest class: about the most that they can move a rate."""

    @property
    def labels_in(self) -> Mask:
        return self.pending <= MOST_PENDING

    def excuses(self, needs_labels: bool) -> Array:
        """Why such checks cannot speak; None where they can."""
        waiting = np.where(self.labels_in | (not needs_labels), np.array(None), "the labels are not in yet")
        held = self.held >= (Held.LABELLED if needs_labels else Held.ALL)
        return np.where(held, "held back by a failed data check", waiting)

    def usable(self, needs_labels: bool) -> Mask:
        return ~self.excuses(needs_labels).astype(bool)

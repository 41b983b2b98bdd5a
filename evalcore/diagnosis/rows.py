"""A sample of predictions with their features. It lives only in memory."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evalcore.metrics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Rows:
    """Rows that have a usable prediction and weight. Each array has an entry for each row."""

    features: pd.DataFrame
    """A numeric feature is float64, with NaN where it is missing. Any other holds text, or a missing value."""
    n_classes: int
    """0 for a regression. A binary model's positive class has the index 1."""
    scores: Floats
    """Shaped (row, column): one column for a binary model, one for each class, or none if no scores are logged."""
    predicted: Floats
    """The index of the predicted class, or a regression's prediction."""
    actual: Floats
    """Likewise, and NaN for a row with no label, or in a window whose labels are not yet a fair sample."""
    weight: Floats
    period: Ints
    """The start of the row's day, or of its hour if the baseline is under a week long; 0 for a row with no time.

    Rows of one period are not taken to be independent.
    """
    segments: frozenset[str] = frozenset()
    """The columns of `features` that are only searched for slices, and are not known to be inputs of the model."""

    def __len__(self) -> int:
        return len(self.predicted)

    def take(self, rows: Mask | Ints) -> "Rows":
        arrays = {name: getattr(self, name)[rows] for name in ("scores", "predicted", "actual", "weight", "period")}
        return replace(self, features=self.features.iloc[rows].reset_index(drop=True), **arrays)

    def without_features(self) -> "Rows":
        return replace(self, features=self.features.iloc[:, :0])

    @property
    def is_labelled(self) -> Mask:
        labelled: Mask = ~np.isnan(self.actual)
        return labelled

"""Whether a model's output has moved on like inputs, as after a release, or when an input that is not listed breaks."""

import numpy as np

from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Mask, shares

_BINS = 10
_LEAST_PSI, _BEYOND_CHANCE = 0.1, 35.0
"""The output has moved if its PSI is the first, plus what chance gives: the second is far out in that chi-square."""
_MOST_EXPLAINED = 0.2


@np.errstate(all="ignore")
def has_moved_on_like_inputs(baseline: Rows, current: Rows) -> bool:
    """Whether the output's distribution has changed, while the one that the surrogate expects has hardly done so."""
    if not (len(baseline) and len(current) and set(baseline.features) & set(current.features) - current.segments):
        return False
    # The features are costly to bin, and are not needed unless the output has moved.
    bare = Comparison.of(baseline.without_features(), current.without_features())
    moved = _psi(bare.outputs.modelled.value, bare.is_current)
    if moved < _LEAST_PSI + _BEYOND_CHANCE * (1 / len(baseline) + 1 / len(current)):
        return False
    inputs = Comparison.of(baseline, current).inputs
    return bool(inputs.binned) and _psi(inputs.surrogate.explained, bare.is_current) <= _MOST_EXPLAINED * moved


def _psi(outputs: Floats, is_current: Mask) -> float:
    """The greatest PSI of any column, over the baseline's deciles."""
    found = []
    for column in outputs.T:
        bins = np.quantile(column[~is_current], np.linspace(0, 1, _BINS + 1)[1:-1]).searchsorted(column)
        before, now = (shares(np.bincount(bins[side], minlength=_BINS) + 0.5) for side in (~is_current, is_current))
        found.append(float((now - before) @ np.log(now / before)))
    return max(found)

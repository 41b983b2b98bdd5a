"""The figure by which an estimate warns before the labels are in."""

from dataclasses import replace

import numpy as np

from evalcore.checks.summary import MetricSeries
from evalcore.core.names import FROM_SCORES


def without_learned_falls(series: MetricSeries, baseline: MetricSeries) -> MetricSeries:
    """Keep each estimate from falling further below the baseline's than the estimate from the scores alone has.

    A fall that only labels have shown is theirs to report, and one that they have refuted is none. So what late labels
    teach can take a warning away, but cannot raise one, and it spends nothing of the false-alarm budget.
    """
    value = series.value.copy()
    for (name, label), column in series.columns.items():
        if (from_scores := series.columns.get((name + FROM_SCORES, label))) is not None:
            # The two differ in the baseline for a segment whose scores mean something else than the whole's.
            usual_gap = np.nan_to_num(baseline.value[..., column] - baseline.value[..., from_scores])
            value[..., column] = np.fmax(value[..., column], value[..., from_scores] + usual_gap)
    return replace(series, value=value)

"""The baseline's rows as they were decided when it was taken, where the threshold has been edited since.

After such an edit the baseline is measured again. If the threshold was moved to follow the scores, that gives the
baseline an operating point which the model never had, and against which it seems to be worse for ever.
"""

from dataclasses import replace

import numpy as np

from evalcore.diagnosis.advice import is_restored
from evalcore.diagnosis.fall import is_worse
from evalcore.diagnosis.measures import RECALL, SPECIFICITY
from evalcore.diagnosis.rows import Rows
from evalcore.job.explain.baseline import BaselineInForce
from evalcore.job.explain.sides import Side
from evalcore.job.record.monitor_record import MonitorRecord
from evalcore.metrics.arrays import Floats


def earlier_threshold(record: MonitorRecord, baseline: BaselineInForce) -> float | None:
    """The threshold that the baseline was taken with, if another one decides the class now."""
    taken, present = baseline.entry and record.definition(baseline.entry.definition), baseline.monitor.predictions
    if not taken or present.predicted or present.threshold is None or taken.content["predictions"].get("predicted"):
        return None
    threshold: float | None = taken.content["predictions"].get("threshold")
    return None if threshold == present.threshold else threshold


def as_taken(before: Side, current: Side, threshold: float, costs: tuple[float, float] | None) -> Side | None:
    """The baseline's side at its earlier threshold, if the edit has followed the scores.

    None if the edit has only chosen another operating point: the range is as good as the baseline at the present
    threshold, or else is nearer to that than to the baseline as it was taken, and worse than either.
    """
    rows, monitor = before.sample.rows, before.sources.monitor
    if not (rows.scores.shape[1] == current.sample.rows.scores.shape[1] == 1 and is_worse(before.rows, current.rows)):
        return None
    predicted = np.where(np.isnan(rows.scores[:, 0]), np.nan, rows.scores[:, 0] >= threshold)
    predictions = monitor.predictions.model_copy(update={"threshold": threshold})
    taken = replace(
        before,
        sources=replace(before.sources, monitor=monitor.model_copy(update={"predictions": predictions})),
        sample=replace(before.sample, rows=replace(rows, predicted=predicted)),
    )
    then, again, now = (_error_rates(side.rows) for side in (taken, before, current))
    is_nearer = np.linalg.norm(now - then) < np.linalg.norm(now - again)
    # The cheapest threshold need not be near the earlier operating point.
    return taken if is_nearer or (costs and is_restored(taken.rows, current.rows, costs)) else None


@np.errstate(all="ignore")
def _error_rates(rows: Rows) -> Floats:
    rows = rows.take(np.isfinite(rows.actual + rows.predicted))
    return np.array([measure.losses(rows).mean for measure in (RECALL, SPECIFICITY)])

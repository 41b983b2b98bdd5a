"""The compute_metrics step: every metric and interval of the windows that were scanned."""

import time
from dataclasses import dataclass, field

from evalcore.checks.summary import WindowSummary
from evalcore.core.verdict import Held
from evalcore.job.aggregation.late_labels import LabelHistory
from evalcore.job.aggregation.metric_tables import BatchMetrics, compute_batch_metrics
from evalcore.job.check_data import DataQuality
from evalcore.job.load_history import WindowHistory
from evalcore.job.pull import PullResult
from evalcore.job.windows.batches import Batch


@dataclass(frozen=True)
class MeasuredBatch:
    pulled: PullResult = field(repr=False)
    metrics: BatchMetrics | None = field(repr=False)
    """None where no window has a new read to store."""


def compute_metrics(
    batch: Batch, pulled: PullResult, quality: DataQuality, history: WindowHistory, now: int
) -> MeasuredBatch:
    if pulled.aggregates is None:
        return MeasuredBatch(pulled, None)
    labels = _label_history(batch, quality, history, now)
    return MeasuredBatch(pulled, compute_batch_metrics(pulled.aggregates, batch.context, batch.baseline, labels))


def _label_history(batch: Batch, quality: DataQuality, history: WindowHistory, now: int) -> LabelHistory | None:
    """Gather what the estimates may learn from. A window whose data failed a check teaches nothing."""
    if not batch.baseline:
        return None

    def has_baseline(summary: WindowSummary) -> bool:
        return bool(summary.recalibration and summary.recalibration.baseline_id == batch.settings.baseline_id)

    sound = {index for index, results in enumerate(quality.results) if not any(each.holds for each in results)}
    stored = [
        summary
        for summary, verdict in zip(history.summaries, history.verdicts, strict=True)
        if summary and verdict and verdict.held == Held.NONE
    ]
    stored += [summary for index, summary in history.stored.items() if index in sound]
    new = {index: quality.profiles[index] for index in sound - history.stored.keys()}
    seen_at = {}
    if not (batch.sources and batch.sources.label_time_column):
        # Labels with no time cannot be hidden from a run as of an earlier time, so that run dates only those that
        # have come since it last looked.
        present = max(now, int(time.time()))
        seen_at = {at: now if _has_more_labels(one, history.replaced.get(at)) else present for at, one in new.items()}
    return LabelHistory(
        batch.monitor,
        batch.edges,
        complete={index: profile.complete for index, profile in new.items()},
        earlier=list(filter(has_baseline, stored)),
        reach=batch.policy.lookback * batch.monitor.calendar.length,
        seen_at=seen_at,
        replaced={index: summary for index, summary in history.replaced.items() if has_baseline(summary)},
        keeps_estimates=batch.run is not None,
    )


def _has_more_labels(summary: WindowSummary, before: WindowSummary | None) -> bool:
    return before is not None and (summary.profile["n_labelled"] or 0) > (before.profile["n_labelled"] or 0)

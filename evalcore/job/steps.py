"""The steps of a run, as plain functions. Each loads only what it needs, and lets no secret out in an error."""

from typing import TYPE_CHECKING

from evalcore.calendar import Moment
from evalcore.errors import safe_errors
from evalcore.job import planning
from evalcore.job.alerting import Alerts, raise_alerts
from evalcore.job.history import read_history
from evalcore.job.job import Job
from evalcore.job.planning import Plan
from evalcore.reporting.monitors import BaselineRecord
from evalcore.warehouse.feed import open_feed

if TYPE_CHECKING:
    from evalcore.job.batching import Batch
    from evalcore.job.measuring import Measured
    from evalcore.job.pulling import Pulled
    from evalcore.job.reviewing import Judged, Quality


@safe_errors()
def plan_run(job: Job) -> Plan:
    """List the windows that are due, in batches. Takes the baseline first if there is none."""
    return planning.plan_run(job)


@safe_errors()
def plan_backfill(job: Job, start: Moment, end: Moment, resume: bool = True) -> Plan:
    """List the complete windows that start in [start, end), in batches."""
    return planning.plan_backfill(job, start, end, resume)


@safe_errors()
def take_baseline(job: Job) -> BaselineRecord:
    """Take the baseline again. Earlier ones stay on record."""
    from evalcore.job.baselining import renew_baseline

    return renew_baseline(job, open_feed(job.monitor, job.warehouse), read_history(job)).baselines[-1]


@safe_errors()
def pull(job: Job, batch: "Batch") -> "Pulled | None":
    """Scan the warehouse, and keep counts and sums per window and segment."""
    from evalcore.job.pulling import pull_windows

    return pull_windows(batch.feed, batch.work, batch.care, batch.context)


@safe_errors()
def check_data(job: Job, batch: "Batch", pulled: "Pulled | None") -> "Quality":
    """Run the Great Expectations suite over each window's profile."""
    from evalcore.job.reviewing import check_quality

    return check_quality(job, batch, pulled)


@safe_errors()
def compute_metrics(job: Job, batch: "Batch", pulled: "Pulled | None") -> "Measured | None":
    """Compute every metric and its interval."""
    from evalcore.job.measuring import measure_groups

    return measure_groups(job.monitor, pulled, batch.context, batch.baseline) if pulled else None


@safe_errors()
def compare_with_baseline(job: Job, batch: "Batch", measured: "Measured | None", quality: "Quality") -> "Judged":
    """Run the model checks, McNemar's among them."""
    from evalcore.job.reviewing import compare

    return compare(batch, measured, quality)


@safe_errors()
def alert(job: Job, unwritten: "Judged | None" = None, failure: str | None = None) -> Alerts:
    """Open, escalate or resolve incidents by the latest windows, and notify the channels."""
    return raise_alerts(job, unwritten, failure)


@safe_errors()
def write_back(job: Job, judged: "Judged") -> None:
    """Replace the batch's windows in the reporting tables, in one transaction."""
    from evalcore.job.writing import write_batch

    write_batch(job, judged)

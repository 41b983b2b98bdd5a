"""The third and fifth steps: check the data, then compare with the baseline. Both look back at stored windows."""

from dataclasses import dataclass, field

from evalcore.checks.data import Outcome, data_bounds
from evalcore.checks.judging import Judgement, judge
from evalcore.checks.summary import Summary
from evalcore.errors import EvalcoreError
from evalcore.job.batching import Batch
from evalcore.job.job import Job
from evalcore.job.measuring import Measured, with_figures
from evalcore.job.profiling import profiles
from evalcore.job.pulling import Pulled
from evalcore.metrics.arrays import Floats
from evalcore.quality.suite import validate
from evalcore.reporting.ledger import recall
from evalcore.reporting.monitors import monitor_state
from evalcore.reporting.store import from_json
from evalcore.verdict import Verdict


@dataclass(frozen=True)
class Quality:
    outcomes: list[list[Outcome]] = field(repr=False)
    """Per window of the batch."""
    summaries: list[Summary | None] = field(repr=False)
    """The windows before the batch, then its own. Those that were just pulled have no figures yet."""
    earlier: list[Verdict | None] = field(repr=False)
    pending: Floats = field(repr=False)
    revision: int


@dataclass(frozen=True)
class Judged:
    """A batch that is ready to be written."""

    batch: Batch
    measured: Measured | None = field(repr=False)
    summaries: list[Summary] = field(repr=False)
    judgement: Judgement = field(repr=False)
    revision: int
    """Of the stored windows that it was judged with."""


def _earlier_starts(batch: Batch) -> list[int]:
    calendar, first = batch.rule.calendar, batch.work[0].start
    since = first - batch.rule.lookback * calendar.length
    period = batch.baseline and batch.baseline.period
    # A baseline's own windows are no history for later ones, whether or not they were backfilled.
    return calendar.edges(max(since, period[1]) if period and first >= period[1] else since, first)[:-1]


def check_quality(job: Job, batch: Batch, pulled: Pulled | None) -> Quality:
    before, edges = _earlier_starts(batch), batch.edges
    with job.store.reading() as connection:
        revision = monitor_state(connection, job.name).revision
        until = max([edges[0], *[each.end for each in batch.work if not each.scan]])
        stored = recall(connection, job.name, job.definition, batch.work[0].baseline_id, [*before, edges[0]][0], until)
    before = before[next((at for at, start in enumerate(before) if start in stored), len(before)) :]
    fresh = profiles(pulled, edges, job.labelled_until) if pulled else {}
    if any(not each.scan and each.start not in stored for each in batch.work):
        raise EvalcoreError("another run has replaced these windows under other settings")
    own = [fresh.get(at) or from_json(Summary, stored[each.start][0]) for at, each in enumerate(batch.work)]
    summaries = [from_json(Summary, stored[start][0]) if start in stored else None for start in before] + [*own]
    earlier = [from_json(Verdict, stored[start][1]) if start in stored else None for start in before]
    bounds = data_bounds(batch.rule, batch.baseline, summaries, earlier)
    return Quality(validate(bounds, own, job.monitor.expectations), summaries, earlier, bounds.pending, revision)


def compare(batch: Batch, measured: Measured | None, quality: Quality) -> Judged:
    first = len(quality.earlier)
    own = [summary for summary in quality.summaries[first:] if summary]
    if measured:
        pulled = {at: summary for at, summary in enumerate(own) if batch.work[at].scan}
        fresh = with_figures(pulled, measured, batch.rule.keys, batch.context.classes, batch.baseline)
        own = [fresh.get(at, summary) for at, summary in enumerate(own)]
    summaries = [*quality.summaries[:first], *own]
    judgement = judge(batch.rule, batch.baseline, summaries, quality.earlier, quality.outcomes, quality.pending)
    return Judged(batch, measured, own, judgement, quality.revision)

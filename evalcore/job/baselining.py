"""Taking a baseline: from a period, a table or file, or four counts."""

import hashlib
import json
import math
from dataclasses import replace

import numpy as np

from evalcore.checks.rule import make_rule
from evalcore.checks.summary import Baseline, Summary
from evalcore.config.sources import BaselineCounts
from evalcore.errors import InputError
from evalcore.job.batching import catalogue, context_of, limits
from evalcore.job.due import Work, batches, windows_between
from evalcore.job.job import Job
from evalcore.job.measuring import measure_groups, with_figures
from evalcore.job.planning import baseline_source, classes_of
from evalcore.job.profiling import profiles
from evalcore.job.pulling import Pulled, pull_windows, reduce_scans
from evalcore.metrics.arrays import Groups
from evalcore.metrics.figures import Key
from evalcore.metrics.sample import Entries, Sample
from evalcore.metrics.state import Context
from evalcore.names import ROW_COUNTS, WHOLE
from evalcore.reporting import monitors
from evalcore.reporting.ledger import stored_windows
from evalcore.reporting.monitors import BaselineRecord
from evalcore.reporting.store import to_json
from evalcore.warehouse import survey
from evalcore.warehouse.feed import Feed, open_baseline_feed
from evalcore.warehouse.scan import Piece, Scan, scan
from evalcore.warehouse.selection import Scope
from evalcore.warehouse.session import connect

_MOST_WINDOWS = 3000
"""The latest so many of a baseline's windows show its spread."""


def save_new_baseline(job: Job, feed: Feed) -> BaselineRecord:
    """Take the baseline, and make it the current one unless it is that already."""
    classes = classes_of(job, feed)
    baseline, description = _take(job, feed, classes)
    monitors.update_monitor(job.store, job.name, definition=job.definition, classes=json.dumps(classes))
    with job.store.lock(f"{job.name}.baseline"), job.store.writing() as connection:
        last = monitors.latest_baseline(connection, job.name)
        if last and last.baseline_id == baseline.id:
            return last
        number, applies_from = 1, None
        if last and not last.frozen:
            number, applies_from = last.number, last.applies_from
        elif last:
            # Windows from before a retraining stay judged by the baseline of their own model.
            stored = stored_windows(connection, job.name)
            number = last.number + 1
            applies_from = baseline.period[1] if baseline.period else stored[-1].window_end if stored else None
        record = BaselineRecord(
            number, baseline.id, baseline_source(job), description, baseline.frozen, job.now, applies_from
        )
        monitors.save_baseline(connection, job.name, record, to_json(baseline))
    return record


def _take(job: Job, feed: Feed, classes: tuple[str, ...]) -> tuple[Baseline, str]:
    monitor, source, period = job.monitor, job.monitor.baseline, job.monitor.baseline_period
    if source is None:
        raise InputError("this monitor has no `baseline` in its configuration")
    if period and period[1] > job.now:
        raise InputError(f"the baseline period runs until {source.end}, so it cannot be taken yet")
    figures = catalogue(monitor, classes)
    keys, context = make_rule(monitor, figures).keys, context_of(monitor, classes)
    if source.counts:
        pulled = reduce_scans(monitor.model_kind.recipe, [(0, _scan_of(source.counts))], context)
        return _pooled(job, pulled, context, [0, 0]), "counts " + ", ".join(f"{key} {n:,}" for key, n in source.counts)
    description = f"{source.start} to {source.end}" if period else source.title
    feed = feed if period else open_baseline_feed(monitor, job.warehouse)
    with connect(feed.url) as session:
        span = survey.time_span(session, feed) if feed.timeline and not period else None
        feed = feed if period or span else replace(feed, timeline=None)
        edges = list(period or ((math.floor(span[0]), math.floor(span[1]) + 1) if span else ()))
        survey.require_matching_ids(session, feed)
        care = survey.least_care(session, feed, Scope(edges, job.now if period else None))
        [rows] = survey.window_sizes(session, feed, care)
        if not rows:
            hint = _hint(job, survey.time_span(session, feed) if period else None)
            raise InputError(f"`baseline`: there are no predictions in {description}{hint}")
        whole = (
            windows_between(
                monitor.calendar, max(edges[0], edges[1] - _MOST_WINDOWS * monitor.calendar.length), edges[1]
            )
            if edges
            else []
        )
        sizes = (
            survey.window_sizes(session, feed, replace(care, edges=[whole[0][0], *[end for _, end in whole]]))
            if whole
            else []
        )
    pulled, context = pull_as_one(feed, care, context, rows, fit_scales=True)
    baseline = _pooled(job, pulled, context, edges or [0, 0])
    work = [Work(start, end, None, True, size) for (start, end), size in zip(whole, sizes, strict=True)]
    groups = batches(work, *limits(feed, len(figures.keys), len(classes)), None)
    windows = [summary for group in groups for summary in _summaries(feed, group, care, context, baseline, keys)]
    return replace(baseline, windows=windows), description


def _hint(job: Job, span: tuple[float, float] | None) -> str:
    return ". They run from {} to {}.".format(*map(job.monitor.calendar.written, span)) if span else ""


def pull_as_one(
    feed: Feed, scope: Scope, context: Context, rows: int, fit_scales: bool = False
) -> tuple[Pulled, Context]:
    """A whole range as one window."""
    found = scan(feed, scope, context.classes, rows)
    if fit_scales:
        first = next(found.pieces)
        context = replace(context, scales=feed.monitor.model_kind.recipe.scales(first.sample))
        found = replace(found, pieces=(piece for pieces in ([first], found.pieces) for piece in pieces))
    return reduce_scans(feed.monitor.model_kind.recipe, [(0, found)], context), context


def _scan_of(counts: BaselineCounts) -> Scan:
    rows = np.array([counts.tn, counts.fp, counts.fn, counts.tp], float)
    entries = Entries(Groups.of_sizes([4]), np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), None, rows, rows, rows)
    totals = np.array([[rows.sum() * (name in ("n_predictions", "n_labelled")) for name in ROW_COUNTS]])
    return Scan(iter([Piece(np.zeros(1, np.intp), [WHOLE], totals, Sample(entries))]), {})


def _pooled(job: Job, pulled: Pulled, context: Context, edges: list[int]) -> Baseline:
    state, period = pulled.state, job.monitor.baseline_period
    profile = profiles(pulled, edges, job.now - job.monitor.delay if period else math.inf)
    histograms, confusion = state.histograms, state.confusion.rows[0] if state.confusion else None
    bare = replace(profile[0], segments=pulled.segments, value=np.zeros((len(pulled.segments), 0)))
    draft = Baseline("", bare.complete, period, bare, bare.value, [], context.scales, histograms, confusion)
    measured = measure_groups(job.monitor, pulled, context, draft)
    figures = measured.figures
    pooled = with_figures(profile, measured, figures.keys, context.classes, None)[0]
    pooled = replace(pooled, value=np.where(figures.kept, pooled.value, np.nan))
    # Rounded, because sums differ in their last digits with the order in which the rows came.
    content = pulled.counts.tolist(), pulled.segments, [f"{value:.7g}" for value in np.nansum(pooled.value, axis=1)]
    identity = hashlib.sha256(repr((baseline_source(job), bare.complete, content)).encode()).hexdigest()[:16]
    return replace(draft, id=identity, pooled=pooled, variance=figures.variance)


def _summaries(
    feed: Feed, work: list[Work], care: Scope, context: Context, baseline: Baseline, keys: list[Key]
) -> list[Summary]:
    pulled = pull_windows(feed, work, care, context)
    assert pulled is not None
    found = profiles(pulled, [work[0].start, *[each.end for each in work]], math.inf)
    measured = measure_groups(feed.monitor, pulled, context, baseline)
    return list(with_figures(found, measured, keys, context.classes, None).values())

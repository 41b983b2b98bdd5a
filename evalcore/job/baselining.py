"""Taking a baseline: from a period, a table or file, or four counts."""

import hashlib
import math
from dataclasses import replace
from itertools import chain

import numpy as np

from evalcore.checks.rule import make_rule
from evalcore.checks.summary import Baseline, Summary
from evalcore.config.sources import BaselineCounts, BaselineSource
from evalcore.errors import InputError
from evalcore.job.batching import catalogue, context_of, cut_to_size
from evalcore.job.due import Work, edges_of, windows_between
from evalcore.job.history import History, classes_of, remember
from evalcore.job.job import Job
from evalcore.job.measuring import measure_groups, with_figures
from evalcore.job.profiling import profiles
from evalcore.job.pulling import Pulled, pull_windows, reduce_scans
from evalcore.metrics.arrays import Groups
from evalcore.metrics.sample import Entries, Sample
from evalcore.metrics.state import Context
from evalcore.names import LEFT_OUT, ROW_COUNTS, WHOLE
from evalcore.reporting import monitors
from evalcore.reporting.monitors import BaselineRecord
from evalcore.reporting.store import to_json
from evalcore.warehouse import survey
from evalcore.warehouse.feed import Feed, open_baseline_feed
from evalcore.warehouse.scan import Piece, Scan, scan
from evalcore.warehouse.selection import Scope
from evalcore.warehouse.session import Session, connect

_MOST_WINDOWS = 3000
"""The latest so many of a baseline's windows show its spread."""


def renew_baseline(job: Job, feed: Feed, history: History) -> History:
    """Take the baseline, and put it on record unless it is the latest already."""
    source, period = job.monitor.baseline, job.monitor.baseline_period
    if source is None:
        raise InputError("this monitor has no `baseline` in its configuration")
    if period and period[1] > job.now:
        raise InputError(f"the baseline period runs until {source.end}, so it cannot be taken yet")
    classes = classes_of(job, feed, history)
    make_rule(job.monitor, catalogue(job.monitor, classes))  # refuses wrong settings before anything is stored
    context = context_of(job.monitor, classes)
    taken_at, applies_from = _dates(job, history)
    if source.counts:
        pulled = reduce_scans(job.monitor.model_kind.recipe, [(0, _scan_of(source.counts))], context)
        baseline = _pooled(job, pulled, context, [0, 0], waited=True)
    else:
        baseline = _from_rows(job, source, feed, context, taken_at)
    history = remember(job, history, classes)
    record = BaselineRecord(
        0, baseline.id, job.baseline_source, _title(source), baseline.frozen, taken_at, applies_from, job.definition
    )
    with job.store.lock(f"{job.name}.baseline"), job.store.writing() as connection:
        return replace(history, baselines=monitors.add_baseline(connection, job.name, record, to_json(baseline)))


def _dates(job: Job, history: History) -> tuple[int, int | None]:
    """When it was first taken, and from when it applies: earlier windows stay with the baseline of their own model."""
    last = history.baselines[-1] if history.baselines else None
    if last and not last.frozen and last.source_digest == job.baseline_source:
        return last.taken_at, last.applies_from
    if period := job.monitor.baseline_period:
        return job.now, period[1]
    return job.now, None if history.end is None else min(history.end, job.monitor.calendar.floor(job.now))


def _title(source: BaselineSource) -> str:
    if source.counts:
        return "counts " + ", ".join(f"{key} {n:,}" for key, n in source.counts)
    return f"{source.start} to {source.end}" if source.start else source.title


def _from_rows(job: Job, source: BaselineSource, feed: Feed, context: Context, taken_at: int) -> Baseline:
    period = job.monitor.baseline_period
    feed = feed if period else open_baseline_feed(job.monitor, job.warehouse)
    # A table or file that has its own labels is whole as it stands.
    awaits_labels = bool(period or feed.labels)
    now = job.now if awaits_labels else None
    with connect(feed.url) as session:
        edges = list(period) if period else _whole_span(session, feed)
        feed = feed if edges else replace(feed, timeline=None)
        survey.require_matching_ids(session, feed)
        care = survey.least_care(session, feed, Scope(edges, now))
        rows, work = _sizes(session, feed, care)
        if not rows:
            span = survey.time_span(session, feed) if edges else None
            hint = ". They run from {} to {}.".format(*map(job.monitor.calendar.written, span)) if span else ""
            raise InputError(f"`baseline`: there are no predictions in {_title(source)}{hint}")
    pulled, context = pull_as_one(feed, care, context, rows, fit_scales=True)
    waited = not awaits_labels or (edges[1] if edges else taken_at) <= job.labelled_until
    baseline = _pooled(job, pulled, context, edges or [0, 0], waited)
    return replace(baseline, windows=_summaries(job, feed, work, care, context, baseline))


def _whole_span(session: Session, feed: Feed) -> list[int]:
    """Empty for a source with no times."""
    span = survey.time_span(session, feed) if feed.timeline else None
    return [math.floor(span[0]), math.floor(span[1]) + 1] if span else []


def _sizes(session: Session, feed: Feed, scope: Scope) -> tuple[int, list[Work]]:
    """The rows in all, and the whole windows among them."""
    calendar = feed.monitor.calendar
    spans = []
    if scope.edges:
        start, end = scope.edges
        spans = windows_between(calendar, max(start, end - _MOST_WINDOWS * calendar.length), end)
    edges = sorted({*scope.edges, *chain(*spans)})
    sizes = survey.window_sizes(session, feed, replace(scope, edges=edges))
    rows = dict(zip(edges, sizes, strict=False))
    return sum(sizes), [Work(*span, baseline_id=None, scan=True, rows=rows[span[0]]) for span in spans]


def pull_as_one(
    feed: Feed, scope: Scope, context: Context, rows: int, fit_scales: bool = False
) -> tuple[Pulled, Context]:
    """A whole range as one window."""
    found = scan(feed, scope, context.classes, rows)
    if fit_scales:
        first = next(found.pieces)
        context = replace(context, scales=feed.monitor.model_kind.recipe.scales(first.sample))
        found = replace(found, pieces=chain([first], found.pieces))
    return reduce_scans(feed.monitor.model_kind.recipe, [(0, found)], context), context


def _scan_of(counts: BaselineCounts) -> Scan:
    rows = np.array([counts.tn, counts.fp, counts.fn, counts.tp], float)
    entries = Entries(Groups.of_sizes([4]), np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), None, rows, rows, rows)
    totals = np.array([[0 if name in LEFT_OUT else rows.sum() for name in ROW_COUNTS]])
    return Scan(iter([Piece(np.zeros(1, np.intp), [WHOLE], totals, Sample(entries))]), {})


def _pooled(job: Job, pulled: Pulled, context: Context, edges: list[int], waited: bool) -> Baseline:
    """All the rows as one window. It is frozen if they all have labels, or have `waited` long enough for them."""
    state, period = pulled.state, job.monitor.baseline_period
    profile = profiles(pulled, edges, math.inf if waited else -math.inf)
    confusion = state.confusion.rows[0] if state.confusion else None
    bare = replace(profile[0], segments=pulled.segments, value=np.zeros((len(pulled.segments), 0)))
    draft = Baseline("", bare.complete, period, bare, bare.value, [], context.scales, state.histograms, confusion)
    measured = measure_groups(job.monitor, pulled, context, draft)
    figures = measured.figures
    pooled = with_figures(profile, measured, figures.keys, context.classes, None)[0]
    pooled = replace(pooled, value=np.where(figures.kept, pooled.value, np.nan))
    # Rounded, because sums differ in their last digits with the order in which the rows came.
    content = pulled.counts.tolist(), pulled.segments, [f"{value:.7g}" for value in np.nansum(pooled.value, axis=1)]
    identity = hashlib.sha256(repr((job.baseline_source, bare.complete, content)).encode()).hexdigest()[:16]
    return replace(draft, id=identity, pooled=pooled, variance=figures.variance)


def _summaries(
    job: Job, feed: Feed, work: list[Work], care: Scope, context: Context, baseline: Baseline
) -> list[Summary]:
    figures = catalogue(job.monitor, context.classes)
    keys = make_rule(job.monitor, figures).keys
    found: list[Summary] = []
    for batch in cut_to_size(work, feed, len(figures.keys), len(context.classes)):
        pulled = pull_windows(feed, batch, care, context)
        assert pulled is not None
        measured = measure_groups(feed.monitor, pulled, context, baseline)
        bare = profiles(pulled, edges_of(batch), math.inf)
        found += with_figures(bare, measured, keys, context.classes, None).values()
    return found

"""Work cut into batches of bounded size, each with all that its steps need."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from evalcore.checks.rule import Rule, make_rule
from evalcore.checks.summary import Baseline
from evalcore.config.monitor import Monitor
from evalcore.job.due import Work, batches
from evalcore.job.job import Job
from evalcore.metrics.evaluation import example_sample, measure, summarise
from evalcore.metrics.figures import Figures
from evalcore.metrics.scale import Scale
from evalcore.metrics.state import Context
from evalcore.reporting.monitors import baseline_content
from evalcore.reporting.store import from_json
from evalcore.warehouse import survey
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.scan import MOST_EXACT_ROWS, MOST_EXACT_VALUES, columns_per_row
from evalcore.warehouse.selection import Scope
from evalcore.warehouse.session import Session

_MOST_FIGURES = 600_000
_USUAL_SEGMENT_VALUES = 25
_ROWS_PER_SEARCH_FOR_REPEATS = 12_000_000


@dataclass(frozen=True)
class Batch:
    """Neighbouring windows that are judged and written together."""

    work: list[Work]
    feed: Feed = field(repr=False)
    context: Context = field(repr=False)
    rule: Rule = field(repr=False)
    baseline: Baseline | None = field(repr=False)
    care: Scope = field(repr=False)
    request: str | None = None
    """For a backfill: what it records its progress under."""
    is_last: bool = False

    @property
    def edges(self) -> list[int]:
        return [self.work[0].start, *[each.end for each in self.work]]

    @property
    def title(self) -> str:
        calendar = self.rule.calendar
        first, last = calendar.written(self.work[0].start), calendar.written(self.work[-1].start)
        return first if first == last else f"{first} to {last}"


def context_of(monitor: Monitor, classes: tuple[str, ...], scales: tuple[Scale, ...] = ()) -> Context:
    return Context(classes, scales, monitor.costs.model_dump() if monitor.costs else None)


def catalogue(monitor: Monitor, classes: tuple[str, ...]) -> Figures:
    """Every figure that the monitor can give, for no rows."""
    source, recipe = monitor.predictions, monitor.model_kind.recipe
    ours, theirs = (
        len(output.scores or ()) + bool(output.score) if output else None for output in (source, source.challenger)
    )
    context = context_of(monitor, classes, (Scale([], [], [], []),) * max(ours or 0, 1))
    state = summarise(recipe, example_sample(len(classes), ours or 0, theirs), context)
    return measure(recipe, state, context, empty=np.ones(1, bool), baseline_histograms=state.histograms)


def limits(feed: Feed, figures: int, classes: int) -> tuple[int, int]:
    """The most rows and the most windows in a batch."""
    per_window = (figures + classes**2) * (1 + _USUAL_SEGMENT_VALUES * len(feed.monitor.segments))
    return min(MOST_EXACT_ROWS, MOST_EXACT_VALUES // 2 // columns_per_row(feed)), max(_MOST_FIGURES // per_window, 1)


def cares(session: Session, feed: Feed, groups: Sequence[Sequence[Work]], now: int | None) -> list[Scope]:
    """For each batch, whether it needs the queries that handle repeated ids. Several batches share one search."""
    totals = accumulate(sum(each.rows for each in group) for group in groups)
    shared: dict[int, list[int]] = {}
    for index, total in enumerate(totals):
        shared.setdefault(max(total - 1, 0) // _ROWS_PER_SEARCH_FOR_REPEATS, []).append(index)
    found = []
    for indices in shared.values():
        scanned = [each for index in indices for each in groups[index] if each.rows]
        scope = Scope([scanned[0].start, scanned[-1].end] if scanned else [], now)
        found += [survey.least_care(session, feed, scope) if scanned else scope] * len(indices)
    return found


def make_batches(
    job: Job, session: Session, feed: Feed, classes: tuple[str, ...], work: Sequence[Work], request: str | None
) -> list[Batch]:
    figures = catalogue(job.monitor, classes)
    rule, period = make_rule(job.monitor, figures), job.monitor.baseline_period
    survey.require_matching_ids(session, feed)
    baselines: dict[str | None, Baseline] = {}
    for baseline_id in {each.baseline_id for each in work if each.baseline_id}:
        with job.store.reading() as connection:
            if content := baseline_content(connection, job.name, baseline_id):
                baselines[baseline_id] = from_json(Baseline, content)
    groups = list(batches(work, *limits(feed, len(figures.keys), len(classes)), period and period[1]))
    made = []
    for group, care in zip(groups, cares(session, feed, groups, job.now), strict=True):
        baseline = baselines.get(group[0].baseline_id)
        context = context_of(job.monitor, classes, baseline.scales if baseline else ())
        made.append(Batch(group, feed, context, rule, baseline, care, request))
    return [*made[:-1], replace(made[-1], is_last=True)]

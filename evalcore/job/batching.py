"""Work cut into batches of bounded size, each with all that its steps need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evalcore.checks.rule import Rule, make_rule
from evalcore.checks.summary import Baseline
from evalcore.config.monitor import Monitor
from evalcore.job.due import Backfill, Work, batches, edges_of
from evalcore.job.job import Job
from evalcore.job.surveying import Surveyor
from evalcore.metrics.evaluation import example_sample, measure, summarise
from evalcore.metrics.figures import Figures
from evalcore.metrics.scale import Scale
from evalcore.metrics.state import Context
from evalcore.reporting.monitors import baseline_contents
from evalcore.reporting.store import from_json
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.scan import MOST_EXACT_ROWS, MOST_EXACT_VALUES, columns_per_row
from evalcore.warehouse.selection import Scope

MOST_BATCH_WINDOWS = 5000
_MOST_FIGURES = 600_000
_USUAL_SEGMENT_VALUES = 25


@dataclass(frozen=True)
class Batch:
    """Neighbouring windows that are judged and written together."""

    work: list[Work]
    feed: Feed = field(repr=False)
    context: Context = field(repr=False)
    rule: Rule = field(repr=False)
    baseline: Baseline | None = field(repr=False)
    care: Scope = field(repr=False)
    backfill: Backfill | None = None
    is_last: bool = False

    @property
    def edges(self) -> list[int]:
        return edges_of(self.work)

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
    theirs = source.challenger.score_count if source.challenger else None
    context = context_of(monitor, classes, (Scale([], [], [], []),) * max(source.score_count, 1))
    state = summarise(recipe, example_sample(len(classes), source.score_count, theirs), context)
    return measure(recipe, state, context, empty=np.ones(1, bool), baseline_histograms=state.histograms)


def cut_to_size(work: Sequence[Work], feed: Feed, figures: int, classes: int) -> Iterator[list[Work]]:
    """Batches whose rows and results both fit in memory."""
    monitor, period = feed.monitor, feed.monitor.baseline_period
    most_rows = min(MOST_EXACT_ROWS, MOST_EXACT_VALUES // 2 // columns_per_row(feed))
    per_window = (figures + classes**2) * (1 + _USUAL_SEGMENT_VALUES * len(monitor.segments))
    most_windows = min(max(_MOST_FIGURES // per_window, 1), MOST_BATCH_WINDOWS)
    return batches(work, most_rows, most_windows, cut=period[1] if period else None)


def make_batches(
    job: Job, surveyor: Surveyor, classes: tuple[str, ...], work: Sequence[Work], backfill: Backfill | None
) -> list[Batch]:
    figures = catalogue(job.monitor, classes)
    rule, baselines = make_rule(job.monitor, figures), _baselines(job, work)
    groups = list(cut_to_size(work, surveyor.feed, len(figures.keys), len(classes)))
    made = []
    for group, care in zip(groups, surveyor.cares(groups), strict=True):
        baseline = baselines.get(group[0].baseline_id)
        context = context_of(job.monitor, classes, baseline.scales if baseline else ())
        made.append(Batch(group, surveyor.feed, context, rule, baseline, care, backfill))
    return [*made[:-1], replace(made[-1], is_last=True)]


def _baselines(job: Job, work: Sequence[Work]) -> dict[str | None, Baseline]:
    if not (ids := {each.baseline_id for each in work if each.baseline_id}):
        return {}
    with job.store.reading() as connection:
        return {key: from_json(Baseline, text) for key, text in baseline_contents(connection, job.name, ids).items()}

"""What each window's estimates learn from the labels of earlier windows, and what its own labels teach.

A window's labels teach once they are in, because the early ones are not a fair sample. Its summary keeps their
residual, and the instant from which they were known. A window's estimates expect the residual that is forecast from
the windows whose labels were known by its end.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evalcore.analyzers.base import States
from evalcore.analyzers.estimated_performance import Learning
from evalcore.checks.summary import Baseline, Recalibration, WindowSummary
from evalcore.config.monitor import Monitor
from evalcore.core.label_ages import label_ages, with_later_edges
from evalcore.core.names import Segment
from evalcore.job.aggregation.aggregates import WindowAggregates
from evalcore.metrics.arrays import Floats, Groups, Ints, take
from evalcore.metrics.forecast import MEMORY, Uncertain, forecast, shrink
from evalcore.metrics.score_reference import ScoreReference

_MOST_BIAS = 0.05
"""A window's labels are in once those still to come could move the level of its residual by no more than this."""
_STEPS_AHEAD, _LEAST_STEPS = 4, 8
"""Windows are pooled so that a forecast is about so many steps ahead, as long as that leaves so many steps."""
_MOST_WINDOWS = 1024


@dataclass(frozen=True)
class LabelHistory:
    """What is known of the labels before a batch, and beside its newly read windows."""

    monitor: Monitor
    edges: Sequence[int]
    """Of the batch's windows."""
    complete: Mapping[int, bool]
    """For each newly read window whose data is sound, by its index: whether all its labels have come."""
    earlier: Sequence[WindowSummary] = ()
    """The stored windows whose data is sound, oldest first."""
    reach: int = 0
    """For how many seconds a window's labels can count."""
    seen_at: Mapping[int, int] = field(default_factory=dict)
    """For labels with no time, an instant by which each window's are known to have come."""
    replaced: Mapping[int, WindowSummary] = field(default_factory=dict)
    """The stored windows that the new reads replace, where those have the same baseline."""
    keeps_estimates: bool = False
    """Whether those go on expecting what they did."""


def _learning(aggregates: WindowAggregates) -> Learning | None:
    return next((state for state in aggregates.states.by_analyzer.values() if isinstance(state, Learning)), None)


def _with_state(aggregates: WindowAggregates, learned: Learning) -> WindowAggregates:
    states = {
        name: learned if isinstance(each, Learning) else each for name, each in aggregates.states.by_analyzer.items()
    }
    return replace(aggregates, states=States(aggregates.states.kind, states))


def _packed(residual: Uncertain) -> Floats:
    return np.array([residual.value, residual.variance])


@np.errstate(all="ignore")
def recalibrate_baseline(
    aggregates: WindowAggregates, references: Sequence[ScoreReference]
) -> tuple[WindowAggregates, Recalibration | None]:
    """Let each segment of a baseline, whose rows are one window, expect the residual that it has beyond the whole's."""
    if not (state := _learning(aggregates)):
        return aggregates, None
    observed = _packed(state.observed(np.zeros(len(aggregates.segments), np.intp), references))
    expected = _packed(shrink(Uncertain(observed[0] - observed[0, 0], observed[1])))
    expected[1] += np.nan_to_num(observed[1])  # the calibration's own error
    return _with_state(aggregates, state.expecting(Uncertain(*expected), references)), Recalibration("", expected)


@np.errstate(all="ignore")
def recalibrate(
    aggregates: WindowAggregates, baseline: Baseline, history: LabelHistory
) -> tuple[WindowAggregates, dict[int, Recalibration]]:
    """Give the estimates what was known at the end of their windows. Also returns what each window's summary keeps."""
    if not (state := _learning(aggregates)):
        return aggregates, {}
    windows = Groups(np.append(np.flatnonzero(aggregates.whole), len(aggregates.segments)))
    groups: dict[int, slice] = dict(zip(aggregates.windows[aggregates.whole].tolist(), windows.slices, strict=True))
    lessons = _lessons(aggregates, state, baseline, history, windows)
    series = _Series(aggregates.segments, state.total_weight.shape[1], baseline, history.earlier, lessons.values())
    expected = series.forecast(
        [(history.edges[at], history.edges[at + 1], part) for at, part in groups.items()], history
    )
    kept = {}
    for index, part in groups.items():
        before, lesson = history.replaced.get(index), lessons.get(index)
        if history.keeps_estimates and before and before.recalibration:
            rows = {segment: row for row, segment in enumerate(before.segments)}
            expected[:, part] = before.recalibration.expected[
                :, [rows.get(one, 0) for one in aggregates.segments[part]]
            ]
        kept[index] = Recalibration(
            baseline.id, expected[:, part], *((lesson.residual, lesson.known_at) if lesson else ())
        )
    return _with_state(aggregates, state.expecting(Uncertain(*expected), baseline.score_references)), kept


@dataclass(frozen=True)
class _Lesson:
    """The residual of one window's labels, shaped (value or variance, segment, score column, component)."""

    start: int
    known_at: int
    segments: Sequence[Segment]
    residual: Floats

    @classmethod
    def of(cls, summary: WindowSummary | None) -> "_Lesson | None":
        stored = summary and summary.recalibration
        if not (summary and stored) or stored.observed is None or stored.known_at is None:
            return None
        return cls(summary.start, stored.known_at, summary.segments, stored.observed)


def _lessons(
    aggregates: WindowAggregates, state: Learning, baseline: Baseline, history: LabelHistory, windows: Groups
) -> dict[int, _Lesson]:
    """Return what the newly read windows teach, by their indices. Labels with no time have one age: `label_delay`."""
    monitor, whole = history.monitor, windows.starts[:-1]
    ages = label_ages(monitor.calendar, monitor.delay)
    edges, last = with_later_edges(monitor.calendar, history.edges, ages[-1]), state.labels.weight.shape[-1] - 1
    first_in = _first_age_in(take(state, whole), aggregates.counts[whole, 0], baseline)
    observed = _packed(state.observed(windows.broadcast(np.minimum(first_in, last)), baseline.score_references))
    lessons = {}
    for index, age, part in zip(aggregates.windows[whole].tolist(), first_in.tolist(), windows.slices, strict=True):
        if index not in history.complete or (age > last and not history.complete[index]):
            continue
        due = edges[index + 1] + monitor.delay
        known_at = edges[index + 1 + ages[age]] if age < last else max(due, edges[index + 1 + ages[-1]])
        lesson = _Lesson(edges[index], known_at, aggregates.segments[part], observed[:, part])
        if index in history.seen_at:
            lesson = replace(lesson, known_at=min(due, history.seen_at[index]))
            # The last few labels trickle in for long, and must not put off the time at which the rest were known.
            before = _Lesson.of(history.replaced.get(index))
            lesson = before if before and before.known_at < lesson.known_at and _alike(before, lesson) else lesson
        if np.isfinite(lesson.residual[:, 0]).any():
            lessons[index] = lesson
    return lessons


def _first_age_in(state: Learning, rows: Floats, baseline: Baseline) -> Ints:
    """Return the index of the first age at which each window's labels are in, or the number of ages if at none.

    As many labels as the baseline lacks are taken never to come, less one standard error.
    """
    coverage = baseline.pooled.profile["label_coverage"] if baseline.frozen else None
    never = 1 - (coverage or 1)
    never_weight = np.fmax(never - np.sqrt(never * (1 - never) / rows), 0) * state.total_weight[:, 0]
    to_come = (state.total_weight[:, 0] - never_weight)[:, None] - state.labels.weight[:, 0].cumsum(1)
    # Among many classes a rare one is often absent, which says nothing about late labels.
    allowed = _MOST_BIAS * np.median(state.information, axis=1) + 1e-9 * state.total_weight[:, 0]
    first: Ints = (to_come > allowed[:, None]).sum(1)
    return first


def _alike(one: _Lesson, other: _Lesson) -> bool:
    """Whether two reads of a window differ by no more than the labels that were still to come could explain."""
    if list(one.segments) != list(other.segments) or one.residual.shape != other.residual.shape:
        return False
    difference = np.nan_to_num(np.abs(one.residual[0, 0] - other.residual[0, 0]))
    return bool(np.median(difference.max(-1)) <= 2 * _MOST_BIAS)


class _Series:
    """The residuals of the windows that teach, in time order, for the segments of a batch.

    A segment's series is its residual less the whole window's, and less what it had beyond that in the baseline. So a
    small segment follows the whole, until its own labels show otherwise.
    """

    def __init__(
        self,
        segments: Sequence[Segment],
        n_columns: int,
        baseline: Baseline,
        earlier: Sequence[WindowSummary],
        new: Iterable[_Lesson],
    ) -> None:
        row_of = {segment: row for row, segment in enumerate(dict.fromkeys(segments))}
        self._rows = np.array([row_of[segment] for segment in segments])

        def rows(segments: Sequence[Segment]) -> list[int]:
            return [row_of.get(segment, -1) for segment in segments]  # the extra row takes those that are not wanted

        self._usual = np.zeros((2, len(row_of) + 1, n_columns, 2))
        if baseline.pooled.recalibration:
            self._usual[:, rows(baseline.pooled.segments)] = baseline.pooled.recalibration.expected
        lessons = [each for each in (*map(_Lesson.of, earlier), *new) if each and each.residual.shape[2] == n_columns]
        lessons.sort(key=lambda lesson: lesson.start)
        self._starts, self._known_at = np.array([(each.start, each.known_at) for each in lessons], int).reshape(-1, 2).T
        value, variance = residuals = np.full((2, len(lessons), *self._usual.shape[1:]), np.nan)
        for index, lesson in enumerate(lessons):
            residuals[:, index, rows(lesson.segments)] = lesson.residual
        value[:, 1:] -= value[:, :1] + self._usual[0, 1:]
        precision = 1 / np.maximum(variance, 1e-12)
        self._sums = np.nan_to_num(np.stack([value * precision, np.where(np.isnan(value), 0, precision)], -1))

    def forecast(self, windows: Sequence[tuple[int, int, slice]], history: LabelHistory) -> Floats:
        """Return the residual to expect of each group. Each window is given by its start, its end and its groups."""
        length = history.monitor.calendar.length
        past = np.zeros((MEMORY, len(self._rows), *self._sums.shape[2:]))
        for start, end, groups in windows:
            first, last = self._starts.searchsorted([start - history.reach, start])
            known = (first + np.flatnonzero(self._known_at[first:last] <= end))[: -_MOST_WINDOWS - 1 : -1]
            if len(known):
                # What varies within the time that labels take, such as a day's weather, is noise to a forecast.
                ahead = round((start - self._starts[known[0]]) / length)
                size = max(min(ahead // _STEPS_AHEAD, len(known) // _LEAST_STEPS), 1)
                sums = self._sums[known[: size * MEMORY, None], self._rows[groups]]
                steps = np.add.reduceat(sums, np.arange(0, len(sums), size)) if size > 1 else sums
                past[: len(steps), groups] = steps
        expected, taught = np.zeros((2, *past.shape[1:-1])), past[..., 1].any((0, -1))
        total, precision = np.ascontiguousarray(past[:, taught].swapaxes(0, -1))
        precision[precision == 0] = np.nan
        expected[:, taught] = _packed(forecast(Uncertain(total / precision, 1 / precision)))
        sizes = [groups.stop - groups.start for *_, groups in windows]
        of_whole = expected[:, self._rows == 0].repeat(sizes, axis=1)
        result: Floats = expected + self._usual[:, self._rows] + of_whole * (self._rows > 0)[:, None, None]
        return result

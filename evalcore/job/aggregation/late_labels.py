"""What each window's estimates learn from the labels of earlier windows, and what its own labels teach.

A window's labels teach once they are in, because the early ones are not a fair sample. Its summary keeps their
residual, and the instant from which they were known. A window's estimates expect the residual that is forecast from
the windows whose labels were known by its end, and the errors of those windows' own forecasts widen its intervals.
"""

from collections.abc import Mapping, Sequence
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
from evalcore.metrics.forecast import MEMORY, Uncertain, error_variance, forecast, shrink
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
    """The stored windows whose data is sound."""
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
    n_columns = state.total_weight.shape[1]
    series = _Series(aggregates.segments, groups, n_columns, history)
    earlier, usual = _stored_lessons(history.earlier, n_columns), _stored_lessons(baseline.windows, n_columns)
    follows_baseline = baseline.period and history.edges[0] >= baseline.period[1]
    expected = series.forecast([*(usual if follows_baseline else ()), *earlier, *lessons.values()], baseline)
    stored = _stored_forecasts(aggregates.segments, groups, history)
    for index, before in stored.items():
        expected[:, groups[index]] = before
    observed = np.full_like(expected, np.nan)
    for index, lesson in lessons.items():
        observed[:, groups[index]] = lesson.residual
    error = state.error(Uncertain(*observed), expected[0], baseline.score_references)
    lessons = {index: replace(lesson, error=error[groups[index]]) for index, lesson in lessons.items()}
    # Errors are logarithmic, and a residual of r moves the log of an MAE, or of a rare class's odds, by log(1 + r).
    own = np.log1p(np.sqrt(expected[1])) ** 2
    variance = np.maximum(own, series.error_variance([*earlier, *lessons.values()], usual))
    for index in groups.keys() - stored.keys():
        expected[1, groups[index]] = variance[groups[index]]
    kept = {index: Recalibration(baseline.id, expected[:, part]) for index, part in groups.items()}
    for index, lesson in lessons.items():
        kept[index] = replace(kept[index], observed=lesson.residual, known_at=lesson.known_at, error=lesson.error)
    return _with_state(aggregates, state.expecting(Uncertain(*expected), baseline.score_references)), kept


def _stored_forecasts(
    segments: Sequence[Segment], groups: Mapping[int, slice], history: LabelHistory
) -> dict[int, Floats]:
    """Return the forecasts that restated windows keep, by their indices. A new segment gets the whole window's."""
    found = {}
    for index, before in history.replaced.items() if history.keeps_estimates else ():
        if index in groups and before.recalibration:
            rows = {segment: row for row, segment in enumerate(before.segments)}
            found[index] = before.recalibration.expected[:, [rows.get(one, 0) for one in segments[groups[index]]]]
    return found


@dataclass(frozen=True)
class _Lesson:
    """The residual of one window's labels, shaped (value or variance, segment, score column, component)."""

    start: int
    known_at: int
    segments: Sequence[Segment]
    residual: Floats
    error: Floats | None = None
    """Of the forecast that was made for it. It has only the value."""

    @classmethod
    def of(cls, summary: WindowSummary | None) -> "_Lesson | None":
        stored = summary and summary.recalibration
        if not (summary and stored) or stored.observed is None or stored.known_at is None:
            return None
        return cls(summary.start, stored.known_at, summary.segments, stored.observed, stored.error)


def _stored_lessons(summaries: Sequence[WindowSummary], n_columns: int) -> list[_Lesson]:
    return [each for each in map(_Lesson.of, summaries) if each and each.residual.shape[2] == n_columns]


def _errors(lessons: Sequence[_Lesson]) -> list[_Lesson]:
    """Put each forecast's error in the place of the residual, whose sampling variance it shares."""
    tested = [each for each in lessons if each.error is not None]
    return [replace(each, residual=np.array([each.error, each.residual[1]])) for each in tested]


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
    """Lays out the windows that teach in time order, for each window and segment of a batch.

    A segment's series is its figure less the whole window's. So a small segment follows the whole, until its own labels
    show otherwise.
    """

    def __init__(
        self, segments: Sequence[Segment], groups: Mapping[int, slice], n_columns: int, history: LabelHistory
    ) -> None:
        self._row_of = {segment: row for row, segment in enumerate(dict.fromkeys(segments))}
        self._rows, self._groups, self._history = np.array(self._places(segments)), groups, history
        self._shape = len(self._row_of) + 1, n_columns, 2  # the extra row takes the segments that are not wanted

    def forecast(self, lessons: Sequence[_Lesson], baseline: Baseline) -> Floats:
        """Return the residual to expect of each group. A segment keeps what it had beyond the whole in the baseline."""
        usual = np.zeros((2, *self._shape))
        if baseline.pooled.recalibration:
            usual[:, self._places(baseline.pooled.segments)] = baseline.pooled.recalibration.expected
        value, precision = self._aligned(lessons)
        value[:, 1:] -= usual[0, 1:]
        past = self._latest(lessons, [value * precision, precision])
        expected, taught = np.zeros((2, *past.shape[1:-1])), past[1].any(-1).any(-1)
        total, precision = past[:, taught]
        precision[precision == 0] = np.nan
        expected[:, taught] = _packed(forecast(Uncertain(total / precision, 1 / precision)))
        result: Floats = self._with_whole(expected) + usual[:, self._rows]
        return result

    def error_variance(self, lessons: Sequence[_Lesson], of_baseline: Sequence[_Lesson]) -> Floats:
        """Return the variance of each group's forecast by the errors of earlier ones, or NaN if there are too few.

        Every estimate rests on the baseline's labels, so the errors of its windows count from the start, as the oldest.
        """
        given = _errors(of_baseline)
        starts = {each.start for each in given}
        errors = [*given, *(each for each in _errors(lessons) if each.start not in starts)]
        value, precision = self._aligned(errors)
        terms = [value * value * precision, np.sign(precision), precision]
        variance = error_variance(*self._latest(errors, terms, len(given)))
        # What has had no labels, such as a rare class or a new segment, goes by the rest of its window.
        is_known = np.isfinite(variance).any((1, 2)) | (self._rows > 0)
        return self._with_whole(np.where(is_known[:, None, None], np.nan_to_num(variance), np.nan))

    def _places(self, segments: Sequence[Segment]) -> list[int]:
        return [self._row_of.get(segment, -1) for segment in segments]

    def _aligned(self, lessons: Sequence[_Lesson]) -> tuple[Floats, Floats]:
        """Return the series and their precision, shaped (lesson, segment, column, component), or NaN if unknown."""
        value, variance = residuals = np.full((2, len(lessons), *self._shape), np.nan)
        for index, lesson in enumerate(lessons):
            residuals[:, index, self._places(lesson.segments)] = lesson.residual
        value[:, 1:] -= value[:, :1]
        return value, np.where(np.isnan(value), np.nan, 1 / np.maximum(variance, 1e-12))

    def _latest(self, lessons: Sequence[_Lesson], terms: Sequence[Floats], n_given: int = 0) -> Floats:
        """Sum the terms of the lessons that each group could know, in steps from the latest back.

        The first `n_given` lessons are known to all. The result is shaped (term, group, column, component, step).
        """
        history, sums = self._history, np.nan_to_num(np.stack(terms, -1))
        starts, known_at = np.array([(each.start, each.known_at) for each in lessons], int).reshape(-1, 2).T
        order, given = n_given + starts[n_given:].argsort(), np.arange(n_given)
        in_order, past = starts[order], np.zeros((MEMORY, len(self._rows), *sums.shape[2:]))
        for index, groups in self._groups.items():
            start, end = history.edges[index : index + 2]
            earlier = order[slice(*in_order.searchsorted([start - history.reach, start]))]
            earlier = earlier[known_at[earlier] <= end]
            known = np.concatenate([given, earlier])[: -_MOST_WINDOWS - 1 : -1]
            if len(known):
                # What varies within the time that labels take, such as a day's weather, is noise to a forecast.
                ahead = round((start - starts[known[0]]) / history.monitor.calendar.length)
                size = max(min(ahead // _STEPS_AHEAD, len(known) // _LEAST_STEPS), 1)
                taken = sums[known[: size * MEMORY, None], self._rows[groups]]
                steps = np.add.reduceat(taken, np.arange(0, len(taken), size)) if size > 1 else taken
                past[: len(steps), groups] = steps
        return np.ascontiguousarray(past.swapaxes(0, -1))

    def _with_whole(self, figures: Floats) -> Floats:
        """Add to each segment's figures, shaped (..., group, column, component), those of its whole window."""
        sizes = [groups.stop - groups.start for groups in self._groups.values()]
        of_whole = figures[..., self._rows == 0, :, :].repeat(sizes, axis=-3)
        return np.where((self._rows > 0)[:, None, None], figures + of_whole, figures)

"""Runs the change test for each check, and holds its evidence to the check's part of the false-alarm budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalcore.checks.estimates import without_learned_falls
from evalcore.checks.policy import PSI_CHECK, AlertPolicy, CheckSpec
from evalcore.checks.summary import VARIANCE, Baseline, MetricSeries, WindowSummary, aligned
from evalcore.core.calendar import DAY, HOUR, Calendar
from evalcore.core.names import ALL
from evalcore.detection import parameters
from evalcore.detection.change_point import Change, locate_change
from evalcore.detection.reference import Reference
from evalcore.detection.series import Detection, Samples, Series, detect
from evalcore.metrics.arrays import Mask, apply, take
from evalcore.metrics.score_reference import DRIFT_BINS


@dataclass(frozen=True)
class BaselineComparison(Detection):
    """One check against the baseline. Arrays are shaped (judged window, segment, class)."""

    reference: Reference
    """Shaped (segment, class)."""
    change: Change
    """Given where there is a breach."""


def judging_checks(policy: AlertPolicy, baseline: Baseline) -> list[CheckSpec]:
    """The checks that the baseline has a value for. Four counts have no ROC AUC, for example."""
    pooled = MetricSeries.of([baseline.pooled], baseline.pooled.segments, policy.used_keys)
    return [check for check in policy.checks if np.isfinite(pooled.select(check.keys)[0]).any()]


def budget_per_weight(policy: AlertPolicy, baseline: Baseline) -> float:
    """A check that cannot judge leaves its budget to the others."""
    weight = sum(check.weight for check in judging_checks(policy, baseline))
    weight += parameters.INPUT_WEIGHT if baseline.watched_features else 0
    return policy.budget_per_weight(weight)


class BaselineComparer:
    """A run of windows and their baseline, as arrays over the baseline's segments."""

    def __init__(self, policy: AlertPolicy, baseline: Baseline, summaries: Sequence[WindowSummary | None]) -> None:
        self.pooled = MetricSeries.of([baseline.pooled], baseline.pooled.segments, policy.used_keys)
        self.windows, self._baseline_windows = (
            without_learned_falls(MetricSeries.of(each, baseline.pooled.segments, policy.used_keys), self.pooled)
            for each in (summaries, baseline.windows)
        )
        self._phases = _phases(policy.calendar, [*baseline.windows, *summaries])
        self._variance = aligned(baseline.pooled, baseline.variance, policy.used_keys)
        self._budget_per_weight = budget_per_weight(policy, baseline)

    def compare(self, check: CheckSpec, usable: Mask, first: int) -> BaselineComparison:
        """Judge the windows from `first` on. Those that are not `usable` count neither as evidence nor as history.

        The check's budget is split over segments and classes by Bonferroni's rule.
        """
        n_parts, n_classes = len(self.pooled.segments) - 1, len(check.keys)
        parts_share = parameters.SEGMENT_BUDGET_SHARE
        shares = np.repeat([1 - parts_share] + [parts_share / n_parts] * n_parts if n_parts else [1.0], n_classes)
        budget = self._budget_per_weight * check.weight * shares / n_classes
        series = self._series(check, usable)
        auxiliary = self._series(check.auxiliary, usable) if check.auxiliary else None
        found = detect(series, budget if check.weight else parameters.ESTIMATE_ERROR_LEVEL, auxiliary, first)
        change = locate_change(series, found.evidence, found.breach)
        flat = BaselineComparison(**vars(found), reference=series.reference, change=change)
        return apply(lambda array: array.reshape(*array.shape[:-1], n_parts + 1, n_classes), flat)

    def _series(self, check: CheckSpec, usable: Mask) -> Series:
        pooled, windows = take(_as_tested(check, self.pooled), 0), _as_tested(check, self.windows)
        variance = self._variance[:, [self.pooled.columns[key] for key in check.keys]].ravel()
        return Series.of(
            check.test,
            replace(pooled, variances=2 / pooled.sizes if check.name == PSI_CHECK else variance),
            _as_tested(check, self._baseline_windows),
            replace(windows, values=np.where(usable[:, None], windows.values, np.nan)),
            self._phases,
        )


def _phases(calendar: Calendar, summaries: Sequence[WindowSummary | None]) -> Mask:
    """Mark each window's weekday if windows are days, and its hour of the day if they are shorter."""
    starts = [calendar.local(summary.start if summary else 0) for summary in summaries]
    if calendar.length < DAY:
        step = max(calendar.length, HOUR)
        phase, count = [start.hour * HOUR // step for start in starts], -(-DAY // step)
    else:
        count = 7 if calendar.length == DAY else 1
        phase = [start.weekday() % count for start in starts]
    marks: Mask = np.array(phase)[:, None] == np.arange(count)
    return marks


def _as_tested(check: CheckSpec, series: MetricSeries) -> Samples:
    """Return a check's figures, shaped (window, segment * class).

    PSI is tested by the square root of what is left after its small-sample bias, whose variance is about 2 / rows.
    """
    value, size = (part.reshape(len(part), part.shape[1] * part.shape[2]) for part in series.select(check.keys))
    if check.name == PSI_CHECK:
        unbiased = np.maximum(value - (DRIFT_BINS - 1) / size, 0)
        value = np.where(size >= parameters.MIN_DRIFT_ROWS, np.sqrt(unbiased), np.nan)
    own = check.name + VARIANCE, ALL
    return Samples(value, size, series.select([own])[0][:, :, 0] if own in series.columns else size * np.nan)


def as_shown(check: CheckSpec, value: float) -> float:
    """Turn a tested value back into the metric's own units. Only PSI differs, as it is tested by its square root."""
    return max(value, 0) ** 2 if check.name == PSI_CHECK else value

"""Runs the change test for each check, and holds its evidence to the check's part of the false-alarm budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from evalcore.checks.estimates import without_learned_falls
from evalcore.checks.policy import PSI_CHECK, AlertPolicy, CheckSpec
from evalcore.checks.summary import Baseline, MetricSeries, WindowSummary, aligned
from evalcore.core.calendar import DAY
from evalcore.detection import parameters
from evalcore.detection.change_detection import Evidence, scan_statistic, with_auxiliary
from evalcore.detection.change_point import Change, locate_change
from evalcore.detection.reference import Reference, fit_reference
from evalcore.metrics.arrays import Floats, Mask, apply
from evalcore.metrics.score_reference import DRIFT_BINS


@dataclass(frozen=True)
class BaselineComparison:
    """One check against the baseline. Arrays are shaped (judged window, segment, class)."""

    evidence: Evidence
    reference: Reference
    """Shaped (segment, class)."""
    change: Change
    """Given where there is a breach."""
    margin: Floats
    """How far the evidence is past its critical value."""
    breach: Mask
    near_breach: Mask
    p: Floats


def budget_per_weight(policy: AlertPolicy, baseline: Baseline) -> float:
    """A check that the baseline has no value for, as with ROC AUC and four counts, leaves its budget to the others."""
    pooled = MetricSeries.of([baseline.pooled], baseline.pooled.segments, policy.used_keys)
    weight = sum(check.weight for check in policy.checks if np.isfinite(pooled.select(check.keys)[0]).any())
    weight += parameters.INPUT_WEIGHT if baseline.watched_features else 0
    return policy.budget * (1 - parameters.DATA_BUDGET_SHARE) / (weight or 1)


def effective_tests(policy: AlertPolicy) -> float:
    """As how many independent tests the overlapping pools of one series count."""
    return parameters.SUBDAILY_EFFECTIVE_TESTS if policy.calendar.length < DAY else parameters.EFFECTIVE_TESTS


def near_breach_level(level: Floats | float) -> Floats:
    return np.minimum(level * parameters.HYSTERESIS_LEVEL_FACTOR, parameters.HYSTERESIS_MAX_LEVEL)


class BaselineComparer:
    """A run of windows and their baseline, as arrays over the baseline's segments."""

    def __init__(self, policy: AlertPolicy, baseline: Baseline, summaries: Sequence[WindowSummary | None]) -> None:
        self.pooled = MetricSeries.of([baseline.pooled], baseline.pooled.segments, policy.used_keys)
        self.windows, self._baseline_windows = (
            without_learned_falls(MetricSeries.of(each, baseline.pooled.segments, policy.used_keys), self.pooled)
            for each in (summaries, baseline.windows)
        )
        self._variance = aligned(baseline.pooled, baseline.variance, policy.used_keys)
        self._budget_per_weight, self._effective_tests = budget_per_weight(policy, baseline), effective_tests(policy)

    def compare(self, check: CheckSpec, usable: Mask, first: int) -> BaselineComparison:
        """Judge the windows from `first` on. Those that are not `usable` count neither as evidence nor as history.

        The check's budget is split over segments, classes, pools and directions by Bonferroni's rule.
        """
        reference, values, sizes = self._inputs(check, usable)
        evidence = scan_statistic(check.test, reference, values, sizes, first)
        if check.auxiliary:
            auxiliary = scan_statistic(check.auxiliary.test, *self._inputs(check.auxiliary, usable), first)
            evidence = with_auxiliary(evidence, auxiliary)
        n_parts, n_classes = len(self.pooled.segments) - 1, len(check.keys)
        parts_share = parameters.SEGMENT_BUDGET_SHARE
        shares = np.repeat([1 - parts_share] + [parts_share / n_parts] * n_parts if n_parts else [1.0], n_classes)
        budget = self._budget_per_weight * check.weight * shares / n_classes
        n_tests = self._effective_tests * (1 if check.test.bad_direction else 2)
        level = (budget if check.weight else parameters.ESTIMATE_ERROR_LEVEL) / n_tests
        margin = evidence.z + ndtri(level)
        breach = evidence.decided & (margin > 0)
        near_breach = evidence.decided & (evidence.hysteresis_z > -ndtri(near_breach_level(level)))
        p = np.where(evidence.decided, np.minimum(ndtr(-evidence.any_effect_z) * n_tests, 1), np.nan)
        change = locate_change(check.test, reference, values, sizes, evidence, breach)
        flat = BaselineComparison(evidence, reference, change, margin, breach, near_breach, p)
        return apply(lambda array: array.reshape(*array.shape[:-1], n_parts + 1, n_classes), flat)

    def _inputs(self, check: CheckSpec, usable: Mask) -> tuple[Reference, Floats, Floats]:
        """Return the fitted baseline and the windows' values and sizes, with a series for each segment and class."""
        (level,), (size,) = _as_tested(check, self.pooled)
        variance = self._variance[:, [self.pooled.columns[key] for key in check.keys]].ravel()
        if check.name == PSI_CHECK:
            variance = 2 / size
        reference = fit_reference(check.test, level, size, variance, *_as_tested(check, self._baseline_windows))
        values, sizes = _as_tested(check, self.windows)
        return reference, np.where(usable[:, None], values, np.nan), sizes


def _as_tested(check: CheckSpec, series: MetricSeries) -> tuple[Floats, Floats]:
    """Return a check's values and sizes, shaped (window, segment * class).

    PSI is tested by the square root of what is left after its small-sample bias, whose variance is about 2 / rows.
    """
    value, size = (part.reshape(len(part), part.shape[1] * part.shape[2]) for part in series.select(check.keys))
    if check.name == PSI_CHECK:
        unbiased = np.maximum(value - (DRIFT_BINS - 1) / size, 0)
        value = np.where(size >= parameters.MIN_DRIFT_ROWS, np.sqrt(unbiased), np.nan)
    return value, size


def as_shown(check: CheckSpec, value: float) -> float:
    """Turn a tested value back into the metric's own units. Only PSI differs, as it is tested by its square root."""
    return max(value, 0) ** 2 if check.name == PSI_CHECK else value

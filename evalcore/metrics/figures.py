"""The one shape of every result: a column per metric and class, a row per group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evalcore.metrics.arrays import Array, Floats, Mask
from evalcore.metrics.definition import Estimate, Input, Metric
from evalcore.names import ALL

Key = tuple[str, str]
"""A metric's name and a class label."""


@dataclass(frozen=True)
class Figures:
    keys: list[Key]
    metrics: list[Metric[Any]]
    value: Floats
    low: Floats
    high: Floats
    variance: Floats
    size: Floats
    reason: Array
    kept: Mask
    """False where a figure is not worth a row: see the pairs of many classes."""
    comparable: frozenset[str]
    """The metrics that have a standard error, and so can be compared with a baseline."""

    @cached_property
    def columns(self) -> dict[Key, int]:
        return {key: column for column, key in enumerate(self.keys)}


@dataclass
class Sheet:
    """Collects estimates into Figures."""

    groups: int
    prefix: str = ""
    excuse: Array | None = None
    """Per group, a reason that outranks each metric's own, such as that nothing is labelled."""
    _parts: list[Figures] = field(default_factory=list)

    def section(self, prefix: str = "", unless: Mask | None = None, reason: str = "") -> "Sheet":
        """The same sheet, for figures that share a prefix or an excuse."""
        excuse = self.excuse
        if unless is not None:
            outer = np.full(self.groups, None) if excuse is None else excuse
            excuse = np.where(unless & ~outer.astype(bool), reason, outer)
        return Sheet(self.groups, self.prefix + prefix, excuse, self._parts)

    def measure(self, metrics: Iterable[Metric[Input]], state: Input, labels: Sequence[str] = (ALL,)) -> None:
        for metric in metrics:
            self.add(metric, metric.measure(state), labels)

    def add(
        self,
        metric: Metric[Any],
        estimate: Estimate,
        labels: Sequence[str] = (ALL,),
        suffix: str = "",
        kept: Mask | None = None,
    ) -> None:
        shape = self.groups, len(labels)
        value = estimate.value.reshape(shape)
        defined = np.isfinite(value)
        reason = np.full(shape, None) if estimate.reason is None else estimate.reason.reshape(shape).astype(object)
        if not defined.all():
            reason[~defined & ~reason.astype(bool)] = metric.undefined
            if self.excuse is not None:
                reason = np.where(~defined & self.excuse.astype(bool)[:, None], self.excuse[:, None], reason)
        nothing = np.full(shape, np.nan)
        numbers = value, estimate.low, estimate.high, estimate.variance, estimate.size
        self._parts.append(
            Figures(
                [(self.prefix + metric.name + suffix, label) for label in labels],
                [metric] * len(labels),
                *[nothing if part is None else part.reshape(shape) for part in numbers],  # type: ignore[arg-type]
                reason,
                np.ones(shape, bool) if kept is None else kept,
                frozenset([] if estimate.variance is None else [self.prefix + metric.name + suffix]),
            )  # type: ignore[call-arg]
        )

    def find(self, name: str) -> Figures | None:
        return next((part for part in self._parts if part.keys == [(name, ALL)]), None)

    def figures(self) -> Figures:
        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in self._parts], axis=1)

        numbers = np.array([joined(name) for name in ("value", "low", "high", "variance", "size")])
        value, low, high, variance, size = np.where(np.isfinite(numbers) & np.isfinite(numbers[0]), numbers, np.nan)
        keys = [key for part in self._parts for key in part.keys]
        metrics = [metric for part in self._parts for metric in part.metrics]
        comparable = frozenset().union(*[part.comparable for part in self._parts])
        return Figures(keys, metrics, value, low, high, variance, size, joined("reason"), joined("kept"), comparable)

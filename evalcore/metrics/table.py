"""The shape of every result: a row per group of rows, and a column per metric and class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np

from evalcore.core.names import ALL
from evalcore.metrics.arrays import Array, Floats, Groups, Ints, Mask, apply
from evalcore.metrics.definition import DefaultCheck, Estimate, Metric

State = TypeVar("State")
MetricKey = tuple[str, str]
"""A metric's stored name and a class label."""
LongRows = tuple[Ints, dict[str, Array]]
"""The rows of a long table: the group of each row, and the columns by name."""
NO_INTERVAL_PREFIX = "no interval: "
NO_INTERVAL = NO_INTERVAL_PREFIX + "these rows cannot show its sampling error"


@dataclass(frozen=True)
class MetricDescription:
    """One stored metric, such as `f1_macro`. Code asks for these fields, and never reads them off the name."""

    name: str
    class_labels: Sequence[str]
    """The classes that it is given for, with ALL for the value that is not per class."""
    definition: Metric[Any]
    model: Literal["champion", "challenger"] = "champion"
    needs_labels: bool = True
    uses_predicted_class: bool = True
    """False where scores and labels alone decide the value, so that another threshold would not change it."""
    average: str | None = None
    """For an average over the classes, which one: `macro`, `weighted`, `micro` or `ovo`."""
    estimate_of: str | None = None
    """For an estimate without labels, the name of the metric that it estimates."""
    error_of: str | None = None
    """For the error of such an estimate, the name of the estimate."""

    @property
    def keys(self) -> list[MetricKey]:
        return [(self.name, label) for label in self.class_labels]


@dataclass(frozen=True)
class MetricTable:
    """The fields of an `Estimate` for every metric. Each array is shaped (group, key)."""

    keys: list[MetricKey]
    value: Floats
    low: Floats
    high: Floats
    variance: Floats
    n_effective: Floats
    reason: Array
    kept: Mask
    """False where a value is not stored, as for the rarely confused pairs among many classes."""
    comparable: frozenset[str]
    """The metrics that have a standard error, and so can be compared with a baseline."""
    default_checks: list[DefaultCheck]
    """The checks against the baseline that the analyzers declare for these metrics."""
    _blocks: list[MetricDescription]
    """Each run of columns that was added at once. A metric may have several, such as overall and per class."""

    @cached_property
    def columns(self) -> dict[MetricKey, int]:
        return {key: column for column, key in enumerate(self.keys)}

    @cached_property
    def metrics(self) -> list[Metric[Any]]:
        """The definition of each column."""
        return [block.definition for block in self._blocks for _ in block.class_labels]

    @cached_property
    def descriptions(self) -> dict[str, MetricDescription]:
        """Each metric by its stored name, which is the first part of a key."""
        found: dict[str, MetricDescription] = {}
        for block in self._blocks:
            first = found.get(block.name) or replace(block, class_labels=())
            found[block.name] = replace(first, class_labels=(*first.class_labels, *block.class_labels))
        return found

    def long_rows(self) -> LongRows:
        """Return a row for each kept value, with the columns of `evalcore_metrics`."""
        groups, columns = np.nonzero(self.kept)
        metric, class_label = np.array(self.keys, object).T
        numbers = {"value": self.value, "ci_low": self.low, "ci_high": self.high, "reason": self.reason}
        names = {"class_label": class_label[columns], "metric": metric[columns]}
        return groups, names | {name: array[self.kept] for name, array in numbers.items()}


@dataclass(frozen=True)
class MetricTableBuilder:
    """Collects estimates into a `MetricTable`. The builders that `section` and `undefined_where` return share it."""

    n_groups: int
    prefix: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    _group_reason: Array | None = None
    _added: list[tuple[MetricDescription, Estimate, Array | None]] = field(default_factory=list)

    def section(self, prefix: str = "", **fields: Any) -> Self:
        """Return a builder for metrics that share a prefix to their names, or fields of `MetricDescription`."""
        return replace(self, prefix=self.prefix + prefix, fields={**self.fields, **fields})

    def undefined_where(self, groups: Mask, reason: str) -> Self:
        """Return a builder that gives this reason for any undefined value of these groups.

        It outranks a metric's own reason, and an earlier call outranks it.
        """
        if not groups.any():
            return self
        earlier = np.full(self.n_groups, None) if self._group_reason is None else self._group_reason
        return replace(self, _group_reason=np.where(groups & ~earlier.astype(bool), reason, earlier))

    def measure(self, metrics: Iterable[Metric[State]], state: State, class_labels: Sequence[str] = (ALL,)) -> None:
        """Compute each of the metrics from the state, and add it."""
        for metric in metrics:
            self.add(metric, metric.measure(state), class_labels)

    def add(
        self,
        metric: Metric[Any],
        estimate: Estimate,
        class_labels: Sequence[str] = (ALL,),
        average: str | None = None,
        suffix: str = "",
    ) -> None:
        """Add an estimate whose arrays are shaped (group, class), or (group,) for a single class label."""
        name = self.prefix + metric.name + (f"_{average}" if average else "") + suffix
        block = MetricDescription(name, class_labels, metric, average=average, **self.fields)
        self._added.append((block, estimate, self._group_reason))

    def find(self, name: str) -> Estimate | None:
        """Return the metric of this name that is not per class, shaped (group,), if it has been added."""
        found = [estimate for block, estimate, _ in self._added if (block.name, *block.class_labels) == (name, ALL)]
        return apply(np.ravel, found[0]) if found else None

    def build(self, checks: Iterable[DefaultCheck] = ()) -> MetricTable:
        """Lay the estimates side by side. A value that is not finite becomes NaN, with a reason and no interval."""
        blocks = [block for block, _, _ in self._added]
        keys = [key for block in blocks for key in block.keys]
        sizes = [len(each.class_labels) for each in blocks]
        shape, slices = (self.n_groups, len(keys)), Groups.of_sizes(sizes).slices
        numbers, reason, kept = np.full((5, *shape), np.nan), np.full(shape, None), np.ones(shape, bool)
        targets = (*numbers, reason, kept)
        for (block, estimate, _), columns in zip(self._added, slices, strict=True):
            for target, source in zip(targets, vars(estimate).values(), strict=True):
                if source is not None:
                    target[:, columns] = source.reshape(self.n_groups, len(block.class_labels))
        if (undefined := ~np.isfinite(numbers[0])).any():
            for (block, _, group_reason), columns in zip(self._added, slices, strict=True):
                _fill_reasons(reason[:, columns], undefined[:, columns], block.definition.undefined, group_reason)
        value, low, high, variance, n_effective = np.where(np.isfinite(numbers) & ~undefined, numbers, np.nan)
        usually = np.repeat([each.low is not None for _, each, _ in self._added], sizes)
        _note_lack_of_interval(reason, usually & ~undefined & np.isnan(low + high))
        comparable = frozenset(block.name for block, estimate, _ in self._added if estimate.variance is not None)
        names = {block.name for block in blocks}
        checks = [check for check in checks if check.metric in names]
        return MetricTable(keys, value, low, high, variance, n_effective, reason, kept, comparable, checks, blocks)


def _note_lack_of_interval(reason: Array, lacking: Mask) -> None:
    """Say so where a value lacks the interval that its metric usually has, unless its own reason does."""
    reason[lacking] = [
        (other if NO_INTERVAL_PREFIX in other else f"{other}; {NO_INTERVAL}") if other else NO_INTERVAL
        for other in reason[lacking]
    ]


def _fill_reasons(reason: Array, undefined: Mask, metric_reason: str, group_reason: Array | None) -> None:
    """Give each undefined value its group's reason, else the estimate's own, else the metric's general one."""
    reason[undefined & ~reason.astype(bool)] = metric_reason
    if group_reason is not None:
        np.copyto(reason, group_reason[:, None], where=undefined & group_reason.astype(bool)[:, None])

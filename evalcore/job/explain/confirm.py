"""Measure the causes on all rows, and drop those whose change in the samples these refute.

One scan of each side serves every cause. Each is a column of flags, which the scan takes for a segment column.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from itertools import compress, pairwise

import sqlalchemy as sa

from evalcore.core.causes import Cause, Change
from evalcore.core.names import ALL
from evalcore.core.spans import merged_spans
from evalcore.job.aggregation.metric_tables import metric_context
from evalcore.job.explain.sides import Side
from evalcore.metrics.table import MetricTable
from evalcore.warehouse.conditions import ConditionWriter, flag, split_by
from evalcore.warehouse.dialects.base import Sql

_LEAST_CONFIRMED = 0.25
"""A cause stands if all rows show at least this part of the change that the samples did."""
_SAMPLED = ("rows", "within", "inside", "outside")
ALL_ROWS = Cause("slice")


class _Flags(IntFlag):
    WHERE = 1
    SHOWN = 2
    LABELLED = 4
    """In a window whose labels may be used."""
    SINCE = 8


@dataclass(frozen=True)
class Split:
    """All the rows of one side, by their flags for one cause."""

    rows: Counter[int]
    table: MetricTable | None
    groups: dict[int, int]
    """The row of `table` for each value of the flags that has labelled windows."""

    def share(self, having: int, among: int) -> float:
        part, whole = (
            sum(rows for flags, rows in self.rows.items() if flags & wanted == wanted)
            for wanted in (having | among, among)
        )
        return part / whole if whole else math.nan

    def metric(self, name: str, inside: bool = True) -> float:
        group = self.groups.get(_Flags.SINCE | _Flags.LABELLED | (_Flags.WHERE if inside else 0))
        if self.table is None or group is None or (name, ALL) not in self.table.columns:
            return math.nan
        return float(self.table.value[group, self.table.columns[name, ALL]])

    @property
    def labelled(self) -> float:
        return self.share(_Flags.LABELLED, 0)


def split(side: Side, causes: Sequence[Cause], is_baseline: bool = False) -> list[Split]:
    """Scan all of a side's rows for each cause."""
    sources, edges, time_column = side.sources, list(side.scan_range.edges), side.sources.time_column
    spans = merged_spans(compress(side.windows, side.labelled))
    is_labelled = sa.or_(sa.false(), *(time_column.between(*span) for span in spans)) if time_column else sa.true()
    with sources.connect() as session:
        writer = ConditionWriter(sources, session.dialect, side.kinds)

    def flags(cause: Cause) -> Sql:
        since = None if is_baseline else cause.since
        tests = {
            _Flags.WHERE: writer.exact(cause.where),
            _Flags.SHOWN: writer.exact([cause.shown_by]) if cause.shown_by else sa.false(),
            _Flags.LABELLED: is_labelled,
            _Flags.SINCE: ~time_column.before(since) if time_column and since else sa.true(),
        }
        return sum((flag(test) * int(bit) for bit, test in tests.items()), sa.literal(0))

    columns = {f"(cause {index})": flags(cause) for index, cause in enumerate(causes)}
    splits = {name: Split(Counter(), None, {}) for name in columns}
    # A scan makes missing labels negative in all of its range or in none, so the later windows are scanned apart.
    cuts = sorted({edges[0], *(end for _, end in spans[-1:]), edges[-1]}) if edges else []
    context = metric_context(sources.monitor, side.classes)
    for index, part in enumerate(list(map(list, pairwise(cuts))) or [[]]):
        aggregates = side.scan(part, context, split_by(sources, columns))
        table = None if index else aggregates.metrics(context)
        for group, (name, value) in enumerate(aggregates.segments):
            if name in splits:
                splits[name].rows[int(value)] += int(aggregates.counts[group, 0])
                if table:
                    splits[name] = replace(splits[name], table=table, groups=splits[name].groups | {int(value): group})
    return list(splits.values())


def estimated_figures(cause: Cause, confirmed: Sequence[str]) -> tuple[str, ...]:
    """The names of a cause's figures that are not those of all rows. A share and a median never are."""
    names = ("share", "median", *(name for name in _SAMPLED if name not in confirmed))
    return tuple(name for name in names if getattr(cause, name) is not None)


def confirmed(cause: Cause, before: Split, now: Split, is_weighted: bool) -> tuple[Cause, tuple[str, ...]] | None:
    """The cause with the figures of all rows, and the names of those that stay estimates. None if it is refuted."""

    def change(figures: Sequence[float]) -> Change | None:
        return Change(*figures) if math.isfinite(sum(figures)) else None

    sides, exact = (before, now), dict[str, Change | float | None]()
    if cause.kind == "input" and cause.shown_by:
        exact["rows"] = change([side.share(_Flags.SHOWN, _Flags.SINCE) for side in sides])
        within = now.share(_Flags.WHERE, _Flags.SINCE | _Flags.SHOWN)
        exact["within"] = within if cause.where and math.isfinite(within) else None
    elif cause.kind != "input":
        if not (is_weighted and cause.kind == "mix"):  # a mix is of weight, and the scan counts rows
            exact["rows"] = change([side.share(_Flags.WHERE, _Flags.SINCE | _Flags.LABELLED) for side in sides])
        for name, inside in (("inside", True), ("outside", False)):
            exact[name] = change([side.metric(str(cause.metric), inside) for side in sides])
    exact = {name: figure for name, figure in exact.items() if figure is not None}
    result = replace(cause, **exact)  # type: ignore[arg-type]
    sampled, found = (cause.inside, result.inside) if cause.kind == "slice" else (cause.rows, result.rows)
    is_comparable = cause.kind == "slice" or not is_weighted
    if sampled and found and is_comparable and _is_refuted(sampled, found):
        return None
    return result, estimated_figures(result, list(exact))


def _is_refuted(sampled: Change, found: Change) -> bool:
    claimed = sampled.now - sampled.before
    return (found.now - found.before) * claimed < _LEAST_CONFIRMED * claimed**2

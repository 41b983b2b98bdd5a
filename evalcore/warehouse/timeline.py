"""A time column, whatever its type: filters on it, and the window that each value falls in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from evalcore.calendar import DAY, utc, wall_clock
from evalcore.errors import InputError
from evalcore.warehouse.dialects.base import ColumnType, Dialect, Sql, number
from evalcore.warehouse.relation import Relation
from evalcore.warehouse.session import Session

_EPOCH_RANGE = (1e8, 1e10)  # 1973 to 2286, in seconds: narrow enough to tell the unit


@dataclass(frozen=True)
class Timeline:
    dialect: Dialect
    time: Sql
    kind: ColumnType
    zone: ZoneInfo | None = None
    """Whose clock the values are on, if they are not instants."""
    per_second: int | None = None
    """For a number: its units in a second."""

    @property
    def seconds(self) -> Sql:
        return self.seconds_of(self.time)

    def seconds_of(self, time: Sql) -> Sql:
        return time / number(self.per_second) if self.per_second else self.dialect.epoch(time, self.kind)

    def _own(self, instant: int) -> int:
        return wall_clock(instant, self.zone) if self.zone else instant

    def instant(self, seconds: float) -> float:
        """The instant at which `seconds` has this value."""
        return utc(seconds).replace(tzinfo=self.zone or UTC).timestamp()

    def _literal(self, instant: int, up: bool = True) -> Sql:
        seconds = self._own(instant)
        if self.per_second:
            return sa.literal(seconds * self.per_second)
        if self.kind == "date":
            seconds += -seconds % DAY if up else 0
        return self.dialect.time_literal(datetime.fromtimestamp(seconds, UTC), self.kind)

    def before(self, instant: int) -> Sql:
        return self.time < self._literal(instant)

    def until(self, instant: int) -> Sql:
        return self.time <= self._literal(instant, up=False)

    def between(self, start: int, end: int) -> Sql:
        return sa.and_(self.time >= self._literal(start), self.before(end))

    def window(self, edges: Sequence[int]) -> Sql:
        """The index of a value's window. A run of windows of one length takes one division."""
        own = [self._own(edge) for edge in edges]
        branches, first = [], 0
        for length, run in groupby(end - start for start, end in pairwise(own)):
            count = len(list(run))
            if length:
                index = self._divided(own[first], length) + first if count > 1 else sa.literal(first) + 0
                branches.append((self.before(edges[first + count]), index))
            first += count
        *earlier, (_, last) = branches or [(sa.true(), sa.literal(0) + 0)]
        return sa.case(*earlier, else_=last) if earlier else last

    def _divided(self, start: int, length: int) -> Sql:
        if self.per_second:
            return self.dialect.whole((self.time - start * self.per_second) / number(length * self.per_second))
        return self.dialect.window_number(self.time, self.kind, start, length)


def read_timeline(
    session: Session,
    relation: Relation,
    key: str,
    name: str,
    time_format: str | None,
    zone: str | None,
    windows_zone: str,
) -> Timeline:
    """`key` is the part of the configuration that names the column, and `zone` what it says the column holds."""
    dialect, time, kind = session.dialect, relation[name], relation.types[name]
    try:
        if kind == "text":
            time, kind = dialect.parse_time(session, relation.clause, time, time_format, zone)
        if kind in ("integer", "number"):
            return Timeline(dialect, time, kind, per_second=_units_per_second(session, relation, time))
        if kind in ("instant", "empty"):
            return Timeline(dialect, time if kind == "instant" else dialect.cast_time(sa.null(), "instant"), "instant")
        if kind not in ("clock", "date"):
            raise InputError("it does not hold times")
        if kind == "clock" and zone is None and windows_zone not in ("UTC", "Etc/UTC"):
            raise InputError(f"its times have no zone. Set `{key}.timezone` to the one they are in, such as UTC.")
    except InputError as error:
        raise InputError(f"`{key}.time`: column '{name}' of {relation.title}: {error}") from None
    return Timeline(dialect, time, kind, ZoneInfo(zone or windows_zone))


def _units_per_second(session: Session, relation: Relation, time: Sql) -> int:
    [(lowest, highest)] = session.rows(relation.select(sa.func.min(time), sa.func.max(time)))
    for units in (1, 10**3, 10**6, 10**9):
        if lowest is None or _EPOCH_RANGE[0] <= float(lowest) / units <= float(highest) / units < _EPOCH_RANGE[1]:
            return units
    raise InputError(
        f"its numbers, from {lowest} to {highest}, are not seconds, or thousandths and so on of one, since 1970"
    )

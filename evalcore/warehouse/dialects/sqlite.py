"""SQLite, where times are text and any column can hold any type."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from evalcore.errors import InputError
from evalcore.warehouse.dialects.base import ColumnType, Dialect, Sql

if TYPE_CHECKING:
    from evalcore.warehouse.session import Session


class SQLite(Dialect):
    setup = ("PRAGMA query_only = ON",)

    def engine(self, url: sa.URL) -> sa.Engine:
        if not url.query.get("uri") and not Path(url.database or "").is_file():
            raise InputError(f"warehouse: there is no SQLite file at {url.database}")
        return super().engine(url)

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        return time

    def time_literal(self, moment: datetime, kind: ColumnType) -> Sql:
        return sa.literal(int(moment.replace(tzinfo=UTC).timestamp()))

    def parse_time(
        self, session: "Session", relation: sa.FromClause, column: Sql, time_format: str | None, zone: str | None
    ) -> tuple[Sql, ColumnType]:
        time, kind = super().parse_time(session, relation, column, time_format, zone)
        # SQLite gives NULL for a time that it cannot read, which would drop the row in silence.
        for (value,) in session.rows(
            sa.select(column).select_from(relation).where(column != "", time.is_(None)).limit(1)
        ):
            raise InputError(f"'{value}' is not an ISO 8601 time")
        return time, kind

    def cast_time(self, text: Sql, kind: ColumnType) -> Sql:
        # The fraction is added by hand: SQLite would round 23:59:59.9999 into the next day.
        fraction = sa.func.substr(text, 20)
        whole = sa.func.substr(text, 1, 19).op("||")(sa.func.ltrim(fraction, ".0123456789"))
        seconds = sa.cast(sa.func.strftime("%s", sa.case((fraction.like(".%"), whole), else_=text)), sa.Integer)
        return seconds + sa.case((fraction.like(".%"), sa.cast(sa.func.substr(text, 20, 7), sa.Double)), else_=0)

    def as_double(self, value: Sql, kind: ColumnType) -> Sql:
        # A bare CAST would read 'n/a' as 0.
        return sa.case((sa.cast(value, sa.Double) == value, sa.cast(value, sa.Double)))

    def whole(self, value: Sql) -> Sql:
        return sa.cast(value, sa.Integer)

    def greatest(self, values: Sequence[Sql]) -> Sql:
        return sa.func.max(*values)


DIALECT = SQLite()

"""Standard SQL, which serves any dialect until its own record says otherwise."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sa

from evalcore.databases import create_engine
from evalcore.errors import InputError

if TYPE_CHECKING:
    from evalcore.warehouse.cells import Cells
    from evalcore.warehouse.session import Session

Sql = sa.ColumnElement[Any]
Select = sa.Select[*tuple[Any, ...]]
ColumnType = Literal["integer", "number", "boolean", "text", "instant", "clock", "date", "other", "empty"]
"""An `instant` has a zone and a `clock` time has none. Nothing is known of an `empty` column."""

_PYTHON_TYPES: dict[Any, ColumnType] = {
    bool: "boolean", int: "integer", (float, Decimal): "number", str: "text", date: "date",
}  # fmt: skip


def number(value: float) -> Sql:
    """With an exponent, a literal is a double and not a decimal."""
    return sa.literal_column(f"({value:.17e})", sa.Double)


def type_of(value: object) -> ColumnType:
    if isinstance(value, datetime):
        return "instant" if value.tzinfo else "clock"
    return next((name for types, name in _PYTHON_TYPES.items() if isinstance(value, types)), "other")


class Dialect:
    setup: tuple[str, ...] = ()
    """Run on connecting: put the session in UTC and, where it can be, make it read-only."""

    def engine(self, url: sa.URL) -> sa.Engine:
        return create_engine(url)

    def column_types(self, session: "Session", relation: sa.FromClause, names: Sequence[str]) -> dict[str, ColumnType]:
        """Read off values, because a query has no catalogue entry and drivers share no type codes."""
        types: dict[str, ColumnType] = {}
        for name in names:
            if name not in types:
                columns: list[Sql] = [sa.column(sa.quoted_name(other, True)) for other in (name, *names)]
                found = session.rows(
                    sa.select(*columns[1:]).select_from(relation).where(columns[0].is_not(None)).limit(1)
                )
                seen = zip(names, found[0], strict=True) if found else ()
                types |= {other: type_of(value) for other, value in seen if value is not None}
                types.setdefault(name, "empty")
        return types

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        """Seconds since 1970. A clock time or a date is read as if in UTC."""
        return sa.type_coerce(sa.extract("epoch", time), sa.Double)

    def time_literal(self, moment: datetime, kind: ColumnType) -> Sql:
        """A constant of the column's own type, so that a filter on it can prune partitions. `moment` is in UTC."""
        written = f"{moment:%Y-%m-%d %H:%M:%S}"
        forms = {"instant": f"TIMESTAMP WITH TIME ZONE '{written}+00:00'", "date": f"DATE '{moment:%Y-%m-%d}'"}
        return sa.literal_column(forms.get(kind, f"TIMESTAMP '{written}'"))

    def parse_time(
        self, session: "Session", relation: sa.FromClause, column: Sql, time_format: str | None, zone: str | None
    ) -> tuple[Sql, ColumnType]:
        """A text column as a time, and that time's type."""
        example = session.rows(sa.select(column).select_from(relation).where(column != "").limit(1))
        try:
            kind = type_of(datetime.fromisoformat(example[0][0].strip())) if example else "instant"
        except ValueError:
            raise InputError(f"'{example[0][0]}' is not an ISO 8601 time. Convert the column in a `query`.") from None
        return self.cast_time(sa.func.nullif(column, ""), kind), kind

    def cast_time(self, text: Sql, kind: ColumnType) -> Sql:
        return sa.cast(text, sa.TIMESTAMP(timezone=kind == "instant"))

    def as_text(self, value: Sql) -> Sql:
        """Text that compares by its characters, letter case included."""
        return sa.cast(value, sa.String)

    def as_double(self, value: Sql, kind: ColumnType) -> Sql:
        return sa.cast(sa.cast(value, sa.Integer) if kind == "boolean" else value, sa.Double)

    def whole(self, value: Sql) -> Sql:
        """The integer part of a number that is not negative."""
        return sa.cast(sa.func.floor(value), sa.BigInteger)

    def window_number(self, time: Sql, kind: ColumnType, start: int, length: int) -> Sql:
        return self.whole((self.epoch(time, kind) - start) / number(length))

    def greatest(self, values: Sequence[Sql]) -> Sql:
        return sa.func.greatest(*values)

    def has_repeats(self, session: "Session", ids: Select) -> bool:
        """Whether any value comes twice in a one-column SELECT."""
        value = ids.subquery().c[0]
        return bool(session.rows(sa.select(value).group_by(value).having(sa.func.count() > 1).limit(1)))

    def fetch(self, session: "Session", keys: Mapping[str, Sql], values: Mapping[str, Sql]) -> "Cells":
        """Rows counted by their keys and values, in the order of the first key."""
        from evalcore.warehouse.cells import counted_cells

        return counted_cells(session, keys, values)

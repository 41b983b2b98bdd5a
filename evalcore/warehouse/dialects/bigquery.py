"""BigQuery. Its SQL has been compiled, but never run there."""

import sqlalchemy as sa

from evalcore.warehouse.dialects.base import ColumnType, Dialect, Sql, from_microseconds


class BigQuery(Dialect):
    types = {
        "INTEGER|INT64": "integer", "FLOAT(64)?|(BIG)?NUMERIC": "number", "BOOL(EAN)?": "boolean", "STRING": "text",
        "TIMESTAMP": "instant", "DATETIME": "clock", "DATE": "date",
    }  # fmt: skip
    time_literals = {**Dialect.time_literals, "instant": "TIMESTAMP '{}+00'", "clock": "DATETIME '{}'"}

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        return from_microseconds(sa.func.unix_micros(time if kind == "instant" else sa.func.timestamp(time, "UTC")))

    def as_id(self, value: Sql, kind: ColumnType) -> Sql:
        # A window function cannot partition by a FLOAT64.
        return self.as_text(value) if kind == "number" else value


DIALECT = BigQuery()

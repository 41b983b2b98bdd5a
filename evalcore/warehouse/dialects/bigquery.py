"""BigQuery. Its SQL is tested by compiling it, not on the real service."""

from importlib import import_module
from typing import Any

import sqlalchemy as sa

from evalcore.warehouse.dialects.base import HASH_VALUES, ColumnType, Dialect, Sql, TimeLimits, from_microseconds


class BigQuery(Dialect):
    types = {
        "INTEGER|INT64": "integer", "FLOAT(64)?|(BIG)?NUMERIC": "number", "BOOL(EAN)?": "boolean", "STRING": "text",
        "TIMESTAMP": "instant", "DATETIME": "clock", "DATE": "date",
    }  # fmt: skip
    time_literals = {**Dialect.time_literals, "instant": "TIMESTAMP '{}+00'", "clock": "DATETIME '{}'"}

    def engine(self, url: sa.URL, limits: TimeLimits) -> sa.Engine:
        engine = super().engine(url, limits)

        @sa.event.listens_for(engine, "do_connect")
        def limit_jobs(dialect: Any, record: Any, arguments: Any, parameters: dict[str, Any]) -> None:
            # There is no session to set a limit on, and a URL cannot carry one.
            client = parameters["client"]
            config = client.default_query_job_config or import_module("google.cloud.bigquery").QueryJobConfig()
            config.job_timeout_ms = limits.statement * 1000
            client.default_query_job_config = config

        return engine

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        return from_microseconds(sa.func.unix_micros(time if kind == "instant" else sa.func.timestamp(time, "UTC")))

    def as_id(self, value: Sql, kind: ColumnType) -> Sql:
        # A window function cannot partition by a FLOAT64.
        return self.as_text(value) if kind == "number" else value

    def hash_text(self, text: Sql) -> Sql:
        return sa.func.farm_fingerprint(text).bitwise_and(HASH_VALUES - 1)


DIALECT = BigQuery()

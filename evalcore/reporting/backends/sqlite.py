"""SQLite, the embedded store."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from evalcore.databases import create_engine
from evalcore.errors import InputError
from evalcore.reporting.backends.base import LOCK_SECONDS, Backend, Columns


class SQLite(Backend):
    def engine(self, url: sa.URL) -> sa.Engine:
        if url.database in (None, "", ":memory:") or not Path(url.database).parent.is_dir():
            raise InputError(f"reporting: '{url.database or ''}' is not a file in a folder that exists")
        # The driver's own transactions leave DDL out, so `begin` starts them.
        return create_engine(url, connect_args={"timeout": LOCK_SECONDS, "isolation_level": None})

    def exists(self, url: sa.URL) -> bool:
        return Path(str(url.database)).exists()

    def begin(self, connection: sa.Connection, writing: bool) -> None:
        if writing:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # readers never hold a run up
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[Any]:
        database = Path(str(engine.url.database)).resolve()
        return FileLock(database.with_name(f".{database.name}-locks") / name, timeout=LOCK_SECONDS)

    def insert(self, connection: sa.Connection, table: sa.Table, columns: Columns) -> None:
        # Straight to the driver, which stores NaN as NULL: SQLAlchemy's handling of each row would triple the time.
        statement = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        rows = zip(*[column.tolist() for column in columns.values()], strict=True)
        connection.connection.cursor().executemany(statement, rows)  # type: ignore[arg-type]


BACKEND = SQLite()

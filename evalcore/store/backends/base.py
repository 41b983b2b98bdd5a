"""What a reporting database must provide."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from evalcore.core.databases import create_engine
from evalcore.core.errors import InputError

if TYPE_CHECKING:
    from evalcore.metrics.arrays import Array

Columns = Mapping[str, "Array"]
"""Rows to insert, column by column. NaN and None are NULL, and times are text such as `2026-01-31 08:00:00`, UTC."""

LOCK_SECONDS = 1800
"""How long a run waits for another before it gives up."""
TABLE_LOCK_SECONDS = 60
"""How long a statement waits for a table or row that another session has locked, or for a connection."""
_ROWS_PER_INSERT = 5000


@contextmanager
def lock_connection(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection whose end frees its lock."""
    connection = engine.connect()
    try:
        yield connection
    finally:
        connection.invalidate()  # closes it with no round trip, which could fail and hide another error


class MissingFolderError(InputError):
    """The folder of a database file is not there: a mistake in a new URL, or an outage of a store that has worked."""


class Backend:
    def engine(self, url: sa.URL) -> sa.Engine:
        return create_engine(url)

    def exists(self, url: sa.URL) -> bool:
        """False where even connecting would create the database."""
        return True

    def begin(self, connection: sa.Connection, writing: bool) -> None:
        """Run first in every transaction."""

    def lock(self, engine: sa.Engine, name: str) -> AbstractContextManager[Any]:
        """Wait for a named lock, which must end with the process that holds it."""
        raise NotImplementedError

    def insert(self, connection: sa.Connection, table: sa.Table, columns: Columns) -> None:
        untyped = sa.table(table.name, *map(sa.column, columns))
        values = [[None if value != value else value for value in column.tolist()] for column in columns.values()]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
        for first in range(0, len(rows), _ROWS_PER_INSERT):  # drivers join rows into one statement, of limited size
            connection.execute(untyped.insert(), rows[first : first + _ROWS_PER_INSERT])

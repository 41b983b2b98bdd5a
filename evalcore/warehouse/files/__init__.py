"""Local files as cleanly typed Parquet."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from typing import Literal

import duckdb

Role = Literal["time", "number", "label", "id", "text"]


def _read(pattern: str) -> duckdb.DuckDBPyRelation:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection.sql("FROM '" + pattern.replace("'", "''") + "'")


def file_columns(pattern: str) -> list[str]:
    return _read(pattern).columns


def as_parquet(
    pattern: str, columns: Mapping[str, Role], *, time_format: str | None = None, zone: str | None = None
) -> list[str]:
    if pattern.endswith(".parquet"):
        return [pattern]
    folder = tempfile.mkdtemp(prefix="evalcore-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    _read(pattern).select(*map(duckdb.ColumnExpression, columns)).write_parquet(f"{folder}/rows.parquet")
    return [f"{folder}/rows.parquet"]


def time_expression(
    connection: duckdb.DuckDBPyConnection, relation_sql: str, column: str, time_format: str | None, zone: str | None
) -> str:
    return 'CAST("' + column.replace('"', '""') + '" AS TIMESTAMP)'

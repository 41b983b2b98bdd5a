"""DuckDB, which also reads the files."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import duckdb
import sqlalchemy as sa

from evalcore.databases import create_engine
from evalcore.warehouse.dialects.base import ColumnType, Dialect, Select, Sql

if TYPE_CHECKING:
    import pyarrow as pa

    from evalcore.warehouse.cells import Cells
    from evalcore.warehouse.session import Session

_MEMORY = "400MB"
_MOST_HASHES = 30_000_000


class DuckDB(Dialect):
    setup = ("SET TimeZone = 'UTC'", "SET enable_progress_bar = false")
    describe = "DESCRIBE {}"
    types = {
        "U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?": "integer", "FLOAT": "float32", r"DOUBLE|DECIMAL\(.*\)": "number",
        "BOOLEAN": "boolean", "TIMESTAMP WITH TIME ZONE": "instant", r"TIMESTAMP\w*": "clock", "DATE": "date",
        r"VARCHAR|ENUM\(.*\)": "text", '"NULL"': "empty",
    }  # fmt: skip

    def engine(self, url: sa.URL) -> sa.Engine:
        config = {"autoinstall_known_extensions": False, "memory_limit": _MEMORY}
        if url.database in (None, "", ":memory:"):
            # DuckDB makes this folder only if it spills, and removes it.
            spill = Path(tempfile.gettempdir(), f"evalcore-{uuid4().hex}")
            return create_engine(url, connect_args={"config": config | {"temp_directory": str(spill)}})
        return create_engine(url, connect_args={"config": config, "read_only": True})

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        return sa.func.epoch(time, type_=sa.Double)

    def window_number(self, time: Sql, kind: ColumnType, start: int, length: int) -> Sql:
        return (sa.func.epoch_us(time, type_=sa.BigInteger) - start * 10**6).self_group().op("//")(length * 10**6)

    def parse_time(
        self, session: "Session", relation: sa.FromClause, column: Sql, time_format: str | None, zone: str | None
    ) -> tuple[Sql, ColumnType]:
        from evalcore.warehouse.files import time_expression

        texts = session.text(sa.select(column).select_from(relation))
        time: Sql = sa.literal_column(time_expression(session.driver, f"({texts})", column.name, time_format, zone))
        typed = sa.select(time.label("time")).select_from(relation).subquery()
        return time, self.column_types(session, typed, ["time"])["time"]

    def as_double(self, value: Sql, kind: ColumnType) -> Sql:
        return sa.try_cast(value, sa.Double)

    def has_repeats(self, session: "Session", ids: Select) -> bool:
        """Sorting hashes in NumPy is five times as quick as grouping. A collision only costs the careful query."""
        if "numpy" not in sys.modules:  # a run with nothing due is quicker without the import
            return super().has_repeats(session, ids)
        import numpy as np

        from evalcore.warehouse.cells import as_numpy

        hashes, filled = np.empty(_MOST_HASHES, np.uint64), 0
        select = session.text(sa.select(sa.func.hash(ids.subquery().c[0])))
        for batch in session.driver.sql(select).to_arrow_reader(250_000):
            if filled + len(batch) > len(hashes):
                return super().has_repeats(session, ids)
            hashes[filled : filled + len(batch)] = as_numpy(batch[0])
            filled += len(batch)
        hashes = hashes[:filled]
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def table(self, session: "Session", select: Select) -> "pa.Table":
        return session.driver.sql(session.text(select)).to_arrow_table()

    def fetch(self, session: "Session", keys: Mapping[str, Sql], values: Mapping[str, Sql]) -> "Cells":
        from evalcore.warehouse.cells import grouped, listed_cells

        select = grouped(session, keys, {name: sa.func.list(value) for name, value in values.items()})
        try:
            return listed_cells(self.table(session, select), keys, values)
        except duckdb.OutOfMemoryException:
            # Long segment values: lists cannot spill to disk, and counts can.
            session.connection.rollback()
            return super().fetch(session, keys, values)


DIALECT = DuckDB()

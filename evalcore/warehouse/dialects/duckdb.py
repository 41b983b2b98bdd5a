"""DuckDB, which also reads the files."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import sqlalchemy as sa

from evalcore.databases import create_engine
from evalcore.warehouse.dialects.base import ColumnType, Dialect, Select, Sql

if TYPE_CHECKING:
    from evalcore.warehouse.cells import Cells
    from evalcore.warehouse.session import Session

_TYPES: dict[str, ColumnType] = {
    "TIMESTAMP WITH": "instant",
    "TIMESTAMP": "clock",
    "DATE": "date",
    "BOOLEAN": "boolean",
    r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$": "integer",
    r"(FLOAT|DOUBLE|DECIMAL\(.*\))$": "number",
    r"VARCHAR$|ENUM": "text",
    '"NULL"': "empty",
}
_MOST_HASHES = 30_000_000


def _driver(session: "Session") -> Any:
    return session.connection.connection.driver_connection


class DuckDB(Dialect):
    setup = ("SET TimeZone = 'UTC'",)

    def engine(self, url: sa.URL) -> sa.Engine:
        config = {"autoinstall_known_extensions": False, "memory_limit": "400MB"}
        if url.database in (None, "", ":memory:"):
            # DuckDB makes this folder only if it spills, and removes it.
            spill = Path(tempfile.gettempdir(), f"evalcore-{uuid4().hex}")
            return create_engine(url, connect_args={"config": config | {"temp_directory": str(spill)}})
        return create_engine(url, connect_args={"config": config, "read_only": True})

    def column_types(self, session: "Session", relation: sa.FromClause, names: Sequence[str]) -> dict[str, ColumnType]:
        return self._types(
            session, sa.select(*[sa.column(sa.quoted_name(name, True)) for name in names]).select_from(relation)
        )

    def _types(self, session: "Session", select: Select) -> dict[str, ColumnType]:
        described = _driver(session).sql(session.text(select))
        return {
            name: next((kind for pattern, kind in _TYPES.items() if re.match(pattern, str(declared))), "other")
            for name, declared in zip(described.columns, described.types, strict=True)
        }

    def epoch(self, time: Sql, kind: ColumnType) -> Sql:
        return sa.func.epoch(time, type_=sa.Double)

    def window_number(self, time: Sql, kind: ColumnType, start: int, length: int) -> Sql:
        return (sa.func.epoch_us(time, type_=sa.BigInteger) - start * 10**6).self_group().op("//")(length * 10**6)

    def parse_time(
        self, session: "Session", relation: sa.FromClause, column: Sql, time_format: str | None, zone: str | None
    ) -> tuple[Sql, ColumnType]:
        from evalcore.warehouse.files import time_expression

        texts = session.text(sa.select(column).select_from(relation))
        time: Sql = sa.literal_column(time_expression(_driver(session), f"({texts})", column.name, time_format, zone))
        return time, self._types(session, sa.select(time.label("time")).select_from(relation))["time"]

    def as_double(self, value: Sql, kind: ColumnType) -> Sql:
        return sa.try_cast(value, sa.Double)

    def has_repeats(self, session: "Session", ids: Select) -> bool:
        """Sorting hashes in NumPy is five times as quick as grouping. A collision only costs the careful query."""
        import numpy as np

        from evalcore.warehouse.cells import as_numpy

        hashes, filled = np.empty(_MOST_HASHES, np.uint64), 0
        select = session.text(sa.select(sa.func.hash(ids.subquery().c[0])))
        for batch in _driver(session).sql(select).to_arrow_reader(250_000):
            if filled + len(batch) > len(hashes):
                return super().has_repeats(session, ids)
            hashes[filled : filled + len(batch)] = as_numpy(batch[0])
            filled += len(batch)
        hashes = hashes[:filled]
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def fetch(self, session: "Session", keys: Mapping[str, Sql], values: Mapping[str, Sql]) -> "Cells":
        from evalcore.warehouse.cells import grouped, packed_cells

        select = grouped(session, keys, {name: sa.func.list(value) for name, value in values.items()})
        table = _driver(session).sql(session.text(select)).to_arrow_table()
        return packed_cells(
            table.select([*keys, "n"]), {name: table[name].combine_chunks().flatten() for name in values}
        )


DIALECT = DuckDB()

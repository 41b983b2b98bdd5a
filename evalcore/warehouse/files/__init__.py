"""Local files, as people save them, turned into cleanly typed Parquet."""

from evalcore.warehouse.files.conversion import as_parquet, file_columns, select_all
from evalcore.warehouse.files.times import time_expression
from evalcore.warehouse.files.values import Role

__all__ = ["Role", "as_parquet", "file_columns", "select_all", "time_expression"]

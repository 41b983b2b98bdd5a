"""Files as DuckDB relations."""

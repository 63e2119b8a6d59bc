"""Opening and querying DuckDB, which parses CSV files and dates."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that fetches no extensions and leaves no files behind."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    database.execute("SET enable_progress_bar = false")
    # Otherwise a time without an offset would depend on where the command runs.
    database.execute("SET TimeZone = 'UTC'")
    return database


def query(database: duckdb.DuckDBPyConnection, sql: str, values: Sequence[object]) -> pa.Table:
    """Run constant `sql`. Whatever comes from the user or a file goes in `values`."""
    return pa.table(database.sql(sql, params=list(values)))

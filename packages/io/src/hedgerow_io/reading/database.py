"""Opening and querying DuckDB, which parses CSV files and dates."""

import os
from collections.abc import Iterator, Mapping, Sequence

import duckdb
import pyarrow as pa

# Each holds its own part of a file in memory.
_MOST_THREADS = 4


def connect() -> duckdb.DuckDBPyConnection:
    """Open an in-memory database that fetches no extensions and leaves no files behind."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": min(os.cpu_count() or 1, _MOST_THREADS),
        }
    )
    database.execute("SET enable_progress_bar = false")
    # Otherwise a time without an offset would depend on where the command runs.
    database.execute("SET TimeZone = 'UTC'")
    return database


def query(database: duckdb.DuckDBPyConnection, sql: str, values: Sequence[object]) -> pa.Table:
    """Run constant `sql`. Whatever comes from the user or a file goes in `values`."""
    return pa.table(database.sql(sql, params=list(values)))


def query_in_batches(
    database: duckdb.DuckDBPyConnection, sql: str, variables: Mapping[str, object], n_rows: int
) -> Iterator[pa.Table]:
    """Yield an empty table and then the result of `sql`, which reads ``getvariable(name)``."""
    # DuckDB 1 holds the whole result of a relation with parameters, and 2 that of `execute`.
    for name, value in variables.items():
        database.execute(f"SET VARIABLE {name} = ?", [value])
    batches = database.sql(sql).to_arrow_reader(n_rows)
    yield batches.schema.empty_table()
    for batch in batches:
        yield pa.Table.from_batches([batch])

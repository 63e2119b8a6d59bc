"""Telling which kind of source the user passed."""

import os
from collections.abc import Iterable
from typing import Any

from narwhals.dependencies import is_polars_lazyframe

from hedgerow._data.locations import require_pyarrow
from hedgerow.interfaces import DataError

from .parquet import ParquetFiles
from .sources import Repeatable, Source, batch_rows


def open_source(source: Any) -> Source:
    if isinstance(source, Source):
        return source
    locations = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(location, str | os.PathLike) for location in locations):
        return ParquetFiles.at(locations)
    if is_polars_lazyframe(source):
        if not hasattr(source, "collect_batches"):
            raise DataError("Reading a lazy frame in batches needs polars 1.34 or later.")
        size = batch_rows(len(source.collect_schema()))
        return Repeatable(
            lambda: source.collect_batches(chunk_size=size, maintain_order=True), "the lazy frame"
        )
    if type(source).__module__.startswith("pyarrow") and isinstance(
        source, require_pyarrow("pyarrow.dataset").Dataset
    ):
        options = {"batch_size": batch_rows(len(source.schema)), "batch_readahead": 1}
        return Repeatable(
            lambda: source.to_batches(**options, fragment_readahead=1), "the PyArrow dataset"
        )
    if callable(source):
        name = getattr(source, "__name__", "")
        return Repeatable(source, f"the source {name}" if name.isidentifier() else "the source")
    advice = ""
    if hasattr(source, "shape"):
        advice = " For a table in memory use hedgerow.Dataset(X, y), or predict."
    elif isinstance(source, Iterable):
        advice = " Pass the function that yields the batches, without calling it."
    raise DataError(
        "A source is a Parquet file, folder, pattern, list or URL, a PyArrow dataset, a polars "
        f"lazy frame or a function that yields batches, not a {type(source).__name__}.{advice}"
    )

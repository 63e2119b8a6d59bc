"""The sources that need no plugin: functions that yield batches, and polars' lazy frames."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from narwhals.dependencies import get_pyarrow, is_polars_lazyframe

from hedgerow._companions import companion, how_to_install
from hedgerow.interfaces import Batch, DataError, PluginError, Source
from hedgerow.interfaces.sources import ROLE_OF_ARGUMENT, Needed, batch_rows

from .inputs import as_table, is_arrow, refuse_spark_frame
from .tables import Table


class FunctionSource(Source):
    """A function that returns an iterator of frames, or of tuples such as ``(X, y)``."""

    def __init__(self, start: Callable[[], Iterable[Any]], label: str) -> None:
        self._start, self.label = start, label

    def batches(self, needed: Needed) -> Iterator[Batch]:
        items = self._start()
        if hasattr(items, "shape") or not isinstance(items, Iterable):
            raise DataError(
                f"The source returned a {type(items).__name__}. It must return an iterator of "
                "frames or of (X, y) pairs, as a function with yield does."
            )
        for number, item in enumerate(items):
            has_labels = isinstance(item, tuple) and 2 <= len(item) <= 1 + len(ROLE_OF_ARGUMENT)
            frame, *beside = item if has_labels else (item,)
            if is_arrow(frame, "RecordBatch"):
                frame = get_pyarrow().Table.from_batches([frame])
            labels = dict(zip(ROLE_OF_ARGUMENT, beside, strict=False))
            yield Batch(f"batch {number} of {self.label}", frame, labels)


def built_in_source(given: Any) -> Source:
    """Return the source for what no plugin has claimed, or raise with what to pass or install."""
    refuse_spark_frame(given, "The source")
    if is_polars_lazyframe(given):
        if not hasattr(given, "collect_batches"):
            raise DataError("Reading a lazy frame in batches needs polars 1.34 or later.")
        size = batch_rows(len(given.collect_schema()))
        return FunctionSource(
            lambda: given.collect_batches(chunk_size=size, maintain_order=True), "the lazy frame"
        )
    if callable(given):
        name = getattr(given, "__name__", "")
        return FunctionSource(given, f"the source {name}" if name.isidentifier() else "the source")
    first = given[0] if isinstance(given, list | tuple) and given else given
    is_dataset = type(given).__module__.startswith("pyarrow._dataset")
    if (is_dataset or isinstance(first, str | os.PathLike)) and not companion("hedgerow_io"):
        raise PluginError(how_to_install("hedgerow_io", "Reading files or a PyArrow dataset"))
    advice = ""
    if hasattr(given, "shape"):
        advice = " For a table in memory use hedgerow.Dataset(X, y), or predict."
    elif isinstance(given, Iterable):
        advice = " Pass the function that yields the batches, without calling it."
    raise DataError(
        "A source is a file, folder, pattern, list or URL, a PyArrow dataset, a polars lazy frame "
        f"or a function that yields batches, not a {type(given).__name__}.{advice}"
    )


def frame_of(batch: Batch) -> Table:
    """Return a batch's frame as a `Table`. Raise if it is on a device."""
    if hasattr(batch.frame, "__cuda_array_interface__"):
        raise DataError("A batch must be on the host. Only its bins go to the device.")
    return as_table(batch.frame)


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Start the message of a `DataError` in the block with the batch that caused it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In {origin}: {error}") from error

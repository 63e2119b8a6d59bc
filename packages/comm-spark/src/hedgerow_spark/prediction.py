"""Lazy predictions, as further columns of a Spark frame."""

import copy
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, Final

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

from hedgerow.interfaces import DataError, Selection

from .columns import FrameColumns
from .jobs import on_executors
from .rank import assigned_gpu

#: Vectors of more places than this are predicted as a sparse matrix.
_MOST_DENSE_PLACES: Final = 1024

#: By NumPy's kind. Spark has no unsigned integers, and classes that are objects are text.
_OTHER_TYPES: Final = {"u": pa.int64(), "O": pa.string()}


def predict_frame(estimator: Any, X: Any, **arguments: Any) -> Any:
    """Return a frame of the kept columns and the predictions. Only features go through Python."""
    X, model = Selection.of(X), estimator.__hedgerow_columns__()
    frame = FrameColumns(X.frame, model, {})
    kept, offsets = (_names(arguments, name, X.frame.columns) for name in ("keep", "base_margin"))
    others = [] if model.names else [n for n in kept + offsets if n not in frame.vectors]
    readers = {"X": frame.features([name for name in X.columns if name not in others], "X")}
    readers["X"].is_sparse = readers["X"].is_matrix and model.count > _MOST_DENSE_PLACES
    readers |= {"base_margin": frame.read(offsets, "base_margin")} if offsets else {}
    inputs = functions.struct(*frame.expressions.values()).alias("inputs")

    # Predicting no rows checks the columns and gives the result's types. The NumPy back end does
    # that without compiling, and without a GPU on the driver. The rows come from a new frame,
    # since a stream cannot be collected.
    chosen = frame.frame.select(*frame.expressions.values())
    no_rows = chosen.sparkSession.createDataFrame([], chosen.schema).limit(0).toArrow()
    tables = {name: reader.read(no_rows) for name, reader in readers.items()}
    frozen = copy.copy(estimator).set_params(backend="reference")
    columns = frozen.__hedgerow_predict_columns__(**arguments | tables)
    schema = pa.schema(
        (f"p{at}", _OTHER_TYPES.get(own.dtype.kind) or pa.from_numpy_dtype(own.dtype))
        for at, own in enumerate(columns.values())
    )
    frozen.backend, frozen.callbacks = estimator.backend, None
    task = on_executors(partial(_predict, frozen, readers, arguments, schema))
    udf = functions.arrow_udf(task, from_arrow_schema(schema), functions.ArrowUDFType.SCALAR_ITER)
    both = frame.frame.withColumn("p", udf(inputs))
    return both.select(*map(frame.aliases.get, kept), "p.*").toDF(*kept, *columns)


def _names(arguments: dict[str, Any], argument: str, columns: list[str]) -> list[str]:
    """Return the columns that an argument names. A `base_margin` may be one number instead."""
    if (value := arguments.get(argument)) is None or isinstance(value, Real):
        return []
    for name in (names := list(value) if isinstance(value, list | tuple) else [value]):
        if not isinstance(name, str) or columns.count(name) != 1:
            raise DataError(f"On Spark, {argument} names columns, and X has no one {name!r:.60}.")
    return names


def _predict(
    estimator: Any, readers: Any, options: Any, schema: Any, batches: Any
) -> Iterator[Any]:
    """Yield a struct of predictions for each struct of input columns, in a Spark task."""
    estimator.n_jobs = estimator.n_jobs or TaskContext.get().cpus()
    estimator.__hedgerow_take_device__(assigned_gpu(0))
    for batch in batches:
        results = []
        for piece in readers["X"].pieces(pa.RecordBatch.from_struct_array(batch)):
            tables = {name: reader.read(piece) for name, reader in readers.items()}
            columns = estimator.__hedgerow_predict_columns__(**options | tables).values()
            results.append(pa.record_batch(list(map(pa.array, columns)), schema.names).cast(schema))
        yield pa.concat_batches(results).to_struct_array()

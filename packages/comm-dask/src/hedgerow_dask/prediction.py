"""Lazy predictions, with a chunk for each partition of the rows."""

import copy
from collections.abc import Mapping
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import dask.array as da
import dask.config
import numpy as np
from dask.delayed import delayed
from distributed import get_worker

from hedgerow.interfaces import DataError

from . import internals
from .block_grid import check_collection
from .devices import local_rank_of, movable, on_own_device, table_of, to_host
from .row_predictions import RowPredictions

#: For the estimator of each prediction: by address, the local ranks of this process's workers.
_local_ranks: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()


def predict_lazily(
    estimator: Any, method: str, X: Any, arguments: Mapping[str, Any], lease: Any
) -> Any:
    """Apply a prediction method of the estimator to each partition of `X`, lazily.

    The result is a Dask array, or a Dask frame from `predict_frame`.

    `lease` is None, or the `WorkerParts.lease` that keeps the model's parts on the workers until
    every task has run.
    """
    check_collection("X", X)
    if X.ndim != 2:
        raise DataError("X must be 2-D, with a column for each feature.")
    is_array = isinstance(X, da.Array)
    arguments = dict(arguments)
    margins = None
    if _has_rows(arguments.get("base_margin")):
        if is_array:
            margins = _chunked_like(X, arguments.pop("base_margin"))
        else:
            X, arguments["base_margin"] = _with_margin_columns(X, arguments["base_margin"])

    # Predicting no rows checks the columns and gives the result's type. The NumPy back end does
    # that without compiling, and without a GPU on the client.
    width = estimator.n_features_in_ if is_array and np.isnan(X.shape[1]) else X.shape[1]
    no_rows = np.empty((0, width), X.dtype) if is_array else internals.no_rows(X)
    probe = copy.copy(estimator).set_params(backend="reference")
    stand_in = {} if margins is None else {"base_margin": 0}
    meta = getattr(probe, method)(no_rows, **arguments, **stand_in)

    # A copy, which a later fit does not change. Dask already runs a partition on each thread.
    frozen = copy.copy(estimator).set_params(n_jobs=estimator.n_jobs or 1)
    if hasattr(frozen, "callbacks"):
        frozen.callbacks = None
    # Under one key, so that it travels once to each worker.
    model = delayed(frozen, name=f"hedgerow-model-{uuid4().hex}", traverse=False)
    if not is_array:
        options, operands = (
            {"enforce_metadata": False, **arguments},
            (model, method, margins, lease),
        )
        if method == "predict_frame":
            return X.map_partitions(_predict, *operands, meta=meta, **options)
        # Dask would merge the partitions of Parquet files of which only some columns are read.
        with dask.config.set({"optimization.tune.active": False}):
            array = X.map_partitions(_predict, *operands, meta=meta, **options)

        def column(index: tuple[int, ...]) -> Any:
            no_values = _as_column(no_rows, meta, index)
            return X.map_partitions(_predict_column, index, *operands, meta=no_values, **options)

        return RowPredictions.of(array, column)
    if estimator.backend != "cpu":
        # Dask may move a chunk to the model, or to the other chunks of its rows.
        X = X.map_blocks(movable, meta=internals.no_rows(X))
    new_axes = dict(zip("kl", meta.shape[1:], strict=False))
    indexed = X, "ij", model, None, method, None, margins, None if margins is None else "im"
    return da.blockwise(
        _predict,
        ("i", *new_axes),
        *indexed,
        lease,
        None,
        new_axes=new_axes,
        meta=meta,
        **arguments,
    )


def _has_rows(margins: Any) -> bool:
    """Return whether `base_margin` has a value for each row. Names and one number do not."""
    if isinstance(margins, list | tuple):
        return not all(isinstance(name, str) for name in margins)
    return bool(getattr(margins, "ndim", 0))


def _with_margin_columns(X: Any, margins: Any) -> tuple[Any, list[str]]:
    """Return the frame with the margins as further columns, and the names of those.

    Dask's optimizer fails on an array that is made from a frame and one of that frame's columns.
    """
    if getattr(margins, "divisions", None) != X.divisions:
        raise DataError(
            "base_margin must name columns of X, or be one number, or a Dask series or frame that "
            "is partitioned like X."
        )
    margins = margins.to_frame() if margins.ndim == 1 else margins
    names = [f"__base_margin_{at}__" for at in range(len(margins.columns))]
    meta = _beside(internals.no_rows(X), internals.no_rows(margins), names)
    return X.map_partitions(_beside, margins, names=names, meta=meta, enforce_metadata=False), names


def _beside(rows: Any, margins: Any, names: list[str]) -> Any:
    if len(margins) != len(rows):
        raise DataError(f"A partition of X has {len(rows)} rows, and its margins {len(margins)}.")
    return rows.assign(**{name: margins.iloc[:, at].values for at, name in enumerate(names)})


def _chunked_like(X: Any, margins: Any) -> Any:
    """Return `base_margin` as an array with the chunks of the rows of `X`."""
    margins = da.asarray(margins)
    if margins.shape[:1] != X.shape[:1]:
        raise DataError("base_margin must have a row for each row of X, in chunks of known size.")
    margins = margins.map_blocks(to_host, meta=np.empty((0,) * margins.ndim, margins.dtype))
    return margins.reshape(len(margins), -1).rechunk((X.chunks[0], -1))


def _predict(
    rows: Any, estimator: Any, method: str, margins: Any, lease: Any, **arguments: Any
) -> Any:
    """Predict one partition, as a task. `lease` is unused: it only adds a dependency.

    `rows` and `margins` are tables, or lists of an array's chunks that lie side by side.
    """
    table, margins = (table_of([own]) if isinstance(own, list) else own for own in (rows, margins))
    if margins is not None:
        arguments["base_margin"] = margins
    # The user's own tasks share this thread, and expect it on the device where they left it.
    before = estimator.__hedgerow_take_device__(0)
    try:
        own = estimator.__hedgerow_take_device__(_local_rank(estimator))
        return getattr(estimator, method)(on_own_device(table, own), **arguments)
    finally:
        before.make_current()


def _local_rank(estimator: Any) -> int:
    """Return this worker's place on its machine. The scheduler is asked once a prediction."""
    try:
        worker = get_worker()
    except ValueError:
        return 0
    known = _local_ranks.setdefault(estimator, {})
    if worker.address not in known:
        known[worker.address] = local_rank_of(worker)
    return known[worker.address]


def _predict_column(rows: Any, index: tuple[int, ...], *operands: Any, **arguments: Any) -> Any:
    return _as_column(rows, _predict(rows, *operands, **arguments), index)


def _as_column(rows: Any, predictions: Any, index: tuple[int, ...]) -> Any:
    """Return a series with the index of `rows`, and of their library."""
    return type(rows.iloc[:, 0])(predictions[:, *index], index=rows.index)

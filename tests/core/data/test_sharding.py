import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from core.data.helpers import FRAMES, SPARSE_FORMATS, dense
from hedgerow._data import shard
from hedgerow._data.inputs import read_table
from hedgerow.interfaces import DataError, ParameterError

VALUES = np.arange(15.0).reshape(5, 3)
COLUMNS = dict(zip("abc", VALUES.T, strict=True))
TABLES = [
    VALUES,
    VALUES.tolist(),
    np.ma.array(VALUES),
    np.array([tuple(row) for row in VALUES], [(name, float) for name in COLUMNS]),
    pd.DataFrame(COLUMNS, index=[9.0, 7.0, 5.0, 3.0, 1.0]),
    pa.record_batch(COLUMNS),
    sparse.coo_matrix(VALUES),
    *[frame(COLUMNS) for frame in FRAMES.values()],
    *[sparse.coo_array(VALUES).asformat(layout) for layout in SPARSE_FORMATS],
]


def cells(part):
    table, _ = read_table(part, "X")
    return dense(table.numbers(range(table.n_columns), ""))


@pytest.mark.parametrize("X", TABLES, ids=lambda X: type(X).__name__)
@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize(("by", "axis"), [("row", 0), ("column", 1)])
def test_the_parts_make_up_the_table(X, size, by, axis):
    parts = [shard(X, rank, size, by) for rank in range(size)]
    assert {type(part) for part in parts} == {type(X)}
    arrays = [cells(part) for part in parts]
    assert np.ptp([array.shape[axis] for array in arrays]) <= 1
    assert np.concatenate([a for a in arrays if a.size], axis).tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_series(container):
    y = container([1, 2, 3])
    parts = [shard(y, rank, 4) for rank in range(4)]
    assert {type(part) for part in parts} == {type(y)}
    assert [np.asarray(part).tolist() for part in parts] == [[], [1], [2], [3]]
    with pytest.raises(DataError, match="no columns"):
        shard(y, 0, 2, by="column")


@pytest.mark.parametrize("arguments", [(2, 2), (-1, 2), (0, 0), (0.5, 2), (0, 2, "rows")])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ParameterError, match=r"rank < size|'rows'"):
        shard(VALUES, *arguments)


def test_a_lazy_frame_is_refused():
    with pytest.raises(DataError, match="in memory"):
        shard(pl.LazyFrame(COLUMNS), 0, 2)

"""What `as_table` takes, and the arrays that come out for it."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from core.data.helpers import FRAMES, SPARSE_FORMATS, OnDevice, encode, schema_of
from hedgerow._data import as_table
from hedgerow.interfaces import DataError

nan = np.nan


def encoded(X, categorical=None):
    return schema_of(X, categorical).encode(as_table(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_floats_are_not_copied(dtype, order):
    X = np.ones((6, 3), dtype, order)[::2]
    assert encoded(X) is X
    assert np.shares_memory(encoded(pd.DataFrame(X, columns=list("abc"), copy=False)), X)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.array([True, False]), np.float32),
        (np.array([-128, 127], np.int8), np.float32),
        (np.array([0.5, nan], np.float16), np.float32),
        (np.array([-(2**24), 2**24]), np.float32),
        (np.array([0, 2**24 + 1]), np.float64),
        (np.array([0, 2**53], np.uint64), np.float64),
        (np.array([0.1, 1e300], ">f8"), np.float64),
        (np.array([0.1, 2], np.longdouble), np.float64),
    ],
)
def test_other_numbers_get_the_narrowest_exact_float(values, dtype):
    features = encoded(values[:, None])
    assert features.dtype == dtype
    assert_array_equal(features[:, 0], values)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize(("last", "dtype"), [(0.5, np.float32), (1.7e9 + 0.5, np.float64)])
def test_one_cell_decides_the_width_of_a_frame(frame, last, dtype):
    X = frame({"n": list(range(100)), "t": ["a"] * 100, "x": [1.0] * 99 + [last]})
    features = encoded(X)
    assert features.dtype == dtype
    assert features[-1].tolist() == [99, 0, last]


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_of_several_blocks(frame):
    X = np.random.default_rng(0).integers(0, 99, (300, 1000)).astype(float)
    X[:, 950] = nan
    X[:200, 951] = nan
    X[7, 990] = 0.1
    table = frame({f"c{j}": X[:, j] for j in range(1000)})
    assert_array_equal(encoded(table), X)
    assert [j for j, c in enumerate(schema_of(table).columns) if c.kind == "empty"] == [950]


def test_lists_keep_numbers_beside_text():
    assert_array_equal(
        encoded([[10, "b"], [9.5, "a"], [None, None]]), [[10, 1], [9.5, 0], [nan] * 2]
    )


@pytest.mark.parametrize("dtype", ["U", "S", "T", object])
def test_string_arrays(dtype):
    X = np.array([["b"], ["10"], ["b"]], dtype)
    assert schema_of(X).columns[0].categories == ("10", "b")
    assert encoded(X).tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("dtype", [int, float, "U1", object, "M8[s]"])
def test_masked_cells_are_missing(dtype):
    X = np.ma.array(np.array([[0], [7], [1]]).astype(dtype), mask=[[0], [1], [0]])
    assert_array_equal(encoded(X), [[0], [nan], [1]])


@pytest.mark.parametrize("missing", [None, nan, pd.NA, pd.NaT, np.datetime64("NaT", "s")])
def test_every_mark_for_missing(missing):
    X = np.array([["a", Decimal("1.5"), True], [missing] * 3], object)
    assert_array_equal(encoded(X), [[0, 1.5, 1], [nan] * 3])


def test_records_are_named_columns():
    X = np.array([(1.5, "b"), (2.0, "a")], [("size", float), ("colour", "U1")])
    assert as_table(X).names == ("size", "colour")
    assert encoded(X).tolist() == [[1.5, 1], [2, 0]]


def test_integer_headers_are_not_names():
    assert as_table(pd.DataFrame(np.eye(2))).names is None
    assert as_table(pd.DataFrame({0: [1], "é[1]": [2]})).names == ("0", "é[1]")


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("layout", SPARSE_FORMATS)
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("categorical", [None, [0, 2]])
def test_sparse_equals_dense(kind, layout, categorical):
    X = np.array([[0, 0, 0], [-3, 0.1, 5], [0, nan, nan], [7, 0, 5]])
    matrix = kind(X).asformat(layout)
    features = encoded(matrix, categorical)
    assert type(features) is sparse.csr_array
    assert features.has_canonical_format
    assert schema_of(matrix, categorical) == schema_of(X, categorical)
    assert_array_equal(features.toarray(), encoded(X, categorical))
    assert_array_equal(matrix.toarray(), X)


def test_an_absent_entry_can_be_an_unknown_category():
    schema = schema_of([[1], [2]], [0])
    assert_array_equal(encode(schema, sparse.csr_array([[0], [2]])), [[nan], [1]])


def test_sparse_duplicates_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), (1, 2))
    features = encoded(X)
    assert (features.indices.tolist(), features.data.tolist()) == ([0, 1], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 4])


def test_sparse_stays_sparse():
    X = sparse.csr_array(([3, 4], ([0, 5], [0, 9])), (300_000, 300_000))
    assert encoded(X, [9]).data.tolist() == [3, 1]


def test_encoding_categories_leaves_the_input_alone():
    X = np.array([[30.0, 1], [10, 2]])
    assert encoded(X, [0]).tolist() == [[1, 1], [0, 2]]
    assert X.tolist() == [[30, 1], [10, 2]]


def test_a_device_array_is_passed_through():
    X = OnDevice(5, 2)
    assert encoded(X) is X
    with pytest.raises(DataError, match="column 1 of X"):
        schema_of(X, [1])
    with pytest.raises(DataError, match="column 1 of X"):
        schema_of([[1, "a"]]).encode(as_table(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (sparse.coo_array(np.ones(3)), "Reshape your data"),
        (np.ones((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (sparse.eye(2, dtype=complex), "Complex data not supported"),
        (pd.DataFrame({"z": [1j]}), "Complex data not supported.*'z'"),
        (np.ones((12, 0)), r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required"),
        (np.ones((0, 3)), "0 rows"),
        ([[1, 2], [3]], "equally long"),
        (None, "not None"),
        ("flights.csv", "not 'flights.csv'"),
        (pl.LazyFrame({"a": [1]}), "Collect it"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
        (pd.DataFrame({"a": [1, "n/a"]}), "numbers such as 1 and text such as 'n/a' in column 'a'"),
        *[(frame({"a": [[1], [2]]}), "a list.*column 'a'") for frame in FRAMES.values()],
        (pa.table({"a": [{"b": 1}]}), "a dict.*column 'a'"),
    ],
)
def test_bad_tables_are_named(X, message):
    with pytest.raises(DataError, match=message):
        schema_of(X)


def test_an_unusable_object_is_also_a_type_error():
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        schema_of(np.array([[1.0], [{}]], object))


def test_no_frame_library_is_needed():
    code = """
import sys
sys.modules.update(pandas=None, polars=None, pyarrow=None)
from hedgerow._data import agree_schema, as_table, shard
from hedgerow.interfaces import SingleRank
table = as_table(shard([[1, "b"], [2, "a"]], 0, 1, "column"))
print(agree_schema(table, None, SingleRank(), "row")[0].encode(table).tolist())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "[[1.0, 1.0], [2.0, 0.0]]", result.stderr

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from hedgerow._data import read_weights
from hedgerow.interfaces import DataError


def test_no_weights():
    assert read_weights(None, 3, 1) is None


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_weight_per_row(container):
    weights = read_weights(container([2.0, 0.0, 0.1]), 3, 4)
    assert_array_equal(weights, np.array([[2], [0], [0.1]], np.float32), strict=True)


def test_a_weight_per_cell():
    weights = read_weights(pd.DataFrame({"a": [1, 2], "b": [True, False]}), 2, 2)
    assert weights.tolist() == [[1, 1], [2, 0]]
    assert weights.flags.c_contiguous


def test_no_rows():
    assert read_weights([], 0, 2).shape == (0, 1)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], r"-2.0 in row 1.*negative"),
        ([1, np.nan], "NaN"),
        ([None, 1], "row 0.*missing"),
        ([1, np.inf], "infinite"),
        ([1, 1e39], "too large for float32"),
        (["1", "heavy"], "text such as 'heavy' in sample_weight"),
        ([1, 1, 1], r"shape \(3,\).*\(2,\) or \(2, 3\)"),
        (np.ones((2, 2)), r"shape \(2, 2\)"),
        (np.ones((2, 3, 1)), r"shape \(2, 3, 1\)"),
        (2.0, "not 2.0"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(DataError, match=message):
        read_weights(weights, 2, 3)

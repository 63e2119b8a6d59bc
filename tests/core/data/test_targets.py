import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from core.data.helpers import FRAMES, OnDevice, as_text, shared_error
from hedgerow._data import Targets, agree_targets, shard
from hedgerow.interfaces import DataError, SingleRank
from hedgerow.testing import run_ranks

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.DataConversionWarning")

nan = np.nan
SERIES = {
    "list": list,
    "array": np.array,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(pd.array(values)),
    "category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values]),
}
series = pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)


def regression(y):
    return agree_targets(y, False, SingleRank())


def classification(y):
    return agree_targets(y, True, SingleRank())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 3)])
def test_regression_labels_are_not_copied(dtype, shape):
    y = np.ones(shape, dtype)
    targets = regression(y)
    assert (targets.task, targets.flat, targets.classes) == ("regression", len(shape) == 1, None)
    assert targets.encode(y).shape == (4, targets.n_columns)
    assert np.shares_memory(targets.encode(y), y)


@series
def test_missing_regression_labels_are_masked(series):
    y = series([1e9 + 0.5, None, 2.0])
    assert_array_equal(regression(y).encode(y), [[1e9 + 0.5], [nan], [2]])


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_evaluation_labels_are_matched_by_name(frame):
    targets = regression(frame({"a": [1], "b": [2]}))
    labels = targets.encode(frame({"b": [2, 4], "other": ["x", "y"], "a": [1, 3]}))
    assert targets.names == ("a", "b")
    assert labels.tolist() == [[1, 2], [3, 4]]
    assert labels.flags.c_contiguous
    with pytest.raises(DataError, match=r"lacks .*'b'"):
        targets.encode(frame({"a": [1]}))
    with pytest.raises(DataError, match=r"1 column.* 2 in training"):
        targets.encode([1.0])
    with pytest.raises(DataError, match="infinite"):
        targets.encode([[1, np.inf]])


def test_a_series_gives_its_name():
    targets = regression(pd.Series([1.0], name="delay"))
    assert targets == regression(pl.Series("delay", [1.0]))
    assert targets.names == ("delay",)
    assert targets.encode(pd.Series([2.0], name="other")).tolist() == [[2]]


@series
@pytest.mark.parametrize(
    "classes", [["a", "b", "é"], [1, 2, 3], [False, True], [-1.0, 1.0], [2**60, 2**60 + 1]]
)
def test_classes_come_back_as_given(series, classes):
    y = series([*classes[::-1], classes[0]])
    if series is SERIES["nullable"] and isinstance(classes[0], float):
        y = y.astype("Float64")
    targets = classification(y)
    codes = [*range(len(classes))[::-1], 0]
    expected = np.eye(3)[codes] if len(classes) == 3 else np.array(codes)[:, None]

    assert repr(targets.classes.tolist()) == repr(classes)
    assert as_text(targets) == as_text(classification(classes))
    assert_array_equal(targets.encode(y), expected.astype(np.float32), strict=True)
    loaded = Targets.from_json(json.loads(as_text(targets)))
    assert_array_equal(loaded.classes, targets.classes, strict=True)


def test_two_classes_can_be_one_hot():
    targets = dataclasses.replace(classification(["n", "y"]), task="multiclass")
    assert targets.encode(["y", "n"]).tolist() == [[0, 1], [1, 0]]
    assert targets.encode([]).shape == (0, 2)
    assert Targets.from_json(targets.to_json()) == targets


def test_evaluation_classes():
    targets = classification([1, 2])
    assert targets.encode(np.array([2.0, 2.0])).tolist() == [[1], [1]]
    for y, message in ([1, 3], "did not see: 3"), (["1"], "did not see: '1'"), ([nan], "missing"):
        with pytest.raises(DataError, match=message):
            targets.encode(y)


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, pd.DataFrame])
def test_multilabel(container):
    values = np.array([[0, 1, 0], [1, nan, 0]])
    targets = classification(container(values))
    assert (targets.task, targets.n_columns, targets.classes) == ("multilabel", 3, None)
    assert_array_equal(targets.encode(container(values)), values)


def test_one_column_of_classes():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert classification(np.array([[0], [1], [2]])).task == "multiclass"
    assert classification(pd.DataFrame({"y": [0, 1]})).task == "binary"


def test_regression_labels_stay_on_their_device():
    y = OnDevice(5, 2)
    assert regression(y).encode(y) is y
    assert regression(OnDevice(5)).encode(OnDevice(5)).shape == (5, 1)


@pytest.mark.parametrize(
    ("y", "classify"),
    [
        (["b", "b", "a", "c"], True),
        (np.array([True, True, False]), True),
        (pl.Series("y", [3, 3, 1]), True),
        ([[0, None], [1, 1]], True),
        (pd.DataFrame({"a": [nan, 1], "b": [2, nan]}), False),
    ],
)
def test_ranks_with_one_class_or_no_rows(y, classify):
    expected = agree_targets(y, classify, SingleRank())

    def run(collective):
        part = shard(y, collective.rank, collective.size)
        targets = agree_targets(part, classify, collective)
        return as_text(targets), targets.encode(part)

    texts, labels = zip(*run_ranks(5, run), strict=True)
    assert set(texts) == {as_text(expected)}
    assert_array_equal(np.vstack(labels), expected.encode(y))


@pytest.mark.parametrize(
    ("parts", "classify", "message"),
    [
        ([[1.0], None], False, "requires y to be passed, but the target y is None"),
        ([[1.0], [2.0, -np.inf]], False, "infinite label, -inf in row 1"),
        ([[1.0], [np.inf]], True, "infinite label"),
        ([[1.0], ["2", "late"]], False, "text such as 'late'"),
        ([[1.0], np.array(["2024"], "M8[Y]")], False, "datetimes"),
        ([[1.0], [1j]], False, "Complex data not supported"),
        ([[nan], [None]], False, "Every label in y is missing"),
        ([pd.DataFrame({"a": [1], "b": [nan]})] * 2, False, "column 'b' of y is missing"),
        ([[], []], False, "0 rows"),
        ([np.ones((1, 0))] * 2, False, "no columns"),
        ([[1.0], [[1.0]]], False, "1-D on some ranks"),
        ([[[1, 2]], [[1, 2, 3]]], False, "2 columns on rank 0 and 3 on rank 1"),
        ([["a"], ["b", None]], True, "missing class label"),
        ([[0], [1, nan]], True, "missing class label"),
        ([["a"], ["a"]], True, "only one class, 'a'"),
        ([[0], [0.5]], True, "continuous values such as 0.5"),
        ([[0], ["a"]], True, "numbers on rank 0 and text on rank 1"),
        ([[0], np.array(["2024"], "M8[Y]")], True, "Unknown label type"),
        ([[[0, 1]], [[0, 2]]], True, "2.0 in row 0 of column 1 of y"),
        ([[[0, 1]], [["a", "b"]]], True, "0 or 1"),
    ],
)
def test_every_rank_names_bad_labels(parts, classify, message):
    assert message in shared_error(2, lambda c: agree_targets(parts[c.rank], classify, c))


@pytest.mark.parametrize(
    "damage",
    [
        {"task": "ranking"},
        {"task": "regression"},
        {"names": ["a", "b"]},
        {"flat": 1},
        *[{"n_columns": count} for count in (0, 2, True, "1")],
        *[{"classes": c} for c in (None, [1], [1, 2, 3], [2, 1], [1, "a"], [0.0, nan], [[], []])],
    ],
)
def test_damaged_json_is_refused(damage):
    with pytest.raises(ValueError, match=r"Targets|classes|name"):
        Targets.from_json(classification([0, 1]).to_json() | damage)

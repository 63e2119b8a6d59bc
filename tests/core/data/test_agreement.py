"""However a table is cut, the ranks find the schema and the features of the whole."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from core.data.helpers import FRAMES, as_text, encode, schema_of, shared_error
from hedgerow._data import agree_schema, as_table, shard
from hedgerow.testing import run_ranks

CELLS = [
    st.integers(-3, 3),
    st.integers(-(2**40), 2**40),
    st.floats(),
    st.booleans(),
    st.text("abé", max_size=2),
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
]


@st.composite
def tables(draw):
    """A dictionary of lists, and the columns to declare categorical."""
    n_rows = draw(st.integers(1, 8))
    cells = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    columns = {
        f"c{j}": draw(st.lists(st.none() | cell, min_size=n_rows, max_size=n_rows))
        for j, cell in enumerate(cells)
    }
    return columns, draw(st.lists(st.sampled_from(list(columns))))


def agree(parts, by, categorical=None):
    def run(collective):
        schema, owned = agree_schema(as_table(parts[collective.rank]), categorical, collective, by)
        return schema, owned, encode(schema, parts[collective.rank], owned=owned)

    return zip(*run_ranks(len(parts), run), strict=True)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    tables(), st.lists(st.sampled_from(list(FRAMES.values())), min_size=1, max_size=5), st.data()
)
def test_any_cut_in_any_library(table, frames, data):
    columns, categorical = table
    whole = pd.DataFrame(columns, dtype=object)
    expected = schema_of(whole, categorical)
    by = data.draw(st.sampled_from(["row", "column"]))
    length = whole.shape[by == "column"]
    ends = [0, *sorted(data.draw(st.integers(0, length)) for _ in frames[1:]), length]

    # Each part is built from its own cells, so that its library infers the types anew.
    parts = [
        frame({name: cells[start:stop] for name, cells in columns.items()})
        if by == "row"
        else frame(dict(list(columns.items())[start:stop]))
        for frame, start, stop in zip(frames, ends, ends[1:], strict=False)
    ]
    schemas, owned, features = agree(parts, by, categorical)

    assert {as_text(schema) for schema in schemas} == {as_text(expected)}
    if by == "row":
        assert set(owned) == {range(len(columns))}
        joined = np.vstack(features)
    else:
        assert list(owned) == list(map(range, ends, ends[1:]))
        joined = np.hstack([part for part in features if part.shape[1]])
    assert_array_equal(joined, encode(expected, whole))


def test_categories_of_different_ranks_stay_apart():
    parts = [pd.DataFrame({"x": pd.Categorical(list(letters))}) for letters in ("cd", "ab")]
    _, _, features = agree(parts, "row")
    assert np.vstack(features).ravel().tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("nothing", [[], pd.DataFrame(), np.empty((0, 2))])
def test_a_rank_without_rows_may_pass_any_empty_table(nothing):
    X = pd.DataFrame({"a": ["u"], "b": [1]})
    schemas, _, features = agree([nothing, X], "row", ["b"])
    assert schemas[0] == schema_of(X, ["b"])
    assert features[0].shape == (0, 2)


def test_indices_are_global_under_column_split():
    X = np.array([[5, 6, 7], [8, 9, 7]])
    schemas, _, features = agree([shard(X, r, 4, "column") for r in range(4)], "column", [1])
    assert schemas[0].n_categories.tolist() == [0, 2, 0]
    assert np.hstack(features).tolist() == [[5, 0, 7], [8, 1, 7]]


def frame(**columns):
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("by", "parts", "message"),
    [
        ("row", [frame(a=[None]), frame(a=[1]), frame(a=["x"])], "numbers on rank 1 and text on"),
        ("row", [frame(a=[1], b=[1]), frame(b=[1], a=[1])], "'a' on rank 0 where rank 1 has 'b'"),
        ("row", [np.ones((1, 2)), np.ones((1, 3))], "2 columns on rank 0 and 3 on rank 1"),
        ("row", [frame(a=[1]), np.ones((1, 1))], "names on only one"),
        ("row", [frame(a=[1]), frame(a=[1, "x"])], "Found both"),
        ("row", [np.ones((0, 1))] * 2, "0 rows"),
        ("column", [np.ones((2, 1)), np.ones((3, 1))], "2 on rank 0, 3 on rank 1"),
        ("column", [frame(a=[1])] * 2, "'a' of X is on several ranks"),
        ("column", [np.ones((1, 1)), frame(a=[1])], "names on rank 1 but not on rank 0"),
        ("column", [np.ones((1, 0))] * 2, "0 feature(s)"),
        ("diagonal", [np.ones((1, 1))] * 2, "'diagonal'"),
    ],
)
def test_every_rank_names_a_misfit(by, parts, message):
    error = shared_error(len(parts), lambda c: agree_schema(as_table(parts[c.rank]), None, c, by))
    assert message in error


def test_ranks_must_declare_the_same_columns():
    error = shared_error(2, lambda c: agree_schema(as_table(np.eye(2)), [c.rank], c, "row"))
    assert "the same on every rank" in error


def test_the_limit_counts_the_categories_of_all_ranks(monkeypatch):
    monkeypatch.setattr("hedgerow._data.columns.MAX_CATEGORIES", 3)
    parts = [frame(a=["u", "v"]), frame(a=["w", "x"])]
    error = shared_error(2, lambda c: agree_schema(as_table(parts[c.rank]), None, c, "row"))
    assert "4 distinct values in column 'a'" in error

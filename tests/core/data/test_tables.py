"""Tables as users have them, from `fit` to `predict`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hedgerow as hr
from hedgerow.interfaces import DataError
from hedgerow.testing import run_ranks

N = 200
GROUP = np.arange(N) % 4
LETTERS = np.array(list("ABCD"))[GROUP]

#: Not monotone in the group, so that a column read in the wrong way shows.
Y = np.array([10.0, 30.0, 0.0, 20.0])[GROUP]

SETTINGS = {"n_estimators": 8, "learning_rate": 0.9, "max_depth": 3}


def fit(X, y=Y, **parameters):
    return hr.BoostingRegressor(**SETTINGS | parameters).fit(X, y)


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def mixed_frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "letter": LETTERS,
            # The first half fits float32 and the second does not.
            "size [m²]": np.where(np.arange(N) < N // 2, GROUP, rng.normal(size=N)),
            "late": pd.array([None] * (N // 2) + rng.choice(["x", "y"], N // 2).tolist(), "string"),
            "count": pd.array(rng.choice([1, 2, 5, None], N), "Int64"),
            "when": pd.to_datetime(1.7e9 + rng.integers(0, 99, N), unit="s", utc=True),
        }
    )


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(LETTERS),
        pd.Series(LETTERS, dtype=object),
        pd.Series(pd.cut(GROUP, [-1, 0, 1, 2])),
        pd.Series(GROUP, dtype="Int64").replace(1, pd.NA),
        pd.Series(np.array([True, False, None, None])[GROUP], dtype="boolean"),
        pd.Series(pd.to_datetime(1.7e9 + GROUP, unit="s")),
        pd.Series(pd.to_timedelta(GROUP, unit="ms")),
        pl.Series(LETTERS),
        pl.Series(LETTERS.tolist(), dtype=pl.Categorical),
        pl.Series(LETTERS.tolist(), dtype=pl.Enum(list("DZBCA"))),
    ],
    ids=lambda column: str(column.dtype)[:12],
)
def test_a_column_trains_as_it_is(column):
    X = column.to_frame("prix [€] é")
    y = np.where(GROUP >= 2, 5.0, Y) if str(column.dtype) == "boolean" else Y
    model = fit(X, y)
    assert model.feature_names_in_.tolist() == ["prix [€] é"]
    assert_allclose(model.predict(X), y, atol=0.01)


def test_every_library_gives_the_same_model(tmp_path):
    X = mixed_frame()
    y = Y + X["size [m²]"].to_numpy()
    tables = [X, X.astype({"letter": "category"}), X.astype(object), pl.from_pandas(X), pa.table(X)]
    assert len({saved(fit(table, y), tmp_path / "model.hrw") for table in tables}) == 1
    loaded = hr.load(tmp_path / "model.hrw")
    for table in [*tables, X.to_numpy()]:
        assert_array_equal(loaded.predict(table), fit(X, y).predict(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(("by", "size"), [("row", 2), ("column", 7)])
def test_shards_give_the_local_model(tmp_path, convert, by, size):
    X = convert(mixed_frame())
    y = Y + mixed_frame()["size [m²]"].to_numpy()

    def train(ranks):
        labels = hr.shard(y, ranks.rank, size) if by == "row" else y
        return fit(hr.shard(X, ranks.rank, size, by), labels, communicator=ranks, data_split=by)

    models = [fit(X, y), *run_ranks(size, train)]
    assert len({saved(model, tmp_path / "model.hrw") for model in models}) == 1


def test_ranks_with_different_categories():
    def train(ranks):
        X = pd.DataFrame({"x": pd.Categorical(list(["ab", "cd"][ranks.rank]) * 50)})
        return fit(X, np.tile([0.0, 10.0], 50) + 20 * ranks.rank, communicator=ranks)

    for model in run_ranks(2, train):
        assert_allclose(
            model.predict(pd.DataFrame({"x": list("abcd")})), [0, 10, 20, 30], atol=0.01
        )


@pytest.mark.parametrize("values", [LETTERS, GROUP * 7_000_001 + 3_000_000])
def test_frames_cast_to_category_separately(values):
    model = fit(pd.DataFrame({"x": pd.Categorical(values)}))
    later = pd.DataFrame({"x": pd.Categorical(values[[3, 1]])})
    assert_allclose(model.predict(later), Y[[3, 1]], atol=0.01)


def test_unknown_and_null_categories():
    X = pd.DataFrame({"x": np.where(GROUP == 3, None, LETTERS)})
    unknown, null = pd.DataFrame({"x": ["B2"]}), pd.DataFrame({"x": [None]})
    model, strict = fit(X), fit(X, unknown_category="error")
    assert_allclose(model.predict(null), Y[3], atol=0.01)
    assert model.predict(unknown) == model.predict(null) == strict.predict(null)
    with pytest.raises(DataError, match=r"column 'x'.*'B2'"):
        strict.predict(unknown)


def test_columns_are_matched_by_name():
    X = mixed_frame()
    model = fit(X)
    assert_array_equal(model.predict(X.assign(extra="?").iloc[:, ::-1]), model.predict(X))
    with pytest.raises(DataError, match="'count'"):
        model.predict(X.drop(columns="count"))


def test_integer_categories_from_to_numpy():
    X = pd.DataFrame({"code": pd.Categorical(GROUP * 10 + 10), "x": 0.5})
    assert_allclose(fit(X).predict(X.to_numpy()), Y, atol=0.01)


def test_sparse_with_empty_rows(tmp_path):
    X = np.eye(4)[GROUP][:, 1:] * [1, -2, 3]
    model = fit(sparse.csr_matrix(X))
    assert_allclose(model.predict(X), Y, atol=0.01)
    assert_array_equal(model.predict(X), model.predict(sparse.csc_array(X)))
    assert saved(model, tmp_path / "sparse.hrw") == saved(fit(X), tmp_path / "dense.hrw")


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_large_offset_costs_nothing(container):
    signal = np.random.default_rng(0).normal(scale=10, size=(N, 1))
    y, shifted = np.sin(signal[:, 0] / 5), container(signal + 1.7e9)
    assert_array_equal(fit(shifted, y).predict(shifted), fit(signal, y).predict(signal))


def test_infinite_constant_and_missing_columns():
    X = pd.DataFrame({"x": np.array([-np.inf, 0, np.inf, np.nan])[GROUP], "same": 1, "none": None})
    model = fit(X)
    assert_allclose(model.predict(X), Y, atol=0.01)
    assert_array_equal(model.predict(X.assign(none="now text")), model.predict(X))


def test_one_row_and_no_rows():
    X = mixed_frame()
    assert fit(X[:1], [4.5]).predict(X[:2]).tolist() == [4.5, 4.5]
    assert fit(X).predict(X[:0]).shape == (0,)
    assert fit(X, np.c_[Y, -Y]).predict(X[:0]).shape == (0, 2)


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [1, 2, 3], ["é", "b", "A"]])
def test_class_labels_come_back_as_given(tmp_path, classes):
    X, y = pd.DataFrame({"x": LETTERS}), np.array(classes)[GROUP % len(classes)]
    hr.BoostingClassifier(**SETTINGS).fit(X, pd.Series(y)).save(tmp_path / "model.hrw")
    model = hr.load(tmp_path / "model.hrw")
    assert model.classes_.tolist() == sorted(classes)
    assert_array_equal(model.predict(X), y, strict=True)

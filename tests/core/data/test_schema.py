"""A schema depends on values alone, and later tables are read as the training table was."""

import datetime as dt
import json
import pickle
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import hedgerow as hr
from core.data.helpers import FRAMES, as_text, encode, schema_of
from hedgerow._data.schema_json import schema_from_json, schema_to_json
from hedgerow.interfaces import DataError, ParameterError

nan = np.nan
PARIS = ZoneInfo("Europe/Paris")
NOON = dt.datetime(2024, 7, 1, 12, 0, 0, 123000)
NOON_SECONDS = 1719835200.123

frames = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def every_storage(values, pandas_types, polars_types, arrow_types):
    yield pd.DataFrame({"x": pd.Series(values, dtype=object)})
    for dtype in pandas_types:
        yield pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
    for dtype in polars_types:
        yield pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    for dtype in arrow_types:
        column = pa.chunked_array([pa.array(values[:1], dtype), pa.array(values[1:], dtype)])
        yield pa.table({"x": column})
        yield pa.record_batch({"x": pa.array(values, dtype)})
        yield pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(column)})


STORAGES = {
    "text": (
        every_storage(
            ["é", None, "B", "a"],
            ["string[python]", "string[pyarrow]", pd.CategoricalDtype(["é", "z", "a", "B"], True)],
            [pl.String, pl.Categorical, pl.Enum(["é", "z", "a", "B"])],
            [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.utf8())],
        ),
        [2, nan, 0, 1],
    ),
    "number": (
        every_storage(
            [3, None, 0],
            ["float32", "Float64", "UInt8", "Int64", "Sparse[float]"],
            [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(5, 2)],
            [pa.int8(), pa.uint64(), pa.float64(), pa.decimal128(5, 2)],
        ),
        [3, nan, 0],
    ),
    "number from booleans": (
        every_storage([True, None, False], ["boolean"], [pl.Boolean], [pa.bool_()]),
        [1, nan, 0],
    ),
    "datetime": (
        every_storage(
            [NOON, None, dt.datetime(1969, 12, 31, 23, 59, 59, 500000)],
            ["M8[ms]", "M8[ns]"],
            [pl.Datetime("ms"), pl.Datetime("ns")],
            [pa.timestamp("ms"), pa.timestamp("ns")],
        ),
        [NOON_SECONDS, nan, -0.5],
    ),
    "datetime from dates": (
        every_storage(
            [dt.date(1970, 1, 2), None], ["M8[s]"], [pl.Date], [pa.date32(), pa.date64()]
        ),
        [86400, nan],
    ),
    "utc_datetime": (
        every_storage(
            [NOON.replace(tzinfo=PARIS), None],
            ["datetime64[ms, Europe/Paris]", "datetime64[ns, UTC]"],
            [pl.Datetime("us", "Asia/Tokyo")],
            [pa.timestamp("ns", "America/New_York")],
        ),
        [NOON_SECONDS - 7200, nan],
    ),
    "duration": (
        every_storage(
            [dt.timedelta(seconds=-1.5), None],
            ["m8[ms]", "m8[ns]"],
            [pl.Duration("us")],
            [pa.duration("ms")],
        ),
        [-1.5, nan],
    ),
    "time": (
        every_storage([dt.time(1, 0, 1), None], [], [pl.Time], [pa.time32("s"), pa.time64("ns")]),
        [3601, nan],
    ),
    "empty": (
        every_storage(
            [None, None],
            [float, "Int64", "string", "category", "M8[s]"],
            [pl.Null, pl.Boolean, pl.Int8, pl.String, pl.Categorical, pl.Date],
            [pa.null(), pa.bool_(), pa.string(), pa.dictionary(pa.int8(), pa.string())],
        ),
        [nan, nan],
    ),
}
STORAGES = {kind: (list(tables), expected) for kind, (tables, expected) in STORAGES.items()}


@pytest.mark.parametrize("kind", STORAGES)
@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_storage_does_not_matter(kind, categorical):
    tables, expected = STORAGES[kind]
    schema = schema_of(tables[0], categorical)
    assert schema.columns[0].kind == kind.split()[0]
    if categorical:
        expected = np.where(np.isnan(expected), nan, np.unique(expected, return_inverse=True)[1])
    for X in tables:
        assert as_text(schema_of(X, categorical)) == as_text(schema)
        assert_array_equal(encode(schema, X)[:, 0], expected)
        assert encode(schema, X[:0]).shape == (0, 1)
        assert np.isnan(encode(schema, X[1:2])).all()


def test_a_category_type_equals_a_declared_column():
    declared = schema_of(pd.DataFrame({"x": [30.0, -0.0, 5_000_000.0]}), [0])
    assert declared.columns[0].categories == (0, 30, 5_000_000)
    values = [30, 0, 5_000_000]
    for X in (
        pd.DataFrame({"x": pd.Categorical(values, [5_000_000, 7, 30, 0])}),
        pa.table({"x": pa.array(values).dictionary_encode()}),
    ):
        assert as_text(schema_of(X)) == as_text(declared)


def test_arrow_tables_made_by_polars():
    X = pl.DataFrame({"x": pl.Series(["b", None, "a"], dtype=pl.Categorical)})
    newest = X.to_arrow(compat_level=pl.CompatLevel.newest())
    assert_array_equal(encode(schema_of(X), newest), [[1], [nan], [0]])


def test_to_numpy_gives_the_same_features():
    X = pd.DataFrame(
        {
            "code": pd.Categorical([10, 20, 30]),
            "band": pd.cut([1, 15, 99], [0, 10, 20]),
            "when": pd.to_datetime([1719835200_123456789, None, 0], utc=True).tz_convert(PARIS),
            "wait": pd.to_timedelta([-1, None, 10**9 + 1]),
            "month": pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M"),
            "flag": pd.array([True, None, False]),
            "price": [Decimal("0.1"), None, Decimal(3)],
        }
    )
    schema = schema_of(X)
    assert schema.n_categories.tolist() == [3, 2, 0, 0, 0, 0, 0]
    assert_array_equal(encode(schema, X.to_numpy(), unknown_category="error"), encode(schema, X))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, np.float64, object])
def test_integer_categories_in_any_type(dtype):
    schema = schema_of([[10], [20], [30]], [0])
    assert_array_equal(encode(schema, np.array([[30], [15], [10]], dtype)), [[2], [nan], [0]])


@pytest.mark.parametrize(
    "X", list(every_storage([2**60 + 1, None, 2**60], ["Int64"], [int], [None]))
)
def test_large_integer_categories_stay_apart(X):
    assert_array_equal(encode(schema_of(X, [0]), X), [[1], [nan], [0]])


@pytest.mark.parametrize(
    ("category", "dtype"), [(2**24 + 1, np.float32), (2**60 + 1, np.float64), (0.1, np.float16)]
)
def test_a_rounded_category_is_refused(category, dtype):
    schema = schema_of(np.array([[category], [1]]), [0])
    assert encode(schema, np.array([[1]], dtype)).shape == (1, 1)
    with pytest.raises(DataError, match=f"{category} does not fit the {dtype.__name__}"):
        encode(schema, np.array([[category]], dtype))


@frames
def test_unknown_categories(frame):
    schema = schema_of(frame({"x": ["A", "B", "C"]}))
    assert_array_equal(encode(schema, frame({"x": ["B2", "C"]})), [[nan], [2]])
    assert np.isnan(encode(schema, frame({"x": [None]}), unknown_category="error")).all()
    with pytest.raises(DataError, match=r"column 'x'.*'B2'"):
        encode(schema, frame({"x": ["B2", "C"]}), unknown_category="error")
    with pytest.raises(ParameterError, match="'ignore'"):
        encode(schema, frame({"x": ["C"]}), unknown_category="ignore")


@frames
def test_columns_are_matched_by_name(frame):
    schema = schema_of(frame({"age": [1], "town": [2]}))
    assert encode(schema, frame({"town": [4], "age": [3]})).tolist() == [[3, 4]]
    assert encode(schema, frame({"tags": [[1]], "town": [4], "age": [3]})).tolist() == [[3, 4]]
    assert encode(schema, [[3, 4]]).tolist() == [[3, 4]]
    with pytest.raises(DataError, match=r"lacks .*'town'.*nearest .*'Town'"):
        encode(schema, frame({"age": [3], "Town": [4]}))
    with pytest.raises(DataError, match=r"X has 3 features, but \w+ is expecting 2 features"):
        encode(schema, np.ones((1, 3)))


@frames
@pytest.mark.parametrize(
    ("trained", "arrived", "message"),
    [
        ([1, 2], ["1", "1,234"], "text such as '1,234'.*held numbers"),
        (["01234", "A1234"], [1234, 5], "numbers such as.*held text"),
        ([NOON], ["31.01.2024"], "text.*held datetimes"),
        ([NOON], [1719835200], "numbers.*held datetimes"),
        ([1719835200], [NOON], "datetimes.*held numbers"),
        ([NOON], [NOON.replace(tzinfo=PARIS)], "with a time zone.*without a time zone"),
        ([NOON.replace(tzinfo=PARIS)], [NOON], "without a time zone.*with a time zone"),
    ],
)
def test_a_change_of_kind_is_named(frame, trained, arrived, message):
    schema = schema_of(frame({"x": trained}))
    with pytest.raises(DataError, match=message) as raised:
        encode(schema, frame({"x": arrived}))
    assert "column 'x'" in str(raised.value)


def test_a_column_without_values_may_later_hold_text():
    schema = schema_of(pd.DataFrame({"x": [nan]}))
    assert np.isnan(encode(schema, pd.DataFrame({"x": ["a"]}))).all()


@pytest.mark.parametrize("chosen", [["b"], [1], np.array([1]), ("b", 1), [False, True, False]])
def test_declared_columns_add_to_text_columns(chosen):
    X = pd.DataFrame({"a": [1, 2], "b": [1, 2], "c": ["u", "u"]})
    assert schema_of(X, chosen).n_categories.tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (["carier"], "nearest names to 'carier' are: 'carrier'"),
        (["zzz"], "columns are 'carrier', 'hour'"),
        ("carrier", "must be a list"),
        (1, "must be a list"),
        *[([index], "from 0 to 1") for index in (2, -1, 0.5, True)],
    ],
)
def test_bad_declarations_are_named(chosen, message):
    with pytest.raises(ParameterError, match=message):
        schema_of(pd.DataFrame({"carrier": [1], "hour": [2]}), chosen)


def test_the_limit_on_categories():
    with pytest.raises(DataError, match=r"1,000,001 distinct values in column 0.*1,000,000"):
        schema_of(np.arange(1_000_001)[:, None], [0])


def test_json_and_pickle_round_trips():
    X = pd.DataFrame({"f": [-np.inf, 0.1, np.inf], "t": ["inf", "", "a\0"], "d": NOON, "e": nan})
    schema = schema_of(X, ["f"])
    assert schema.columns[1].categories == ("", "a\0", "inf")
    for copy in schema_from_json(json.loads(as_text(schema))), pickle.loads(pickle.dumps(schema)):
        assert copy == schema
        assert_array_equal(encode(copy, X), encode(schema, X))


@pytest.mark.parametrize(
    "damage",
    [
        {"names": ["a"]},
        {"names": ["a", "a"]},
        {"names": ["a", 1]},
        {"kinds": []},
        {"kinds": ["text", "colour"]},
        {"kinds": ["text", []]},
        {"categories": None},
        {"categories": {}},
        *[{"categories": {"0": values}} for values in (["y", "x"], ["x", "x"], [1], [], "xy")],
        *[{"categories": {"0": ["x"], "1": values}} for values in (["x"], [nan], [None], [[]])],
        {"categories": {"0": ["x"], "2": [1]}},
    ],
)
def test_damaged_json_is_refused(damage):
    whole = schema_to_json(schema_of(pd.DataFrame({"a": ["x"], "b": [1]})))
    with pytest.raises(ValueError, match=r"schema|categories|name"):
        schema_from_json(whole | damage)


def test_large_integers_in_a_list_of_floats_stay_apart():
    assert schema_of([[2**60 + 1, 0.5], [2**60, 0.5]], [0]).n_categories.tolist() == [2, 0]


def test_pandas_types_inside_arrow():
    X = pd.DataFrame(
        {
            "band": pd.cut([1, 15], [0, 10, 20]),
            "month": pd.period_range("2024", periods=2, freq="M"),
        }
    )
    assert schema_of(pa.table(X)) == schema_of(X)
    assert_array_equal(encode(schema_of(X), pa.table(X)), encode(schema_of(X), X))


def test_uuids_are_text():
    key = uuid.UUID(int=7)
    assert schema_of([[key]]) == schema_of([[str(key)]])


def test_another_spelling_is_the_one_category_that_it_can_be():
    towns = ["Oslo", "St Paul", "01234", "us", "US", "Ås"]
    model = hr.BoostingRegressor(n_estimators=1).fit(pd.DataFrame({"town": towns}), range(6)).model_
    typed = ["OSLO", " st paul.", "1234.0", "Us", "US", "A\u030as", "Bergen"]
    wanted = ["Oslo", "St Paul", "01234", None, "US", "Ås", None]
    codes = model.encode(pd.DataFrame({"town": wanted}))
    assert np.isnan(codes[:, 0]).tolist() == [town is None for town in wanted]
    for rows in (pd.DataFrame({"town": typed}), [{"town": town} for town in typed]):
        assert np.array_equal(model.encode(rows), codes, equal_nan=True)

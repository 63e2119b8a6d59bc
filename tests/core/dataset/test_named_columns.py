"""An argument that names columns of X gives what those columns' values give, or a clear error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate

import hedgerow as hr
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.testing import run_ranks
from support import model_bytes

N_ROWS = 120
FEATURES = ["a", "b", "day"]
NAMED = {"sample_weight": "weight", "groups": "patient", "timestamps": "day"}

#: It holds rows out, so that the groups and the times both change the model.
MODEL = hr.BoostingRegressor(
    n_estimators=3, max_depth=2, early_stopping_rounds=2, validation_fraction=0.3
)

LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def visits(seed):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, N_ROWS))
    patient = random.integers(30, size=N_ROWS)
    days = 2 * patient + random.integers(30, size=N_ROWS)
    columns = {
        "patient": [f"p{number}" for number in patient],
        "a": a,
        "y": a + b * b + noise,
        "weight": random.integers(4, size=N_ROWS) * 1.0,
        "b": b,
        "start": noise / 2,
        "day": np.datetime64("2026-01-01", "ms") + days.astype("timedelta64[D]"),
    }
    return pd.DataFrame(columns)


FRAME, LATER = visits(0), visits(1)


def values_of(named, frame=FRAME):
    """Return the arguments with each name replaced by its column. Labels keep their names."""
    return {
        argument: frame[name] if argument == "y" else frame[name].to_numpy()
        for argument, name in named.items()
    }


def fitted(X, model=MODEL, **arguments):
    return model_bytes(clone(model).fit(X, **arguments))


ALL_NAMED = {"y": "y", "base_margin": "start", **NAMED}


@pytest.fixture(scope="module")
def expected():
    return fitted(FRAME[FEATURES], **values_of(ALL_NAMED))


@pytest.mark.parametrize("argument", ["sample_weight", "base_margin", "groups", "timestamps"])
def test_each_argument_changes_the_model_that_the_others_compare(expected, argument):
    assert fitted(FRAME[FEATURES], **values_of(ALL_NAMED) | {argument: None}) != expected


SMALL = {"n_estimators": 2, "max_depth": 2}
GRADES = np.digitize(FRAME["y"], [0.5, 1.5])

#: Each estimator, with the columns of its labels and its further arguments.
TASKS = {
    "regressor": (MODEL, {"y": FRAME["y"]}, {"y": "y"}),
    "two targets": (MODEL, {"y": FRAME["y"], "z": -FRAME["a"]}, {"y": ["z", "y"]}),
    "classifier": (
        hr.BoostingClassifier(**MODEL.get_params()),
        {"y": np.array(["low", "middle", "high"])[GRADES]},
        {"y": "y"},
    ),
    "ranker": (
        hr.BoostingRanker(**MODEL.get_params()),
        {"y": GRADES, "query": FRAME["patient"]},
        {"y": "y", "qid": "query"},
    ),
    "survival": (
        hr.BoostingSurvival(**MODEL.get_params()),
        {"y": GRADES + 1.0, "event": FRAME["a"] < 0.5},
        {"y": ["y", "event"]},
    ),
    "forest regressor": (hr.ForestRegressor(**SMALL), {"y": FRAME["y"]}, {"y": "y"}),
    "forest classifier": (hr.ForestClassifier(**SMALL), {"y": GRADES > 0}, {"y": "y"}),
}


@every_library
@pytest.mark.parametrize("task", TASKS)
def test_fitting_scoring_and_predicting(task, convert):
    model, columns, named = TASKS[task]
    frame, named = FRAME.assign(**columns), named | NAMED
    if "forest" in task:
        frame = frame.drop(columns="start")
    else:
        named |= {"base_margin": "start"}
    values, X, whole = values_of(named, frame), frame[FEATURES], convert(frame)
    by_name, by_value = clone(model).fit(whole, **named), clone(model).fit(X, **values)
    assert list(by_name.feature_names_in_) == FEATURES
    assert model_bytes(by_name) == model_bytes(by_value)

    def results(model, X, arguments):
        labels = {
            name: own for name, own in arguments.items() if name not in ("groups", "timestamps")
        }
        margins = {name: own for name, own in arguments.items() if name == "base_margin"}
        predictions = model.predict(X, **margins).tolist()
        return predictions, model.score(X, **labels), model.evaluate(X, **labels)

    assert results(by_name, whole, named) == results(by_value, X, values)


@every_library
def test_an_evaluation_set(convert):
    names = "y", "weight", "start"
    by_value = [(LATER[FEATURES], *(LATER[name].to_numpy() for name in names))]
    wanted = fitted(FRAME[FEATURES], **values_of(ALL_NAMED), eval_set=by_value)
    assert fitted(convert(FRAME), **ALL_NAMED, eval_set=[(convert(LATER), *names)]) == wanted


@every_library
def test_a_dataset(expected, convert):
    assert fitted(hr.Dataset(convert(FRAME), **ALL_NAMED)) == expected


@every_library
def test_continuing_a_model(convert):
    first = hr.BoostingRegressor(**SMALL).fit(FRAME[FEATURES], FRAME["y"])
    wanted = fitted(FRAME[FEATURES], **values_of(ALL_NAMED), init_model=first)
    assert fitted(convert(FRAME), **ALL_NAMED, init_model=first) == wanted


SCANNED = {"weight": "weight", "base_margin": "start", "groups": "patient", "timestamps": "day"}


@every_library
def test_a_scan_of_frames(expected, convert):
    def batches():
        return (convert(FRAME[start : start + 50]) for start in range(0, N_ROWS, 50))

    assert fitted(hr.Dataset.scan(batches, "y", **SCANNED)) == expected


def test_a_scanned_column_of_times_is_a_feature_unless_it_is_dropped(expected, tmp_path):
    FRAME.to_parquet(file := tmp_path / "visits.parquet")
    without = fitted(FRAME[["a", "b"]], **values_of(ALL_NAMED))
    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        assert fitted(hr.Dataset.scan(file, "y", **SCANNED, cache=cache)) == expected
        assert fitted(hr.Dataset.scan(file, "y", **SCANNED, cache=cache, drop="day")) == without


def curves(X, folds, **arguments):
    found = hr.cv(hr.BoostingRegressor(**SMALL), X, cv=folds, **arguments)
    return {name: own.tolist() for name, own in found.items()}


@every_library
@pytest.mark.parametrize("folds", [3, GroupKFold(3)])
def test_cv(convert, folds):
    wanted = curves(FRAME[FEATURES], folds, **values_of(ALL_NAMED))
    assert curves(convert(FRAME), folds, **ALL_NAMED) == wanted


@every_library
def test_a_splitter_makes_the_folds_that_it_makes_of_the_groups_themselves(convert):
    splitter, frame = GroupKFold(3), FRAME[["a", "y", "patient"]]
    wanted = curves(
        frame[["a"]], list(splitter.split(frame, groups=frame["patient"])), y=frame["y"]
    )
    assert curves(convert(frame), splitter, y="y", groups="patient") == wanted


def test_cv_takes_groups_and_times_in_a_dataset_or_beside_it():
    hints, rows = values_of({"groups": "patient", "timestamps": "day"}), np.arange(110, 10, -1)
    plain, hinted = (hr.Dataset(FRAME[FEATURES], FRAME["y"], **own) for own in ({}, hints))
    assert curves(plain, 3, **hints) == curves(hinted, 3) != curves(plain, 3)
    some = {argument: own[rows] for argument, own in hints.items()}
    assert curves(plain.take(rows), 3, **some) == curves(hinted.take(rows), 3)


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: day.dt.strftime("%Y-%m-%d"),
        lambda day: day.dt.strftime("%Y-%m-%dT%H:%M+01:00").astype("category"),
        lambda day: day.dt.tz_localize("UTC"),
        lambda day: day.dt.date.tolist(),
        lambda day: day.dt.to_period("D"),
        lambda day: day - day.min(),
        lambda day: day.astype("int64"),
        pd.DatetimeIndex,
    ],
)
def test_only_the_order_of_the_times_matters(expected, spell):
    times = {"timestamps": spell(FRAME["day"])}
    assert fitted(FRAME[FEATURES], **values_of(ALL_NAMED) | times) == expected


def on_ranks(by, parts, function):
    """Return what `function` makes of each rank's frame and of its communicator's settings."""
    return run_ranks(
        len(parts),
        lambda ranks: function(parts[ranks.rank], {"communicator": ranks, "data_split": by}),
    )


SPREADS = {
    "one rank has all names": ("column", [["a", "b"], ["day", "patient", "y", "weight", "start"]]),
    "a rank has only names": (
        "column",
        [["y", "patient"], [], ["a", "weight", "b", "start", "day"]],
    ),
    "uneven rows": ("row", [slice(0, 0), slice(0, 1), slice(1, None)]),
}


@every_library
@pytest.mark.parametrize("spread", SPREADS)
def test_ranks(expected, spread, convert):
    by, keys = SPREADS[spread]

    def fit(X, execution):
        model = clone(MODEL).set_params(**execution)
        return fitted(X, model, **ALL_NAMED), fitted(hr.Dataset(X, **ALL_NAMED, **execution))

    assert set(on_ranks(by, [convert(FRAME[key]) for key in keys], fit)) == {(expected, expected)}


def test_a_list_names_columns_on_a_rank_that_has_as_many_rows():
    frame, named = FRAME[["a", "b", "y", "start"]], {"y": ["y", "start"]}

    def fit(X, execution):
        return fitted(X, clone(MODEL).set_params(**execution), **named)

    assert set(on_ranks("row", [frame[:2], frame[2:]], fit)) == {fitted(frame, **named)}


def test_a_list_with_a_text_for_each_row_holds_classes():
    model = hr.BoostingClassifier(**SMALL).fit(FRAME[FEATURES][:3], ["a", "b", "a"])
    assert list(model.classes_) == ["a", "b"]


@pytest.mark.parametrize("argument", ALL_NAMED)
def test_the_index_of_x_in_another_order_is_refused(argument):
    arguments = values_of(ALL_NAMED) | {argument: FRAME[ALL_NAMED[argument]][::-1]}
    with pytest.raises(DataError, match=f"{argument} has the index of X in another order"):
        fitted(FRAME[FEATURES], **arguments)


def test_the_index_is_checked_wherever_labels_are_given():
    X, y, model = FRAME[FEATURES], FRAME["y"][::-1], clone(MODEL).fit(FRAME[FEATURES], FRAME["y"])
    for call in (
        hr.Dataset,
        model.score,
        model.evaluate,
        lambda X, y: hr.cv(MODEL, X, y),
        lambda X, y: fitted(X, y=FRAME["y"], eval_set=[(X, y)]),
    ):
        with pytest.raises(DataError, match="y has the index of X in another order"):
            call(X, y)


@pytest.mark.parametrize(
    "index",
    [
        np.arange(N_ROWS) + 1,
        np.arange(N_ROWS) % 60,
        pd.MultiIndex.from_frame(FRAME[["patient", "day"]]),
        pd.DatetimeIndex(FRAME["day"]),
    ],
    ids=["shifted", "concatenated", "levels", "dates"],
)
def test_rows_with_an_unrelated_index_are_matched_by_position(index):
    X, y = FRAME[FEATURES], FRAME["y"]
    wanted = fitted(X, y=y)
    assert fitted(X, y=y.set_axis(index)) == fitted(X.set_axis(index), y=y) == wanted


@pytest.mark.parametrize("model", [MODEL, hr.ForestRegressor(**SMALL)], ids=["boosting", "forest"])
def test_scikit_learn_routes_groups_to_the_folds_and_to_the_fit(model):
    X, y, groups = FRAME[FEATURES], FRAME["y"], FRAME["patient"]
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            model,
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups, "timestamps": FRAME["day"]},
            return_estimator=True,
            return_indices=True,
        )
    for own, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        some = FRAME.iloc[rows].drop(columns=["weight", "start"])
        assert model_bytes(own) == fitted(some, model, y="y", groups="patient", timestamps="day")


def with_last(name, value):
    column = FRAME[name].copy()
    column.iloc[-1] = value
    return FRAME.assign(**{name: column})


TEXT_DAYS = FRAME["day"].dt.strftime("%Y-%m-%d").tolist()

#: Frames whose fault is in their last row or in all, and what the error must say.
BAD_FRAMES = {
    "no group": (with_last("patient", None), "no groups in row"),
    "NaN group": (FRAME.assign(patient=[*range(N_ROWS - 1), np.nan]), "no groups in row"),
    "NaT": (with_last("day", pd.NaT), "no timestamps in row"),
    "no date": (FRAME.assign(day=[*TEXT_DAYS[:-1], "Monday"]), "timestamps holds .*'Monday'"),
    "one group": (FRAME.assign(patient="p"), "groups has one value"),
    "one time": (FRAME.assign(day=FRAME["day"][0]), "timestamps has one value"),
    "one group with weight": (
        FRAME.assign(weight=FRAME["patient"] == FRAME["patient"][0]),
        "groups has one value",
    ),
    "no such column": (
        FRAME.rename(columns={"patient": "patients"}),
        "groups names the column 'patient'.*'patients'",
    ),
}


def errors_on_ranks(by, parts, arguments_for=lambda X: ALL_NAMED):
    def fit(X, execution):
        with pytest.raises(DataError) as raised:
            fitted(X, clone(MODEL).set_params(**execution), **arguments_for(X))
        return raised

    return on_ranks(by, parts, fit)


@pytest.mark.filterwarnings("ignore:Nearly every row")
@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_bad_groups_and_times_are_refused_everywhere(fault):
    frame, message = BAD_FRAMES[fault]
    for call in (
        lambda: fitted(frame, **ALL_NAMED),
        lambda: fitted(hr.Dataset(frame, **ALL_NAMED)),
        lambda: curves(frame, 3, **ALL_NAMED),
    ):
        with pytest.raises(DataError, match=message):
            call()
    for by in ("row", "column"):
        for raised in errors_on_ranks(by, [hr.shard(frame, rank, 3, by) for rank in range(3)]):
            raised.match(message)


@pytest.mark.parametrize("argument", ["groups", "timestamps"])
@pytest.mark.parametrize("n_values", [None, 19])
def test_a_rank_with_too_few_values_fails_all_ranks(argument, n_values):
    def arguments_for(X):
        count = n_values if len(X) == 20 else len(X)
        return {"y": "y", argument: None if count is None else np.arange(count)}

    for raised in errors_on_ranks("row", [FRAME[:100], FRAME[100:]], arguments_for):
        raised.match(f"{argument} has {n_values or 0} rows .* its 20 rows")


@pytest.mark.parametrize("argument", ["groups", "timestamps"])
def test_ranks_with_the_same_rows_must_have_the_same_values(argument):
    def arguments_for(X):
        return {"y": FRAME["y"], argument: np.arange(N_ROWS) % (5 if "a" in X else 7)}

    for raised in errors_on_ranks("column", [FRAME[["a"]], FRAME[["b"]]], arguments_for):
        raised.match("other groups or times")


def test_an_evaluation_set_under_column_split():
    parts, names = (
        [["y", "a", "patient"], ["b", "weight", "day", "start"]],
        ("y", "weight", "start"),
    )

    def fit(columns, execution):
        model = clone(MODEL).set_params(**execution)
        return fitted(FRAME[columns], model, **ALL_NAMED, eval_set=[(LATER[columns], *names)])

    assert set(on_ranks("column", parts, fit)) == {fit(list(FRAME), {})}


@pytest.mark.parametrize("nothing", [FRAME[:0], FRAME[:0].astype(object), [], np.empty((0, 0))])
def test_a_rank_with_no_rows_needs_no_columns(expected, nothing):
    def fit(X, execution):
        return fitted(X, clone(MODEL).set_params(**execution), **ALL_NAMED)

    assert set(on_ranks("row", [nothing, FRAME], fit)) == {expected}


def test_the_columns_of_a_list_must_be_on_one_rank():
    parts = [FRAME[["a", "y"]], FRAME[["b", "start"]]]
    for raised in errors_on_ranks("column", parts, lambda X: {"y": ["y", "start"]}):
        raised.match("columns that y names must all be on one rank")


@pytest.mark.parametrize("argument", ["groups", "timestamps"])
def test_groups_and_times_are_one_column(argument):
    with pytest.raises(DataError, match=f"{argument} has 120 rows and 2 column"):
        fitted(FRAME, y="y", **{argument: ["weight", "start"]})
    with pytest.raises(ParameterError, match=f"{argument} names 2 columns"):
        hr.Dataset.scan(lambda: [FRAME], "y", **{argument: ["weight", "start"]})


@pytest.mark.parametrize("repeated", ["a", "y"])
@pytest.mark.parametrize("y", ["y", FRAME["y"]], ids=["name", "values"])
def test_a_repeated_name_is_refused(repeated, y):
    names = ["a", "y", repeated]
    message = f"X has several columns named '{repeated}'"
    with pytest.raises(DataError, match=message):
        fitted(pa.table([FRAME[name] for name in names], names), y=y)
    for raised in errors_on_ranks("column", [FRAME[["b"]], FRAME[names]], lambda X: {"y": y}):
        raised.match(message)


def test_an_arrow_record_batch(expected):
    assert fitted(pa.RecordBatch.from_pandas(FRAME), **ALL_NAMED) == expected


def test_a_pickled_model_does_not_hold_the_names_of_the_groups():
    frame = FRAME.assign(patient=("Patient " + FRAME["patient"]).astype("category"))
    assert b"Patient" not in pickle.dumps(clone(MODEL).fit(frame, **ALL_NAMED))


def test_an_array_has_no_names():
    with pytest.raises(DataError, match=r"y names the column 'y'.* Pass a data frame"):
        fitted(FRAME[["a", "y"]].to_numpy(), y="y")


@pytest.mark.parametrize("argument", ["groups", "timestamps"])
def test_too_few_for_the_folds_of_cv(argument):
    with pytest.raises(DataError, match=f"too few .*{argument}, 3, for cv=5"):
        curves(FRAME[FEATURES], 5, y=FRAME["y"], **{argument: np.arange(N_ROWS) % 3})

"""`--groups`, `--timestamps` and `--base-margin` give what the same arguments give in Python."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hedgerow as hr
from hedgerow_io.cli.commands import cli

QUICK = {"n_estimators": 3, "max_depth": 2, "backend": "reference"}
TRAIN = "train data.csv --target y -o m.hrw --set n_estimators=3 --set max_depth=2"
STOPPING = "--set early_stopping_rounds=2"


@pytest.fixture
def table():
    random, rows = np.random.default_rng(0), np.arange(120)
    x, start = random.normal(size=(2, 120)).round(3)
    return pd.DataFrame(
        {
            "x": x,
            "shop": np.array(["007", "7", *"abcdefghijklmnopqr"])[rows // 6],
            "day": np.datetime64("2024-01-01", "us") + (rows // 2).astype("m8[D]"),
            "start": start,
            "y": (x + 3 * start + rows / 30).round(3),
        }
    ).sample(frac=1, random_state=0, ignore_index=True)


def scores(result):
    return pd.read_table(io.StringIO(result.stdout), index_col="metric")


def saved(model):
    model.save("python.hrw")
    return Path("python.hrw").read_bytes()


@pytest.mark.parametrize("path", ["memory", "cache", "large", "parquet"])
@pytest.mark.parametrize(
    ("flags", "arguments", "dropped"),
    [
        ("--groups shop --base-margin start", {"groups": "shop", "base_margin": "start"}, []),
        ("--timestamps day --drop shop", {"timestamps": "day"}, ["shop"]),
        ("--timestamps day --drop day --groups shop", {"groups": "shop"}, ["day"]),
    ],
)
def test_the_model_has_the_bytes_of_the_fit_in_python(
    run, table, monkeypatch, path, flags, arguments, dropped
):
    (table.to_parquet if path == "parquet" else table.to_csv)("data.csv", index=False)
    if path == "large":
        monkeypatch.setattr("hedgerow_io.reading.holding.HELD_BYTES", 0)
        monkeypatch.setattr("hedgerow.interfaces.sources.BATCH_CELLS", 1)
    notes = run(f"{TRAIN} {STOPPING} {flags} {'--cache bins' * (path == 'cache')}").stderr
    model = hr.BoostingRegressor(**QUICK, early_stopping_rounds=2).fit(
        table.drop(columns=["y", *dropped]),
        table.y,
        **arguments | ({"timestamps": table.day} if "day" in dropped else {}),
    )
    assert Path("m.hrw").read_bytes() == saved(model)
    assert f"The rmse is {model.validation_['score']:.4g}, where a constant has" in notes


@pytest.mark.parametrize("more", ["", "--cache bins"])
@pytest.mark.parametrize(
    ("tie", "column", "said"),
    [
        (None, None, "singly and in runs"),
        ("groups", "shop", "groups that were held out whole"),
        ("timestamps", "day", "only on what came before"),
    ],
)
def test_cv_has_the_answer_of_python(run, table, tie, column, said, more):
    table = table[["x", "y", *[column] * bool(tie)]]
    table.to_csv("data.csv", index=False)
    fixed = {"learning_rate": 0.3, "effort": "low"}
    flags = [f"--set={name}={own}" for name, own in fixed.items()]
    result = run(f"{TRAIN} --cv 3 {more}", *flags, *[f"--{tie}={column}"] * bool(tie))
    model, ties = hr.BoostingRegressor(**QUICK, **fixed), {tie: column} if tie else {}
    wanted = hr.cv(model, table.drop(columns="y"), table.y, cv=3, **ties)
    assert scores(result).model["rmse"] == pytest.approx(wanted["test-rmse-mean"][-1], 1e-5)
    assert said in result.stderr


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_holdout_scores_the_latest_rows(run, table, family):
    table.to_csv("data.csv", index=False)
    result = run(f"{TRAIN} --timestamps day --holdout 0.25 --model {family}")
    y = table.sort_values("day").y.to_numpy()
    assert scores(result).baseline["mae"] == pytest.approx(abs(y[90:] - y[:90].mean()).mean(), 1e-5)
    assert "30 rows that are the latest" in result.stderr


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_a_class_that_comes_late_is_scored_once_it_is_known(run, table, family):
    is_new = (table.day >= "2024-02-05") & (table.index % 2 == 0)
    table.assign(y=np.where(is_new, "new", table.x > 0)).to_csv("data.csv", index=False)
    result = run(f"{TRAIN} --timestamps day --cv 2 --model {family}")
    assert f"leave out {(is_new & (table.day < '2024-02-15')).sum()} held-out" in result.stderr
    assert list(scores(result).index) == ["mlogloss", "merror"]


@pytest.mark.parametrize(
    ("flags", "changed", "message"),
    [
        ("--groups shop", {"shop": ["a", "b", "NA"] * 40}, "--groups needs a value in every row"),
        ("--groups shop", {"shop": "a"}, "too few for --groups"),
        ("--groups shop --cv 21", {}, "too few groups, 20, for --cv 21"),
        ("--groups y", {}, "--target and --groups both name 'y'"),
        ("--timestamps day", {"day": [1, 2, None] * 40}, "40 rows, first in data row 3"),
        ("--timestamps day", {"day": ["May", "June"] * 60}, "no date. --timestamps needs"),
        ("--timestamps day", {"day": ["2024-01-01"] * 119 + ["soon"]}, "--timestamps needs"),
        ("--timestamps x --holdout 0.5", {"x": range(120), "y": [0] * 99 + [1] * 21}, "one class"),
        ("--base-margin start", {"start": [1, np.inf] * 60}, "--base-margin needs a value"),
        ("--base-margin shop", {}, "--base-margin needs numbers"),
        ("--base-margin start --base-margin x", {}, "--base-margin has shape"),
        ("--base-margin 0", {"0": 1}, "the number or the column"),
    ],
)
def test_faults_name_the_flag_before_training(run, table, flags, changed, message):
    table.assign(**changed).to_csv("data.csv", index=False)
    assert message in run(f"{TRAIN} {flags}", status=1).stderr
    assert not Path("m.hrw").exists()


@pytest.mark.parametrize("flag", ["--groups", "--timestamps", "--base-margin"])
def test_libsvm_has_no_column_to_name(run, write, flag):
    write("1 0:1\n0 0:2\n", "data.svm")
    assert f"Leave out {flag}" in run(f"train data.svm -o m {flag} a", status=1).stderr


def test_the_advice_on_alike_neighbours_names_the_flags(run):
    random = np.random.default_rng(0)
    visits = random.normal(size=(50, 6)).repeat(8, axis=0) + random.normal(size=(400, 6)) / 100
    frame = pd.DataFrame(visits, columns=list("abcdey"))
    frame.assign(y=frame.a + frame.y / 2).to_csv("data.csv", index=False)
    notes = run("train data.csv --target y -o m.hrw --backend cpu").stderr
    assert "pass --groups COL. If they will be later, pass --timestamps COL." in notes


def test_margins_in_every_command(run, copy, table):
    table = table[["x", "start", "y"]]
    table.to_csv("data.csv", index=False)
    valid = run(f"{TRAIN} --base-margin start --valid {copy('data.csv')}").stdout
    model = hr.load("m.hrw")
    assert run("evaluate m.hrw data.csv --base-margin start").stdout == valid
    wanted = model.evaluate(table[["x"]], table.y, base_margin=table.start)["rmse"]
    assert float(valid.split()[1]) == pytest.approx(wanted, 1e-5)
    for typed, margin in (("start", table.start), ("-1.5", -1.5)):
        found = run(f"predict m.hrw data.csv --base-margin {typed}").stdout.split()[1:]
        wanted = model.predict(table[["x"]], base_margin=margin)
        np.testing.assert_allclose(np.array(found, float), wanted.ravel(), 1e-6)
    for command in ("predict", "evaluate"):
        assert "Pass --base-margin COL" in run(f"{command} m.hrw data.csv", status=1).stderr

    export = ["export", "m.hrw", "-o", "m.json"]
    assert "pass --base-margin 0 to export" in CliRunner().invoke(cli, export).stderr
    assert CliRunner().invoke(cli, [*export, "--base-margin", "0"]).exit_code == 0
    hr.export(model, "python.json", base_margin=0)
    assert Path("m.json").read_bytes() == Path("python.json").read_bytes()


def test_the_baseline_has_the_margins_too(run, table):
    table.to_csv("data.csv", index=False)
    found = scores(run(f"{TRAIN} --base-margin start --timestamps day --holdout 0.25"))
    rest = (table.y - table.start)[table.day.argsort()].to_numpy()
    assert found.baseline["mae"] == pytest.approx(abs(rest[90:] - rest[:90].mean()).mean(), 1e-4)

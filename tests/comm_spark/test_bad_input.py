"""Each mistake gets an error of ours that names its cause and its remedy."""

import shlex
import socket
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyspark.sql import functions as F

import hedgerow as hr
from comm_spark.frames import PLAIN, QUICK, changing_ranks, fit_both
from hedgerow.interfaces import CommunicationError, DataError, ParameterError, PluginError


@pytest.fixture(scope="module")
def plain(frame):
    return frame.select(PLAIN)


@pytest.fixture(scope="module")
def model(plain):
    return hr.BoostingRegressor(**QUICK).fit(plain.toPandas(), "hours")


def test_more_ranks_than_slots(plain):
    with pytest.raises(CommunicationError, match=r"slots for 3 rank.*Lower min_workers"):
        hr.BoostingRegressor(min_workers=3, timeout=4).fit(plain, "hours")
    fit_both(hr.BoostingRegressor(**QUICK, min_workers=2), plain, "hours")


def test_a_default_parallelism_above_the_slots_is_no_fault(spark, plain):
    many = plain.crossJoin(spark.range(0, 50, 1, 1).select()).coalesce(1)
    spark.conf.set("spark.sql.leafNodeDefaultParallelism", "400")
    try:
        fit_both(hr.BoostingRegressor(**QUICK, timeout=30), many, "hours")
    finally:
        spark.conf.unset("spark.sql.leafNodeDefaultParallelism")


@pytest.mark.parametrize(
    "column", ["map(team, 1)", "struct(size)", "parse_json('1')", "make_ym_interval(count)"]
)
def test_a_column_that_cannot_be_read(plain, model, column):
    with pytest.raises(DataError, match=r"'odd' of X has the type .* cannot be read. Drop it"):
        hr.BoostingRegressor().fit(plain.withColumn("odd", F.expr(column)), "hours")
    with pytest.raises(DataError, match="'size' of X has the type"):
        model.predict_frame(plain.withColumn("size", F.expr(column)))


def python_with(folder, version):
    """Return a Python that has our libraries, and that version of Hedgerow or none."""
    if version:
        (folder / f"hedgerow-{version}.dist-info").mkdir()
        metadata = f"Name: hedgerow\nVersion: {version}\n"
        (folder / f"hedgerow-{version}.dist-info/METADATA").write_text(metadata)
    else:
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "hedgerow" not in entry.name:
                (folder / entry.name).symlink_to(entry)
    python, options = folder / "python", "" if version else "-S"
    path, real = shlex.quote(str(folder)), shlex.quote(sys.executable)
    python.write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {real} {options} "$@"\n')
    python.chmod(0o700)
    return str(python)


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "No module named 'hedgerow'"), ("9.9", "it has version 9.9")]
)
def test_an_executor_without_this_hedgerow(
    spark, plain, model, tmp_path, monkeypatch, version, cause
):
    if not hasattr(spark, "sparkContext"):
        pytest.skip("a client of Spark Connect cannot choose the executors' Python")
    monkeypatch.setattr(spark.sparkContext, "pythonExec", python_with(tmp_path, version))
    message = f"lacks Hedgerow {hr.__version__}: {cause}. Install it"
    with pytest.raises(PluginError, match=message):
        hr.BoostingRegressor(timeout=60).fit(plain, "hours")
    with pytest.raises(Exception, match=message):
        model.predict_frame(plain).collect()


@pytest.mark.parametrize("answer", ["refusal", "silence"])
def test_ranks_that_cannot_reach_each_other(plain, monkeypatch, caplog, answer):
    def give_another_port(runner):
        runner._links.own = replace(runner._links.own, port=port)

    fit_both(hr.BoostingRegressor(**QUICK), plain, "hours")
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        if answer == "silence":
            other.listen()
        port, timeout = other.getsockname()[1], 5 if answer == "silence" else None
        changing_ranks(monkeypatch, give_another_port)
        with pytest.raises(CommunicationError, match=r"cannot reach each other.*TCP ports"):
            hr.BoostingRegressor(**QUICK, timeout=timeout, min_workers=2).fit(plain, "hours")
    assert "goes on" not in caplog.text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X, m: m.fit(X, "hour"), DataError, "y names the column 'hour'.*hours"),
        (lambda X, m: m.fit(X), DataError, r"\by\b"),
        (lambda X, m: m.fit(X, X["hours"]), DataError, "y must be the name of a column of X"),
        (lambda X, m: m.fit(X, X.select("hours")), DataError, "y must be the name"),
        (lambda X, m: m.fit(X, "hours", np.ones(900)), DataError, "sample_weight must be the name"),
        (lambda X, m: m.fit(X.select("hours"), "hours"), DataError, "no column of features"),
        (lambda X, m: m.fit(X.where("false"), "hours"), DataError, "X has no rows"),
        (lambda X, m: m.fit(X.select("size", *X.columns), "hours"), DataError, "several columns"),
        (lambda X, m: m.fit(X, "team"), DataError, "team"),
        (lambda X, m: m.fit(X, "hours", "size"), DataError, "weight"),
        (
            lambda X, m: m.fit(X, "hours", eval_set=[(X.drop("size"), "hours")]),
            DataError,
            "lacks the column 'size'",
        ),
        (
            lambda X, m: m.fit(X, "hours", eval_set=[(X.toPandas(), "hours")]),
            DataError,
            "must be a Spark frame too",
        ),
        (
            lambda X, m: m.fit(X.toPandas(), "hours", eval_set=[(X, "hours")]),
            DataError,
            "is a Spark frame",
        ),
        (lambda X, m: m.set_params(workers=["a"]).fit(X, "hours"), ParameterError, "leave workers"),
        (
            lambda X, m: hr.ForestRegressor(gather_trees=False).fit(X, "hours"),
            ParameterError,
            "leave gather_trees=True",
        ),
        (lambda X, m: hr.censored(X["hours"], X["count"]), DataError, "names of two columns"),
        (lambda X, m: hr.cv(m, X, "hours"), ParameterError, "cv runs in one process"),
        (lambda X, m: hr.Dataset(X, "hours"), DataError, "is a Spark frame.*toPandas"),
    ],
)
def test_mistakes_in_a_fit(plain, call, error, message):
    with pytest.raises(error, match=message):
        call(plain, hr.BoostingRegressor(**QUICK))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X, m: m.predict(X), ParameterError, "Use predict_frame"),
        (lambda X, m: m.predict_frame(X.drop("size")), DataError, "lacks 1 of the columns.*size"),
        (lambda X, m: m.predict_frame(X, keep=["key"]), DataError, "keep .* 'key'"),
        (lambda X, m: m.predict_frame(X, keep=["size", "size"]), ParameterError, "twice"),
        (lambda X, m: m.predict_frame(X, proba=True), ParameterError, "needs a classifier"),
        (lambda X, m: m.predict_frame(X, base_margin=np.ones(3)), DataError, "base_margin"),
        (
            lambda X, m: m.predict_frame(X.withColumn("size", F.current_date())).collect(),
            Exception,
            "DataError.*size",
        ),
        (lambda X, m: m.score(X.drop("size"), "hours"), DataError, "lacks 1 of the columns.*size"),
        (lambda X, m: hr.drift(m, X), DataError, "is a Spark frame.*toPandas"),
        (lambda X, m: list(m.model_.predict_batches(X)), DataError, "is a Spark frame"),
        (lambda X, m: hr.report(m, X, "hours"), DataError, "is a Spark frame.*toPandas"),
        (lambda X, m: hr.shap_values(m, X), DataError, "is a Spark frame.*toPandas"),
        (lambda X, m: m.model_.predict(X), DataError, "is a Spark frame.*estimator's"),
        (lambda X, m: m.model_.predict_frame(X), DataError, "predict_frame takes a pandas"),
    ],
)
def test_mistakes_with_a_model(plain, model, call, error, message):
    with pytest.raises(error, match=message):
        call(plain, model)


def test_an_error_in_computing_the_frame_is_sparks_own(plain, caplog):
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        hr.BoostingRegressor().fit(plain.withColumn("size", F.expr("int(team)")), "hours")
    assert "goes on" not in caplog.text

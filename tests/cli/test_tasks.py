"""Ranking, survival and intervals give on the command line what they give in Python."""

import io

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

SETTINGS = "--set n_estimators=3 --set max_depth=2"
QUICK = {"n_estimators": 3, "max_depth": 2}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120, 2)).round(3), columns=["a", "b"])
    return table.assign(
        grade=np.digitize(table.a + random.normal(size=120) / 2, [0, 1]),
        search=random.choice(["007", "7", "tea", "jam", "oats", "figs"], 120),
        days=np.ceil(np.exp(3 - table.a) * random.exponential(size=120)),
        died=random.random(120) < 0.7,
    )


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout), sep=None, engine="python")


def first_metric(result):
    name, value = result.stdout.split()[:2]
    return {name: pytest.approx(float(value), rel=1e-5)}


@pytest.mark.parametrize("more", ["", "--cache bins"])
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_ranking(run, copy, table, name, more):
    own = table.drop(columns=["days", "died"])
    (own.to_csv if name == "data.csv" else own.to_parquet)(name, index=False)
    X = table[["a", "b"]]
    model = hr.BoostingRanker(**QUICK).fit(X, table.grade, qid=table.search)
    wanted = model.evaluate(X, table.grade, qid=table.search)
    line = f"train {name} --target grade --qid search -o model {SETTINGS} {more}"
    assert first_metric(run(line, "--valid", copy(name))) == wanted
    assert first_metric(run(f"evaluate model {name} --qid search")) == wanted
    scores = printed(run(f"predict model {name} --keep search"))
    np.testing.assert_allclose(scores["score"], model.predict(X), 1e-6)
    assert "--qid" in run(f"evaluate model {name}", status=1).output
    ((_, found, baseline, _),) = printed(run(line, "--cv", 3)).to_numpy()
    assert found > baseline + 0.2
    assert "too few queries, 6" in run(line, "--cv", 7, status=1).output


def test_libsvm_with_queries_is_ranked_unless_a_task_is_given(run, copy, write, table):
    qid = table.search.factorize()[0]
    lines = [
        f"{r.grade} qid:{q} 0:{r.a} 1:{r.b}\n" for r, q in zip(table.itertuples(), qid, strict=True)
    ]
    write("".join(lines), "data.svm")
    X = table[["a", "b"]].to_numpy()
    wanted = (
        hr.BoostingRanker(**QUICK).fit(X, table.grade, qid=qid).evaluate(X, table.grade, qid=qid)
    )
    assert (
        first_metric(run(f"train data.svm --valid {copy('data.svm')} -o model {SETTINGS}"))
        == wanted
    )
    assert first_metric(run("evaluate model data.svm")) == wanted
    run(f"train data.svm --task regression -o model {SETTINGS}")
    assert isinstance(hr.load("model"), hr.BoostingRegressor)
    write("".join(lines) + "\n# qid:1\n1 0:1 1:2\n", "data.svm")
    assert "no qid in row 120" in run("train data.svm -o model", status=1).output


@pytest.mark.parametrize("more", ["", "--cache bins"])
@pytest.mark.parametrize("kind", [bool, int])
def test_survival(run, copy, table, kind, more):
    table[["a", "b", "died", "days"]].astype({"died": kind}).to_csv("data.csv", index=False)
    X, y = table[["a", "b"]], hr.censored(table.days, table.died)
    model, columns = hr.BoostingSurvival(**QUICK).fit(X, y), "--time days --event died"
    line = f"train data.csv {columns} -o model {SETTINGS} {more}"
    assert first_metric(run(line, "--valid", copy("data.csv"))) == model.evaluate(X, y)
    assert first_metric(run(f"evaluate model data.csv {columns}")) == model.evaluate(X, y)
    risks = printed(run("predict model data.csv --keep days"))["risk"]
    np.testing.assert_allclose(risks, model.predict(X), 1e-6)
    scores = printed(run(line, "--holdout", 0.3)).set_index("metric")
    assert scores.model["concordance"] > scores.baseline["concordance"] == 0.5


def test_spreads_have_their_own_column(run, table):
    table[["a", "b", "days"]].to_csv("data.csv", index=False)
    run(
        f"train data.csv --target days --set objective=reg:normal --holdout 0.2 -o model {SETTINGS}"
    )
    found = printed(run("predict model data.csv"))
    wanted = hr.load("model").predict(table[["a", "b"]], return_std=True)
    np.testing.assert_allclose(found[["days", "days_std"]], np.column_stack(wanted), 1e-6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time days", "--event"),
        ("--time days --event died --target grade", "no --target"),
        ("--time days --event days", "both name"),
        ("--time a --event died", "time in row 2 is -"),
        ("--time days --event grade", "event in row"),
        ("--time days --event died --model forest", "forest cannot do survival"),
        ("--target grade --set objective=rank:map", "--qid"),
        ("--target grade --qid search --task regression", "--qid is for ranking"),
    ],
)
def test_flags_that_do_not_go_together(run, table, flags, message):
    table.assign(a=np.where(table.index == 2, -1, 1)).to_csv("data.csv", index=False)
    assert message in run(f"train data.csv -o model {flags}", status=1).output

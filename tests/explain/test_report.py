"""`report` as a whole: every task, the verdict, bad input, and the page in a browser."""

import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import hedgerow as hr
from explain.report_pages import Page, doubted, pictures, table
from hedgerow.interfaces import DataError, ParameterError
from hedgerow_explain.reporting import sample
from hedgerow_explain.reporting.pictures import BLUE
from real_tables import penguins_file

SMALL = {"n_estimators": 15, "learning_rate": 0.3, "max_depth": 3, "effort": "low"}
random = np.random.default_rng(0)
X = pd.DataFrame({"size": random.normal(size=1200), "city": random.choice(["Oslo", "Rome"], 1200)})
y = (X["size"] + (X["city"] == "Oslo") + random.normal(size=1200) / 2).to_numpy()
OLD, NEW = slice(600), slice(600, None)
GRADES, MANY = np.digitize(y, [0, 1]), y[:, None] + random.normal(size=(1200, 30))
TIMES = hr.censored(np.exp(-y), random.random(1200) < 0.7)


def regressor(**more):
    return hr.BoostingRegressor(**SMALL | more)


def classifier(**more):
    return hr.BoostingClassifier(**SMALL | more)


#: The estimator, its labels, other arguments of `fit` and `report`, and a picture that it gets.
TASKS = {
    "binary": (classifier(), y > 0, {}, "What would another threshold do?"),
    "multiclass": (classifier(), GRADES, {}, "Which classes are mixed up?"),
    "multilabel": (classifier(), MANY > 0, {}, "How well is each label found?"),
    "regression": (regressor(), y, {"sample_weight": GRADES}, "Size of the errors"),
    "many targets": (regressor(), np.where(MANY > 3, np.nan, MANY), {}, "size"),
    "quantiles": (
        regressor(objective="reg:quantileerror", quantile_alpha=[0.9, 0.1]),
        y,
        {},
        "Does the 80% interval hold for all rows?",
    ),
    "normal": (regressor(objective="reg:normal"), y, {}, "Do the quantiles hold?"),
    "counts": (regressor(objective="count:poisson"), GRADES, {"base_margin": y / 9}, "size"),
    "ranking": (
        hr.BoostingRanker(**SMALL),
        GRADES,
        {"qid": np.arange(1200) // 10},
        "Are the better rows at the top?",
    ),
    "cox": (hr.BoostingSurvival(**SMALL), TIMES, {}, "Do high risks have their events sooner?"),
    "aft": (
        hr.BoostingSurvival(objective="survival:aft", **SMALL),
        TIMES,
        {},
        "Can the chances be trusted?",
    ),
    "forest": (hr.ForestClassifier(n_estimators=20, max_depth=4), GRADES, {}, "city"),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_task_with_labels_without_them_and_without_rows(task):
    model, labels, arguments, picture = TASKS[task]
    old, new = ({name: own[rows] for name, own in arguments.items()} for rows in (OLD, NEW))
    model.fit(X[OLD], labels[OLD], **old)
    report = hr.report(model, X[NEW], labels[NEW], **new)
    assert picture in pictures(report)
    assert "On the given rows it beats a constant" in report.verdict.headline
    names, shown, *_ = zip(*table(report, "Scores"), strict=True)
    scores = model.evaluate(X[NEW], labels[NEW], metrics=list(names), **new)
    assert list(map(float, shown)) == pytest.approx(list(scores.values()), rel=1e-3)

    new.pop("sample_weight", None)
    unlabelled, bare = hr.report(model, X[NEW], **new), hr.report(model.model_)
    assert "size" in pictures(unlabelled)
    assert not unlabelled.verdict.given
    assert table(bare, "Columns")[0][0] == "size"
    for own in report, unlabelled, bare:
        assert not re.search(r"\b(nan|inf)\b", " ".join(Page(own._repr_html_()).texts))


@pytest.fixture(scope="module")
def tuned():
    return hr.BoostingRegressor().fit(X[OLD], y[OLD])


def test_the_verdict_has_the_fit_s_own_score_whatever_rows_are_given(tuned):
    for rows in OLD, NEW:
        report = hr.report(tuned, X[rows], y[rows])
        held_out, found = report.verdict.held_out, tuned.validation_
        assert (held_out.model, held_out.constant) == (found["score"], found["baseline"])
        assert str(report).startswith("On held-out rows, the model beats a constant.\nThe rmse is")
    assert report.verdict.doubts == []


def test_training_rows_are_not_taken_for_new_ones():
    wide = np.random.default_rng(1).normal(size=(1200, 8))
    labels = wide[:, 0] + y
    forest = hr.ForestRegressor(n_estimators=30, oob_score=True).fit(wide[:900], labels[:900])
    for rows, are_seen in (slice(900), True), (slice(None), True), (slice(900, None), False):
        report = hr.report(forest, wide[rows], labels[rows])
        assert report.verdict.held_out.model == forest.oob_score_
        assert doubted(report, "seem to be the training rows") == are_seen
        assert report.verdict.given[0].title.endswith("training rows") == are_seen
    # So few of them match no counts, but their score gives them away.
    assert doubted(hr.report(forest, wide[:150], labels[:150]), "may be training rows")
    unscored = regressor().fit(X[OLD], y[OLD])
    assert (
        hr.report(unscored, X[OLD], y[OLD]).verdict.headline == "The model has no held-out score."
    )


def test_a_large_training_table_is_told_from_another_of_its_size(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 1000)
    rows = np.random.default_rng(1).normal(size=(6000, 1))
    halves, labels = np.split(rows, 2), np.split(rows[:, 0] + np.resize(y, 6000), 2)
    model = regressor(n_estimators=1).fit(halves[0], labels[0])
    found = [
        doubted(hr.report(model, *own), "training rows") for own in zip(halves, labels, strict=True)
    ]
    assert found == [True, False]
    model.set_params(early_stopping_rounds=1).fit(halves[0], labels[0])
    assert doubted(hr.report(model, halves[0], labels[0]), "seem to be the training rows")


def test_what_is_suspect_is_said(tuned):
    noise = hr.BoostingRegressor().fit(X[OLD], y[NEW])
    assert "does not clearly beat" in hr.report(noise).verdict.headline
    with pytest.warns(UserWarning, match="perfectly"):
        leaking = classifier().fit(X.assign(refund=y > 0), y > 0)
    assert doubted(hr.report(leaking), "'refund' alone predicts")

    shifted = hr.report(tuned, X[NEW].assign(size=X["size"] * 100), y[NEW] + 2)
    assert doubted(shifted, "differ from the training rows in size.")
    assert doubted(shifted, "score much worse")
    assert doubted(shifted, "are too low")

    is_rare = np.random.default_rng(1).random(1200) < 0.04 * (1 + (y > 1))
    timid = classifier(max_depth=1).fit(X[OLD], is_rare[OLD])
    assert doubted(hr.report(timid, X[NEW], is_rare[NEW]), "catches only 0.0%")
    eager = classifier(max_depth=1, class_weight="balanced").fit(X[OLD], is_rare[OLD])
    assert doubted(hr.report(eager, X[NEW], is_rare[NEW]), "Do not read them as probabilities")


def test_a_real_table_with_dates_and_text():
    birds = pd.read_csv(penguins_file("penguins-raw.csv"), parse_dates=["Date Egg"])
    birds = birds[["Date Egg", "Species", "Comments", "Body Mass (g)"]].dropna(
        subset="Body Mass (g)"
    )
    model = regressor().fit(birds, "Body Mass (g)")
    drawn = pictures(hr.report(model, birds, "Body Mass (g)"))
    assert any(text.startswith("Gentoo penguin") for text in drawn["Species"])
    assert any(re.fullmatch(r"2007-11-\d\d", text) for text in drawn["Date Egg"])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((X[:0], GRADES[:0]), DataError, "no rows"),
        ((X[GRADES == 1], GRADES[GRADES == 1]), DataError, "only one class, 1"),
        ((X.rename(columns={"size": "area"}), GRADES), DataError, "lacks .* 'size'"),
        ((X, GRADES[:5]), DataError, "1,200 rows, and y has 5"),
        ((X, GRADES + 1), DataError, "training did not see: 3"),
        ((X, "grade"), DataError, "names the column 'grade'"),
        ((None, GRADES), ParameterError, "pass X"),
        ((X, None, y), ParameterError, "needs y"),
    ],
)
def test_bad_input(arguments, error, words):
    with pytest.raises(error, match=words):
        hr.report(classifier(n_estimators=1).fit(X, GRADES), *arguments)


def test_without_matplotlib_it_says_what_to_install(tuned, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        hr.report(tuned)


def test_many_rows_are_sampled_alike_from_any_container(monkeypatch):
    monkeypatch.setattr(sample, "_LEAST_ROWS", 300)
    monkeypatch.setattr(sample, "_MOST_ROWS", 300)
    frame = X[["size"]].assign(y=y, weight=GRADES + 1.0)
    named, plain = regressor().fit(frame[["size"]], y), regressor().fit(X[["size"]].to_numpy(), y)
    reports = [
        hr.report(named, frame, list(y), frame["weight"]),
        hr.report(named, pl.from_pandas(frame), "y", "weight"),
        hr.report(named, pa.table(frame), ["y"], pa.array(frame["weight"])),
        hr.report(plain, scipy.sparse.coo_array(X[["size"]]), y, GRADES + 1.0),
    ]
    assert "a random 300 of 1,200 labelled rows" in reports[0].subtitle
    first, *others = (table(own, "Scores on 300 of the 1,200 rows") for own in reports)
    assert others == [first] * 3
    with pytest.raises(DataError, match="1,200 rows, but y has 5"):
        hr.report(named, frame, y[:5])
    with pytest.raises(DataError, match="another order"):
        hr.report(named, frame, frame["y"][::-1])

    ranker = hr.BoostingRanker(**SMALL).fit(
        searches := X.assign(q=np.arange(1200) % 100), GRADES, qid="q"
    )
    assert "are in 25 queries" in hr.report(ranker, searches, GRADES).chapters[0].text


NAMES = [
    "$a^$ and $b$",
    "<script>x()</script>",
    "_under",
    "東京 مرحبا",
    "{{ 7 * 7 }}",
    "\0\n" * 200,
]


@pytest.fixture(scope="module")
def awkward():
    """A binary model and its rows, whose names, categories and classes invite a misreading."""
    codes = np.random.default_rng(0).integers(0, 6, (3, 1200))
    frame = pd.DataFrame({NAMES[0]: y, NAMES[1]: np.array(NAMES, object)[codes[0]]})
    frame[NAMES[3]] = np.where(codes[1] < 3, NAMES[2], NAMES[0])
    is_second = y * (codes[1] - 2.5) + codes[0] + codes[2] > 5
    labels = pd.Series(np.where(is_second, NAMES[2], NAMES[1]), name="</title><i>")
    return classifier().fit(frame, labels), frame, labels


def test_users_text_stays_text(awkward, tmp_path):
    (report := hr.report(*awkward)).save(tmp_path / "report.html")
    for html in (tmp_path / "report.html").read_text("utf-8"), report._repr_html_():
        page = Page(html)
        assert not page.tags & {"script", "i"}
        assert {NAMES[0], NAMES[1], NAMES[3], "Report on a model: </title><i>"} <= set(page.texts)
        assert page.addresses
        assert all(address.startswith("data:") for address in page.addresses)
    drawn = pictures(report)
    assert NAMES[0] in drawn[NAMES[0]]
    assert set(NAMES[:5]) <= set(drawn[NAMES[1]])
    assert NAMES[2] in drawn[f"{NAMES[0]}, by {NAMES[3]}"]  # A legend must not drop it.


def test_the_user_s_matplotlib_settings_neither_matter_nor_change(tuned):
    usual = hr.report(tuned, X[NEW])._repr_html_()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert hr.report(tuned, X[NEW])._repr_html_() == usual
        assert matplotlib.rcParams["font.size"] == 30


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_draws_the_page(awkward, tmp_path):
    hr.report(*awkward).save(path := tmp_path / "report.html")
    flags = [
        "--headless",
        "--no-sandbox",  # With its sandbox it does not start as root, or in most containers.
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--screenshot={tmp_path / 'page.png'}",
        "--window-size=1200,2000",
        "--dump-dom",
    ]
    done = subprocess.run(
        ["chromium", *flags, path.as_uri()], capture_output=True, check=True, timeout=300
    )
    page = Page(done.stdout.decode())
    assert NAMES[1] in page.texts
    assert "script" not in page.tags
    assert b"CONSOLE" not in done.stderr  # It would log anything that the page was refused.
    # Only the pictures have this colour.
    distances = np.abs(imread(tmp_path / "page.png")[..., :3] - to_rgb(BLUE)).max(axis=2)
    assert (distances < 0.05).sum() > 100

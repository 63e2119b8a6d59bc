"""`hedgerow report`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

SMALL = "--set n_estimators=5 --set learning_rate=0.3 --set max_depth=2 --set effort=low"


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    size = random.uniform(1, 9, 200).round(2)
    rows = pd.DataFrame({"size": size, "days": (size + random.random(200)).round()})
    rows["sold"], rows["search"] = random.integers(0, 2, 200), np.arange(200) // 10
    rows.to_csv("data.csv", index=False)
    rows[["size"]].to_csv("new.csv", index=False)
    return rows


def test_the_page_is_the_library_s_with_labels_without_them_and_without_data(run, rows):
    run(f"train data.csv --target days --drop sold --drop search -o m.hrw {SMALL}")
    for data, arguments in ("data.csv", (rows, "days")), ("new.csv", (rows,)), ("", ()):
        result = run(f"report m.hrw {data} -o page.html")
        (report := hr.report(hr.Model.load("m.hrw"), *arguments)).save("expected.html")
        assert Path("page.html").read_bytes() == Path("expected.html").read_bytes()
        assert str(report) in result.stderr
        assert ("made without labels" in result.stderr) == (data == "new.csv")


@pytest.mark.parametrize(
    ("roles", "words"),
    [
        ("--time days --event sold --weight size", "Survival by group of risk"),
        ("--target days --qid search", "are in 20 queries"),
        ("--target days --base-margin sold", "best constant"),
    ],
)
def test_columns_with_roles(run, rows, roles, words):
    run(f"train data.csv {roles} -o m.hrw {SMALL}")
    run(f"report m.hrw data.csv {roles} -o page.html")
    assert words in Path("page.html").read_text("utf-8")


def test_a_refusal_names_the_cause_and_loses_nothing(run, rows, monkeypatch):
    run(f"train data.csv --target sold --drop days --drop search -o m.hrw {SMALL}")
    rows[:0].to_csv("empty.csv", index=False)
    rows[rows["sold"] == 1].to_csv("ones.csv", index=False)
    rows.drop(columns="size").to_csv("other.csv", index=False)
    Path("page.html").write_text("kept")
    for more, status, words in [
        ("empty.csv", 1, "no data rows"),
        ("ones.csv", 1, "only one class"),
        ("other.csv", 1, "no column 'size'"),
        ("new.csv --target sold", 1, "no column 'sold'"),
        ("--weight days", 2, "--weight needs DATA"),
    ]:
        assert words in run(f"report m.hrw {more} -o page.html", status=status).stderr
    assert "input" in run("report m.hrw data.csv -o data.csv", status=1).stderr
    monkeypatch.setitem(sys.modules, "matplotlib.style", None)
    assert "pip install matplotlib" in run("report m.hrw -o page.html", status=1).stderr
    assert Path("page.html").read_text() == "kept"

"""The `drift` command."""

import io

import pandas as pd
import pytest

from support import mixed_table

X, Y = mixed_table(2000, 1)


@pytest.fixture(autouse=True)
def _model(_in_an_empty_folder, run):
    X[:1000].assign(y=Y[:1000, 0]).to_csv("train.csv", index=False)
    run("train train.csv --target y -o m.hrw --set n_estimators=3 --set max_depth=2")


def test_like_rows_pass(run):
    X[1000:].to_csv("new.csv", index=False)
    result = run("drift m.hrw new.csv")
    assert "In 1,000 rows, none of 7 columns drifted." in result.stderr
    assert "The predicted y has a mean of" in result.stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_drift_is_named_and_has_its_own_status(run, suffix):
    changed = X[1000:].assign(smooth=X.smooth * 100, few=X.few.replace("a", "=1+1"))
    getattr(changed, f"to_{suffix}")(f"new.{suffix}", index=False)
    found = pd.read_csv(io.StringIO(run(f"drift m.hrw new.{suffix}", status=3).stdout))
    assert found.drifted.tolist() == [True] * 2 + [False] * 5
    words = dict(zip(found.column, found.change, strict=True))
    assert "another unit" in words["smooth"]
    assert "new categories: '=1+1'" in words["few"]


def test_other_columns_and_no_rows_are_errors(run):
    X.drop(columns="few").to_csv("other.csv", index=False)
    assert "'few'" in run("drift m.hrw other.csv", status=1).stderr
    X[:0].to_csv("empty.csv", index=False)
    assert "no rows" in run("drift m.hrw empty.csv", status=1).stderr

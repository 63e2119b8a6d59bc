"""`train --holdout` and `--cv`, and the warnings about columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hedgerow as hr
from hedgerow.toolkit.fitting import Recipe
from real_tables import penguins_file

QUICK = "-o m.hrw --set n_estimators=3 --set max_depth=2"
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RANDOM.normal(size=100).round(3), "w": RANDOM.integers(1, 4, 100)})
NUMBERS = (FRAME.x * 3 + RANDOM.normal(size=100)).round(3)
CLASSES = np.where(NUMBERS > 2, "high", "low")


def table_of(result):
    header, *lines = (line.split("\t") for line in result.stdout.splitlines())
    return {name: dict(zip(header[1:], map(float, own), strict=True)) for name, *own in lines}


@pytest.mark.parametrize(
    ("option", "share", "folds"), [("--holdout 0.25", 0.25, None), ("--cv 3", None, 3)]
)
def test_scores_are_those_of_fits_on_the_other_rows(run, write, option, share, folds):
    write(FRAME.assign(y=NUMBERS).to_csv(index=False))
    found = table_of(run(f"train data.csv --target y --weight w {QUICK} {option}"))["rmse"]
    model, scores = hr.BoostingRegressor(n_estimators=3, max_depth=2), []
    held_out = Recipe(type(model).__name__, model.get_params()).held_out_parts(
        {"X": FRAME[["x"]], "y": NUMBERS, "sample_weight": FRAME.w}
    )
    positions = [held_out.share(share, "")] if share else held_out.folds(folds, "")
    parts = [FRAME.index.isin(test) for _, test in positions]
    assert np.sum(parts) == (25 if share else 100)
    assert np.sum(parts, axis=0).max() == 1
    for part in parts:
        model.fit(FRAME[["x"]][~part], NUMBERS[~part], FRAME.w[~part])
        mean = np.full(part.sum(), np.average(NUMBERS[~part], weights=FRAME.w[~part]))
        scores.append(
            [
                metrics.root_mean_squared_error(NUMBERS[part], own, sample_weight=FRAME.w[part])
                for own in (model.predict(FRAME[["x"]][part]), mean)
            ]
        )
    assert [found["model"], found["baseline"]] == pytest.approx(np.mean(scores, axis=0), 1e-5)
    assert ("model_std" in found) == bool(folds)

    scored = Path("m.hrw").read_bytes()
    run(f"train data.csv --target y --weight w {QUICK}")
    assert Path("m.hrw").read_bytes() == scored


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_the_baseline_predicts_the_commonest_class(run, write, family):
    frame = FRAME[:80]  # Too few rows for runs, so every fold has the same share of each class.
    write(frame.assign(y=np.where(frame.x.rank(method="first") > 64, "a", "b")).to_csv(index=False))
    found = table_of(run(f"train data.csv --target y --model {family} {QUICK} --cv 4"))
    assert found["error"]["baseline"] == 0.2
    assert found["auc"]["baseline"] == 0.5 < found["auc"]["model"]
    assert found["logloss"]["baseline"] == pytest.approx(
        -0.2 * np.log(0.2) - 0.8 * np.log(0.8), 1e-5
    )


@pytest.mark.parametrize("option", ["--holdout 0.9", "--cv 5"])
def test_rare_classes_and_categories_a_cache_and_a_checkpoint(run, write, option):
    frame = FRAME.assign(y=["once", "twice", "twice", *CLASSES[3:]], c=["new", *"abc" * 33])
    write(frame.to_csv(index=False))
    more = "--cache bins --set checkpoint=saved --set unknown_category=error"
    assert "merror" in table_of(run(f"train data.csv --target y {QUICK} {option} {more}"))


def test_quantiles_of_several_targets_and_sparse_rows(run, write):
    write(FRAME.assign(y=NUMBERS).to_csv(index=False))
    quantiles = "--set objective=reg:quantileerror --set quantile_alpha=0.1,0.9"
    found = table_of(run(f"train data.csv --target y --target w {QUICK} {quantiles} --cv 2"))
    assert found["quantile"]["model"] < found["quantile"]["baseline"]
    write("".join(f"{y} 1:{x}\n" for x, y in zip(FRAME.x, NUMBERS, strict=True)), "data.svm")
    found = table_of(run(f"train data.svm {QUICK} --holdout 0.3"))
    assert found["rmse"]["model"] < found["rmse"]["baseline"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--cv 101", 1, "too few rows, 100, for --cv 101"),
        ("--holdout 0.001", 1, "too few rows"),
        ("--holdout nan", 1, "too few rows"),
        ("--holdout 20", 2, "0<x<1"),
        ("--holdout 0.2 --cv 3", 2, "only one of"),
    ],
)
def test_bad_options_stop_before_the_fit(run, write, options, status, message):
    write(FRAME.assign(y=NUMBERS).to_csv(index=False))
    assert message in run(f"train data.csv --target y {QUICK} {options}", status=status).stderr
    assert not Path("m.hrw").exists()


def test_train_warns_of_the_penguins_leaks_and_of_nothing_in_the_tidy_table(run):
    assert "Warning" not in run(f"train {penguins_file()} --target species {QUICK}").stderr
    frame = pd.read_csv(penguins_file())
    frame.assign(id=frame.index + 1, kind=frame.species.str[0]).to_csv("data.csv", index=False)
    notes = run(f"train data.csv --target species {QUICK}").stderr
    assert "pass --drop id, and give predict --keep id" in notes
    assert "'kind' alone predicts 'species' perfectly" in notes


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_a_chosen_threshold_is_told_and_used(run, write, family):
    write(FRAME.assign(y=(NUMBERS > 4).astype(int)).to_csv(index=False))
    told = run(f"train data.csv --target y --model {family} {QUICK} --set threshold=f1").stderr
    model = hr.Model.load("m.hrw")
    assert f"the best f1 on held-out rows is {model.threshold:.4g}." in told
    expected = model.predict_proba(FRAME)[:, 1] > model.threshold
    assert run("predict m.hrw data.csv").stdout.split()[1:] == [str(int(own)) for own in expected]
    error = float(run("evaluate m.hrw data.csv --metric error").stdout.split()[1])
    assert error == pytest.approx((expected != (NUMBERS > 4)).mean())

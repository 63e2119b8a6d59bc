"""The models in `saved_models`, which every later release must open, and their predictions.

``python tests/model_archive.py`` adds those that are lacking in the folder of the current format
version. Once a release has shipped a file, it is never made again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import hedgerow as hr
from hedgerow._model.file import FORMAT_VERSION
from support import remember_missing_markers

TESTS = Path(__file__).parent
ARCHIVE = TESTS / "saved_models"


def path_of(name):
    return ARCHIVE / f"format-{FORMAT_VERSION}" / f"{name}.hrw"


def table(rows):
    """From arithmetic alone, since a library's random numbers may change between its releases."""
    rows = np.array(rows)
    return pd.DataFrame(
        {
            "size": np.where(rows % 7 == 3, np.nan, (rows * 37 % 101 - 50) / 8),
            "colour": np.array(["red", "green", "bleu clair é", None])[rows * 5 % 23 % 4],
            "shop": [f"shop {row * 13 % (71 + 9 * (row >= 400))}" for row in rows],
            "code": rows * 3 % 17 % 5 * 10,
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rows * 29 % 97, "D"),
        }
    )


def with_texts(frame):
    """Return the table with free text, a number and a date as text, and a date with a zone."""
    moods, days = ["très bon", "so bad!", "注文", "fine"], pd.to_timedelta(frame.code * 19, "D")
    paid = frame.when + days + pd.to_timedelta(frame["size"], "h")
    return frame.assign(
        note=frame.shop + " was " + [moods[code % 4] for code in frame.code // 10],
        price=frame["size"].map("{:.2f} €".format).str.replace(".", ","),
        due=(frame.when + 2 * days).dt.strftime("%d/%m/%Y"),
        paid=paid.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    )


def rows_for(name):
    """Rows that training did not see, with some categories that it did not see either."""
    frame = table(range(400, 412))
    if name == "boosting-derived":
        return with_texts(frame)
    if not name.startswith("imported"):
        return frame
    codes = [frame["size"], frame.code // 10, frame.code // 20]
    return np.column_stack(codes if name == "imported" else [*codes, frame.code % 20])


def answers(model, X):
    """What must never change, as JSON values."""
    found = {"predict": model.predict(X), "apply": model.apply(X)}
    if is_classifier(model):
        found["predict_proba"] = model.predict_proba(X)
    if isinstance(model, hr.BoostingSurvival):
        found["predict_survival"] = model.predict_survival(X, [1, 5])
    if model.get_params().get("objective") == "reg:normal":
        found["spreads"] = model.predict(X, return_std=True)[1]
    return {method: values.tolist() for method, values in found.items()}


def fits():
    X = table(range(400))
    shop, late = X.shop.str[5:].astype(int), X.when > "2024-02-15"
    first = X["size"].fillna(5) / 3 + 3 * (shop % 3 == 0) + 2 * late + (X.code == 20)
    Y = pd.DataFrame({"sales": 1e4 + 100 * first, "returns": (X.colour == "red") - first / 9})
    labels = {
        "binary": np.where(first > 2, "yes", "no"),
        "multiclass": np.digitize(first, [1, 3]) + 1,
        "multilabel": pd.DataFrame({"large": first > 2, "late": late, "third": shop % 3 == 0}),
    }
    small = {"n_estimators": 3, "max_depth": 3, "categorical_features": ["code"]}

    def boosted(y, **parameters):
        return hr.BoostingRegressor(**small, **parameters).fit(X, y)

    stopping = hr.BoostingRegressor(**small | {"n_estimators": 9}, early_stopping_rounds=2)
    yield "boosting-stopped-early", stopping.fit(X, first, eval_set=[(X, -first)])
    yield "boosting-regression", boosted(Y, monotone_constraints={"size": [1, -1]})
    yield "boosting-one-output-per-tree", boosted(Y, multi_strategy="one_output_per_tree")
    yield "boosting-quantiles", boosted(Y, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])
    yield "boosting-tweedie", boosted(first.abs(), objective="reg:tweedie")
    yield "forest-regression", hr.ForestRegressor(**small, oob_score=True).fit(X, Y)
    for task, y in labels.items():
        yield f"boosting-{task}", hr.BoostingClassifier(**small).fit(X, y, eval_set=[(X, y)])
        yield f"forest-{task}", hr.ForestClassifier(**small).fit(X, y)
    yield "boosting-normal", boosted(Y, objective="reg:normal")
    yield "ranker", hr.BoostingRanker(**small).fit(X, labels["multiclass"], qid=np.arange(400) % 9)
    times = hr.censored((first - 9).abs().round(), shop % 4 > 0)
    for name in ("cox", "aft"):
        model = hr.BoostingSurvival(**small, objective=f"survival:{name}")
        yield f"survival-{name}", model.fit(X, times)
    remember_missing_markers(marked := boosted(first), ["-", str(rows_for("")["size"][0])])
    yield "boosting-missing-markers", marked
    wide = with_texts(X)
    trend = Y.assign(late=wide.paid.dt.hour.fillna(0) + wide.when.dt.day_of_week, code=X.code)
    columns = wide.columns.drop(["size", "code", "shop"])
    yield "boosting-derived", hr.BoostingRegressor(n_estimators=4).fit(wide[columns], trend)
    yield "imported", hr.from_xgboost(TESTS / "interop/xgboost_files/1.7.6-codes.json")
    yield "imported-lightgbm", hr.from_lightgbm(TESTS / "interop/lightgbm_files/3.3.5-forest.txt")


if __name__ == "__main__":
    for name, model in fits():
        if not (path := path_of(name)).exists():
            path.parent.mkdir(exist_ok=True)
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model, rows_for(name))) + "\n")

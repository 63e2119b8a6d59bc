"""Scripts for LightGBM and XGBoost, changed only as the errors say; `translate` on real data."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold

import hedgerow as hr
from real_tables import data_folder, penguins_file

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost", minversion="3.4")

SCRIPTS = Path(__file__).with_name("scripts")
BEST_FIRST = "grow_policy='lossguide', max_depth=None"


def write(old, new):
    """An edit whose new text is, to the letter, in the error."""
    return new.rstrip(","), old, new


def drop(old):
    name = re.search(r"\w+", old)[0]
    return f"{name}: Leave it out", old, ""


def entry(old, name, value):
    """In a dict of settings."""
    return f"{name}={value}", old, f'"{name}": {value}'


#: For each script, the errors in turn. For each error: what it must say, and the edit that says.
EDITS = {
    "lightgbm_classifier": [
        [write("LGBMClassifier", "BoostingClassifier")],
        [
            drop('boosting_type="gbdt",'),
            write("num_leaves=15", f"max_leaves=15, {BEST_FIRST}"),
            write("min_child_samples=10", "min_samples_leaf=10"),
        ],
        [write("feature_name_", "feature_names_in_")],
    ],
    "lightgbm_early_stopping": [
        [write("LGBMRegressor", "BoostingRegressor")],
        [
            ("Leave out the callback", "lgb.early_stopping(20), ", ""),
            ("early_stopping_rounds", "verbose=-1", "verbose=-1, early_stopping_rounds=20"),
        ],
        [("Leave out the callback", "callbacks=[lgb.log_evaluation(50)],", "")],
        [
            ("eval_metric: Give the estimator", 'eval_metric="l1",', ""),
            ("eval_metric='l1'", "verbose=-1", "verbose=-1, eval_metric='l1'"),
        ],
        [drop(", num_iteration=model.best_iteration_")],
    ],
    "lightgbm_folds": [
        [write("LGBMClassifier", "BoostingClassifier")],
        [
            entry('"metric": "auc"', "eval_metric", "'auc'"),
            entry('"min_data_in_leaf": 15', "min_samples_leaf", 15),
            entry('"feature_fraction": 0.8', "colsample_bytree", {"nearest": 0.8}),
            entry('"bagging_fraction": 0.8', "subsample", 0.8),
            entry('"lambda_l2": 1.0', "reg_lambda", 1.0),
            entry('"seed": 7', "random_state", 7),
            drop('"bagging_freq": 1,'),
            drop('"verbosity": -1,'),
        ],
        [
            ("Give the estimator", ', categorical_feature=["species", "island"]', ""),
            (
                "categorical_features=['species', 'island']",
                "**params",
                "**params, categorical_features=['species', 'island']",
            ),
        ],
    ],
    "lightgbm_search": [
        [write("LGBMRegressor", "BoostingRegressor")],
        [
            ("max_leaves=4", "num_leaves", "max_leaves"),
            (BEST_FIRST, "verbose=-1", f"verbose=-1, {BEST_FIRST}"),
        ],
    ],
    "lightgbm_native": [
        [("label: Write y", "label=y_train", "y=y_train")],
        [("label: Write y", "label=", "y="), ("reference: Write like", "reference=", "like=")],
        [
            (
                "BoostingRegressor(**translate(params, library)).fit(X, y, eval_set=",
                "lgb.train(params, train_set, num_boost_round=30, valid_sets=",
                'lgb.BoostingRegressor(**lgb.translate(params, "lightgbm") | {"n_estimators": 30})'
                ".fit(train_set, eval_set=",
            )
        ],
        [write("save_model(", "save(")],
        [write("Booster(model_file=", "load(")],
    ],
    "xgboost_classifier": [
        [write("XGBClassifier", "BoostingClassifier")],
        [
            write("eta=0.1", "learning_rate=0.1"),
            drop("use_label_encoder=False,"),
            write("seed=42", "random_state=42"),
        ],
        [
            ("verbose: Give the estimator", ", verbose=False", ""),
            ("verbose=False", "max_depth=4", "max_depth=4, verbose=False"),
        ],
        [write("evals_result()", "evals_result_")],
        [write("best_iteration", "best_iteration_")],
        [write("best_score", "best_score_")],
    ],
    "xgboost_categories": [
        [write("XGBRegressor", "BoostingRegressor")],
        [write('device="cpu"', "backend='cpu'"), drop("enable_categorical=True,")],
        [write("save_model(", "save(")],
        [write("plot_importance", "plot_importances")],
    ],
    "xgboost_multiclass": [
        [write("XGBClassifier", "BoostingClassifier")],
        [drop("num_class=3,"), write("nthread=1", "n_jobs=1"), drop("verbosity=0,")],
        [("predict_margin(X)", "predict(X_test, output_margin=True)", "predict_margin(X_test)")],
    ],
    "xgboost_pipeline": [
        [write("XGBRegressor", "BoostingRegressor")],
        [drop('booster="gbtree",')],
        [("eta: Write learning_rate", "__eta", "__learning_rate")],
    ],
    "xgboost_native": [
        [
            ("Dataset(X, y)", "DMatrix(X_train, label=y_train)", "Dataset(X_train, y_train)"),
            ("give predict the table", "xgb.DMatrix(X_test)", "X_test"),
        ],
        [
            (
                "BoostingRegressor(**translate(params, library)).fit(",
                "xgb.train(params, dtrain, num_boost_round=50)",
                'xgb.BoostingRegressor(**xgb.translate(params, "xgboost") | {"n_estimators": 50})'
                ".fit(dtrain)",
            )
        ],
    ],
}


def loss_of(script):
    exec(script, namespace := {})
    return namespace["loss"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in SCRIPTS.glob("*.py")))
def test_a_script_runs_once_its_errors_are_followed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(penguins_file(), tmp_path)
    script = (SCRIPTS / f"{name}.py").read_text()
    original = loss_of(script)
    script = re.sub(r"import (lightgbm|xgboost) as", "import hedgerow as", script)
    for edits in EDITS[name]:
        with pytest.raises((AttributeError, TypeError)) as caught:
            loss_of(script)
        for advice, old, new in edits:
            assert advice in str(caught.value)
            assert script.count(old) == 1
            script = script.replace(old, new)
    # These tables have a few hundred rows, so the losses agree only roughly.
    assert loss_of(script) < 1.2 * original


TUNED = {"n_estimators": 200, "learning_rate": 0.05, "subsample": 0.8, "colsample_bytree": 0.8}
SETTINGS = {
    "lightgbm-defaults": {"verbose": -1},
    "lightgbm-tuned": TUNED
    | {
        "num_leaves": 48,
        "min_child_samples": 30,
        "subsample_freq": 1,
        "reg_lambda": 1,
        "verbose": -1,
    },
    "xgboost-defaults": {"enable_categorical": True},
    "xgboost-tuned": TUNED
    | {"max_depth": 7, "min_child_weight": 3, "gamma": 0.1, "enable_categorical": True},
}
EVERYDAY = "amazon bank bike concrete credit ctg grid satellite telescope traffic wine"


def loss_ratio(table, settings):
    """Hedgerow's held-out loss over the peer's, with every row held out once."""
    folder = data_folder() / "everyday"
    about = json.loads((folder / "datasets.json").read_text())[table]
    frame = pd.read_parquet(folder / about["file"]).dropna(subset=about["targets"])
    X = frame.drop(columns=about["targets"] + about["drop"])
    X = X.astype(dict.fromkeys(about["categorical"], "category"))
    X.columns = [f"x{at}" for at in range(X.shape[1])]
    y, library = frame[about["targets"][0]].to_numpy(), settings.partition("-")[0]
    kind, method, loss = "Regressor", "predict", root_mean_squared_error
    if about["task"] != "regression":
        kind, method, loss = "Classifier", "predict_proba", log_loss
        y = np.unique(y, return_inverse=True)[1]
    peer = (
        getattr(lightgbm, f"LGBM{kind}")
        if library == "lightgbm"
        else getattr(xgboost, f"XGB{kind}")
    )
    theirs = peer(**SETTINGS[settings], n_jobs=1)
    given = theirs.get_params()
    if about["task"] == "multiclass" and library == "xgboost":
        del given["objective"]  # As the error says: until it is fitted, it lists the binary one.
    ours = getattr(hr, f"Boosting{kind}")(**hr.translate(given, library))
    # A small table's loss varies by more than the tolerance from one split to the next.
    splits = [
        split
        for seed in range(max(1, 10_000 // len(X)))
        for split in KFold(5, shuffle=True, random_state=seed).split(X)
    ]
    losses = [
        sum(loss(y[b], getattr(own.fit(X.iloc[a], y[a]), method)(X.iloc[b])) for a, b in splits)
        for own in (ours, theirs)
    ]
    return losses[0] / losses[1]


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("table", EVERYDAY.split())
def test_translated_settings_lose_at_most_one_and_a_half_percent(table, settings):
    assert loss_ratio(table, settings) < 1.015

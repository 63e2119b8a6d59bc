"""Fits that every communicator is held to, against one process."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import train_test_split

import hedgerow as hr
from hedgerow.testing import run_ranks
from problems import squared_error
from real_tables import penguins_file
from support import model_bytes, orders, tickets

LAYOUTS = ("row", "column")
FOREST_SPLITS = (*LAYOUTS, "broadcast", "local")


@dataclass
class Case:
    kind: type
    X: object
    y: object
    parameters: dict = field(default_factory=dict)
    weights: object = None
    eval_set: list = field(default_factory=list)
    init_model: object = None
    base_margin: object = None
    groups: object = None
    timestamps: object = None

    def estimator(self, **execution):
        return self.kind(**{"n_estimators": 4, "max_depth": 3, **self.parameters, **execution})

    def fit(self, features=lambda X: X, labels=lambda y: y, **execution):
        """`features` and `labels` cut or convert each table, and each set of labels or weights."""

        def by_row(own):
            return own if own is None or isinstance(own, str) else labels(own)

        eval_set = [(features(X), *map(by_row, rest)) for X, *rest in self.eval_set]
        estimator = self.estimator(**execution)
        more = {"eval_set": eval_set, "init_model": self.init_model}
        more = {name: value for name, value in more.items() if value}
        for name in ("base_margin", "groups", "timestamps"):
            if (own := getattr(self, name)) is not None:
                more[name] = by_row(own)
        return estimator.fit(features(self.X), by_row(self.y), by_row(self.weights), **more)

    def fit_share(self, rank, size, by, convert=lambda part: part, **execution):
        """As one of several ranks."""

        def features(X):
            return convert(hr.shard(X, rank, size, "column" if by == "column" else "row"))

        return self.fit(
            features, convert if by == "column" else features, data_split=by, **execution
        )

    def like_ranks(self, size, by):
        """The forest that so many ranks must grow: that of one process, unless `by` is local."""
        if by != "local":
            return self.fit()
        return run_ranks(size, lambda own: self.fit_share(own.rank, size, by, communicator=own))[0]

    def local_bytes(self, **execution):
        return model_bytes(self.fit(**execution))

    def having(self, **parameters):
        return replace(self, parameters=self.parameters | parameters)


def numbers(n_rows, n_features=7, n_targets=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    Y = np.sin(X[:, np.arange(n_targets) % n_features]) + X[:, -1:] * X[:, :1]
    X[random.random(X.shape) < 0.05] = np.nan
    return X, Y + 0.3 * random.normal(size=Y.shape)


def table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    shop = random.integers(12, size=n_rows)
    X = pd.DataFrame(
        {
            "price": random.normal(size=n_rows),
            "shop": pd.Categorical([f"shop {number}" for number in shop]),
            "late": np.where(np.arange(n_rows) < 0.6 * n_rows, np.nan, random.random(n_rows)),
            "colour": random.choice(["red", "green", "blue"], n_rows),
            "count": random.integers(5, size=n_rows),
        }
    )
    Y = pd.DataFrame({"sales": X["price"] + shop % 3, "returns": (X["colour"] == "red") + shop % 2})
    return X, Y


def median_error(y_true, y_pred):
    """No mean of the ranks' own values gives this."""
    return np.median(np.abs(y_true - y_pred))


def _cases():
    X, Y = numbers(600)
    held_X, held_Y = numbers(150, seed=1)
    random = np.random.default_rng(2)
    masked = np.where(random.random(Y.shape) < 0.3, np.nan, Y)
    thin = sparse.random_array((600, 12), density=0.08, format="csr", rng=random)
    frame, frame_Y = table(500)
    regressor, classifier = hr.BoostingRegressor, hr.BoostingClassifier
    return {
        "vector leaves": Case(regressor, X, Y, {"subsample": 0.7, "colsample_bynode": 0.6}),
        "categories": Case(regressor, frame, frame_Y, eval_set=[table(90, seed=1)]),
        "categories apart": Case(
            regressor,
            pd.DataFrame({"letter": np.repeat(list("abcd"), 30)}),
            np.repeat([0.0, 10, 20, 30], 30),
            {"learning_rate": 1, "reg_lambda": 0},
        ),
        "multiclass": Case(classifier, X, np.array(["x", "y", "z"])[Y.argmax(axis=1)]),
        "one class on a rank": Case(classifier, X[np.argsort(Y[:, 0])], np.sort(Y[:, 0]) > 0),
        "sparse": Case(regressor, thin, thin @ np.arange(12.0)),
        "weights and masks": Case(regressor, X, masked, weights=random.integers(3, size=600)),
        "early stopping": Case(
            regressor,
            X,
            Y[:, 0],
            {"n_estimators": 40, "learning_rate": 1, "early_stopping_rounds": 2},
            eval_set=[(held_X[:1], held_Y[:1, 0]), (held_X, held_Y[:, 0], random.random(150))],
        ),
        "custom functions": Case(
            regressor,
            X,
            Y,
            {"objective": squared_error, "eval_metric": median_error},
            eval_set=[(held_X, held_Y)],
        ),
        "medians": Case(
            regressor, X, masked, {"objective": "reg:absoluteerror"}, eval_set=[(X, Y)]
        ),
        "quantiles and approx": Case(
            regressor,
            frame,
            frame_Y,
            {
                "objective": "reg:quantileerror",
                "quantile_alpha": [0.2, 0.7],
                "tree_method": "approx",
            },
            weights=random.random(500),
        ),
        "sketch and constraints": Case(
            regressor,
            X,
            Y,
            {
                "split_outputs": 1,
                "target_weights": [1, 2, 3],
                "monotone_constraints": {0: [1, 0, 0]},
                "interaction_constraints": [[0, 6], [1, 2, 3]],
            },
        ),
        "a tree for each output": Case(
            regressor,
            X,
            np.abs(Y),
            {
                "objective": "reg:tweedie",
                "multi_strategy": "one_output_per_tree",
                "tree_method": "approx",
            },
        ),
        "base margins": Case(regressor, X, Y, base_margin=random.normal(size=Y.shape)),
        "two rows and columns": Case(regressor, X[:2, :2], Y[:2], {"min_child_weight": 0}),
    }


def _cases_that_hold_rows_out():
    random = np.random.default_rng(3)
    rows = random.integers(200, size=260)  # Many rows are copies of others.
    X, Y = (own.iloc[rows].reset_index(drop=True) for own in table(200))
    days = np.datetime64("2026-01-01", "s") + (rows // 4).astype("timedelta64[D]")
    whole = X.assign(day=days, sales=Y["sales"], till=[f"till {row % 40}" for row in rows])
    whole = whole.assign(weight=rows % 7, start=Y["returns"] / 2)
    piloted = {"max_depth": "auto", "n_estimators": 2}
    stopped = {"early_stopping_rounds": 2, "validation_fraction": 0.2, "cat_statistics": True}
    regressor = hr.BoostingRegressor
    return {
        "copies and pilots": Case(regressor, X, Y["sales"], piloted | stopped),
        "groups and times": Case(
            regressor, X, Y, stopped, eval_set=[(X, Y)], groups=rows % 40, timestamps=days
        ),
        "named columns": Case(
            regressor,
            whole,
            "sales",
            piloted | stopped,
            weights="weight",
            eval_set=[(whole[:90], "sales", "weight", "start")],
            base_margin="start",
            groups="till",
            timestamps="day",
        ),
    }


def after_five_rounds(progress):
    return progress.iteration == 4


CASES = _cases() | _cases_that_hold_rows_out()
CASES["dates and text"] = Case(hr.BoostingRegressor, *tickets(300), eval_set=[tickets(60, seed=1)])
# The pilots try combinations only for a fit of 100 rounds. The first few already split on them.
CASES["combinations"] = Case(
    hr.BoostingRegressor,
    *orders(900),
    {"max_depth": "auto", "n_estimators": 100, "callbacks": [after_five_rounds]},
    eval_set=[orders(60, seed=1)],
)


def _forest(name, **parameters):
    case = CASES[name]
    kind = hr.ForestClassifier if case.kind is hr.BoostingClassifier else hr.ForestRegressor
    return Case(kind, case.X, case.y, {"n_estimators": 5, **parameters}, case.weights)


FORESTS = {
    "categories": _forest("categories", max_depth=None, n_estimators=2),
    "dates and text": _forest("dates and text", oob_score=True),
    "multiclass": _forest("multiclass", oob_score=True, class_weight="balanced"),
    "one class on a rank": _forest("one class on a rank", oob_score=True),
    "sparse": _forest("sparse", max_features=0.5, min_samples_leaf=3),
    "weights and masks": _forest("weights and masks", oob_score=True),
    "two rows and columns": _forest("two rows and columns"),
}


def own_rows(case, rank):
    """`X` and `y` to predict: another number of rows for each rank."""
    return hr.shard(case.X, 0, rank + 1), hr.shard(case.y, 0, rank + 1)


def answers(model, X, y):
    """Of everything that a forest offers while its trees are where they grew."""
    found = {"apply": model.apply(X), "importances": model.feature_importances_}
    found["predict"] = model.predict(X)
    found["some trees"] = model.apply(X, iteration_range=(1, 2))
    if hasattr(model, "predict_proba"):
        found["some chances"] = model.predict_proba(X, iteration_range=(1, 2))
    return found | {"score": model.score(X, y), "metrics": model.evaluate(X, y)}


def saved_bytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.hrw"))
        return Path(folder, "model.hrw").read_bytes()


def continued_case():
    """More rounds for a model that was trained in this process."""
    return replace(CASES["categories"], init_model=CASES["categories"].fit(n_estimators=2))


PARAMETERS = st.fixed_dictionaries(
    {
        "max_depth": st.integers(1, 5),
        "max_leaves": st.none() | st.integers(2, 9),
        "grow_policy": st.sampled_from(["depthwise", "lossguide"]),
        "max_bin": st.sampled_from([2, 16, 256, 400]),
        "subsample": st.sampled_from([1, 0.5]),
        "colsample_bytree": st.sampled_from([1, 0.5]),
        "colsample_bylevel": st.sampled_from([1, 0.7]),
        "min_child_weight": st.sampled_from([0, 1, 20]),
        "reg_alpha": st.sampled_from([0, 0.5]),
        "gamma": st.sampled_from([0, 1]),
        "max_cat_to_onehot": st.sampled_from([0, 4, 20]),
        "random_state": st.integers(0, 2**32),
    }
)
DRAWN_CASES = st.builds(
    lambda name, parameters: CASES[name].having(**parameters),
    st.sampled_from(["categories", "vector leaves", "multiclass", "sparse"]),
    PARAMETERS,
)
SEEDED = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def training_commands(folder):
    """By name, the arguments of `hedgerow train` for files that are written to `folder`."""
    for name, (X, Y) in {"train": table(300), "valid": table(60, seed=1)}.items():
        X.assign(weight=X["count"] + 1, **Y).to_csv(folder / f"{name}.csv", index=False)
    thin = CASES["sparse"]
    dump_svmlight_file(thin.X.toarray(), thin.y, str(folder / "thin.svm"))
    csv = [folder / "train.csv", "--valid", folder / "valid.csv", "--weight", "weight"]
    commands = {
        "CSV": [*csv, "--target", "sales", "--target", "returns"],
        "LIBSVM": [folder / "thin.svm"],
        "forest": [*csv, "--target", "sales", "--model", "forest", "--set", "oob_score=true"],
    }
    return {name: [*own, "--set", "n_estimators=3"] for name, own in commands.items()}


def train(arguments, output):
    """The exit status, what was printed, and the model file if there is one."""
    # Imported here, so that the cases also run where the command line's libraries are missing.
    from hedgerow_io.cli.commands import cli

    result = CliRunner().invoke(cli, ["train", *map(str, arguments), "--output", str(output)])
    content = output.read_bytes() if output.exists() else None
    return result.exit_code, result.output.replace(str(output), "MODEL"), content


def check_agaricus_example(kind, folder):
    """Hold the example to one model for each tree method, and return their held-out accuracies."""
    command = [sys.executable, Path(__file__).parents[1] / "examples/agaricus.py", kind]
    variables = os.environ | {"HEDGEROW_DATA": str(folder)}
    # Its errors are left to pytest, which shows them if it fails.
    output = subprocess.check_output(command, env=variables, text=True, timeout=300)
    hashes = re.findall(r"\b[0-9a-f]{32}\b", output)
    assert len(hashes) == 6
    assert hashes == hashes[:1] * 3 + hashes[3:4] * 3
    return [float(found) for found in re.findall(r"accuracy ([\d.]+)", output)]


def check_agaricus_example_on_penguins(kind, folder):
    """The example tells Adelie penguins from others, in files of the form and names it reads."""
    table = pd.read_csv(penguins_file()).dropna(subset="body_mass_g")
    X = pd.get_dummies(table.drop(columns="species")).to_numpy(float)
    y = (table["species"] == "Adelie").to_numpy(int)
    parts = train_test_split(np.arange(len(y)), random_state=0)
    for end, rows in zip(("train", "test"), parts, strict=True):
        dump_svmlight_file(X[rows], y[rows], str(folder / f"agaricus.txt.{end}"))
    assert min(check_agaricus_example(kind, folder)) >= 0.9

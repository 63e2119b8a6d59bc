"""Settings, calls and names pasted from LightGBM or XGBoost."""

import math
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hedgerow as hr
from hedgerow import _registry
from hedgerow.interfaces import ParameterError
from hedgerow_interop.foreign.settings import BY_NAME
from support import fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(200, 3)
SMALL = {"n_estimators": 2, "learning_rate": 0.3}


@pytest.mark.parametrize(
    ("pasted", "advice"),
    [
        ({"num_leaves": 63}, "Write max_leaves=63, grow_policy='lossguide', max_depth=None."),
        ({"num_leaves": 63, "max_depth": 8}, "Write max_leaves=63, grow_policy='lossguide'."),
        ({"min_child_samples": 5}, "min_child_samples: Write min_samples_leaf=5."),
        ({"eta": 0.05}, "eta: Write learning_rate=0.05."),
        ({"seed": 7}, "seed: Write random_state=7."),
        ({"device": "cuda:0"}, "device: Write backend='gpu'."),
        ({"device": "cuda:1"}, "device: It has no counterpart here. Set backend"),
        ({"enable_categorical": True}, "enable_categorical: Leave it out."),
        ({"boosting_type": "gbdt"}, "boosting_type: Leave it out."),
        ({"boosting_type": "dart"}, "boosting_type: It has no counterpart"),
        ({"missing": np.nan}, "missing: Leave it out."),
        ({"missing": -999}, "Replace that value by NaN."),
        (
            {"alpha": 0.5},
            "LightGBM's: Write quantile_alpha=0.5. If it is XGBoost's: Write reg_alpha",
        ),
        ({"max_dept": 3}, "max_dept: Did you mean 'max_depth'?"),
    ],
)
def test_a_pasted_setting_gets_its_replacement(pasted, advice):
    for call in (hr.BoostingRegressor, hr.BoostingClassifier().set_params):
        with pytest.raises(ParameterError) as caught:
            call(**pasted)
        assert advice in str(caught.value)
        assert isinstance(caught.value, TypeError)


def test_one_error_has_them_all_and_names_translate():
    with pytest.raises(
        TypeError, match=r"(?s)num_leaves: .*seed: .*translate\(params, 'lightgbm'\)"
    ):
        hr.BoostingRegressor(num_leaves=5, n_estimators=3, seed=1)


def test_a_forest_is_told_only_what_it_takes():
    with pytest.raises(TypeError, match=r"(?s)random_state=1.*eta: It has no counterpart"):
        hr.ForestRegressor(seed=1, eta=0.1)


def test_pasted_calls_and_attributes():
    model = hr.BoostingClassifier(**SMALL)
    for pasted, advice in [
        ({"verbose": False}, "Give the estimator verbose=False"),
        ({"early_stopping_rounds": 5}, "Give the estimator early_stopping_rounds=5"),
        ({"categorical_feature": ["few"]}, r"the estimator categorical_features=\['few'\]"),
        ({"xgb_model": "old.json"}, "Write init_model"),
    ]:
        with pytest.raises(TypeError, match=advice):
            model.fit(X, Y[:, 0] > 0, **pasted)
    with pytest.raises(NotFittedError):
        model.feature_importances_  # noqa: B018
    model.fit(X, Y[:, 0] > 0)
    with pytest.raises(TypeError, match=r"predict_margin\(X\)"):
        model.predict_proba(X, raw_score=True)
    with pytest.raises(AttributeError, match=r"save\(path\)"):
        model.save_model("model.json")
    with pytest.raises(AttributeError, match="Write BoostingClassifier"):
        hr.LGBMClassifier()
    assert not any(hasattr(hr, name) for name in ("anything", "XGBRegressor"))
    with pytest.raises(TypeError, match="max_num_features: Write max_features"):
        hr.plot_importances(model, max_num_features=5)
    with pytest.raises(TypeError, match=r"(?s)^Dataset does not.*label: Write y"):
        hr.Dataset(X, label=Y)
    with pytest.raises(TypeError, match="qid: It is for BoostingRanker"):
        model.fit(X, Y, qid=Y > 0)
    with pytest.raises(TypeError, match="group: Write qid="):
        hr.BoostingRanker().fit(X, Y > 0, group=[len(Y)])
    with pytest.raises(TypeError, match=r"(?s)^cv does not.*nfold: Write cv"):
        hr.cv({"eta": 0.1}, X, nfold=3)


def test_without_the_interop_package_the_errors_are_plain(monkeypatch):
    monkeypatch.setitem(sys.modules, "hedgerow_interop", None)
    with pytest.raises(TypeError, match=r"eta: There is no such parameter.\n.*mean 'max_depth'\?$"):
        hr.BoostingRegressor(eta=0.1, max_dept=3)
    with pytest.raises(TypeError, match="xgb_model: Did you mean 'init_model'"):
        hr.BoostingRegressor().fit(X, Y, xgb_model="old.json")
    with pytest.raises(AttributeError, match=r"has no attribute 'save_model'$"):
        hr.BoostingRegressor().save_model("model.json")
    with pytest.raises(ParameterError, match="tree_method must be 'hist' or 'approx'"):
        hr.BoostingRegressor(tree_method="gpu_hist").fit(X, Y)
    assert (
        hr.BoostingRegressor(**SMALL, objective="l1").fit(X, Y).model_.link == "reg:absoluteerror"
    )


FIT = """
import sys, hedgerow as hr
model = hr.BoostingClassifier(n_estimators=2, objective="binary", eval_metric="binary_error")
model.set_params(backend="reference").fit([[0], [1]], [0, 1]).predict([[0]])
assert not hasattr(model, "booster_") and not hasattr(hr, "Booster")
print([name for name in sys.modules if name.startswith("hedgerow_interop.foreign")])
"""


def test_a_fit_that_succeeds_does_not_import_the_advice():
    assert subprocess.check_output([sys.executable, "-c", FIT], text=True) == "[]\n"


def test_a_user_s_subclass_may_have_parameters_of_those_names():
    class Seeded(hr.BoostingRegressor):
        def __init__(self, seed=0):
            self.seed = seed
            super().__init__(**SMALL, random_state=seed)

        def fit(self, X, y, verbose=False):
            return super().fit(X, y)

    assert clone(Seeded(seed=3).set_params(seed=4)).fit(X, Y, verbose=True).random_state == 4


@pytest.mark.parametrize(
    ("theirs", "ours", "y"),
    [
        ({"max_depth": -1}, {"max_depth": None}, Y[:, 0] > 0),
        ({"verbose": -1}, {}, Y[:, 0] > 0),
        ({"tree_method": "auto"}, {}, Y[:, 0] > 0),
        ({"objective": "binary"}, {"objective": "binary:logistic"}, Y[:, 0] > 0),
        ({"objective": "multi:softmax"}, {"objective": "multi:softprob"}, Y.argmax(axis=1)),
        ({"eval_metric": "multi_logloss"}, {"eval_metric": "mlogloss"}, Y.argmax(axis=1)),
    ],
)
def test_a_spelling_with_one_meaning_gives_the_same_file_quietly(theirs, ours, y, capsys):
    fits = [hr.BoostingClassifier(**SMALL, **own).fit(X, y) for own in (theirs, ours)]
    assert model_bytes(fits[0]) == model_bytes(fits[1])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("pasted", "advice"),
    [
        ({"objective": "quantile"}, "objective='reg:quantileerror', quantile_alpha=0.9"),
        ({"tree_method": "gpu_hist"}, "backend='gpu'"),
        ({"objective": "survival:cox"}, "Use BoostingSurvival, with y=censored"),
        ({"objective": "lambdarank"}, "Use BoostingRanker"),
        ({"eval_metric": ["mae", "l2"]}, "Write 'rmse'"),
        ({"eval_metric": lambda y, found: ("mine", 0.5, True)}, "attribute higher_is_better"),
    ],
)
def test_a_value_with_another_meaning_is_refused(pasted, advice):
    with pytest.raises(ParameterError, match=advice):
        hr.BoostingRegressor(**SMALL, **pasted).fit(X, Y, eval_set=[(X, Y)])


@pytest.mark.parametrize("library", BY_NAME)
def test_the_table_names_only_parameters_that_exist(library):
    for setting in BY_NAME[library].values():
        assert (setting.becomes(1) or {}).keys() <= hr.BoostingRegressor().get_params().keys()


@pytest.mark.parametrize(
    ("library", "params", "wanted"),
    [
        ("xgboost", {"eta": None}, {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6}),
        ("xgboost", {"alpha": 2, "lambda": 3}, {"reg_alpha": 2, "reg_lambda": 3}),
        ("xgboost", {"tree_method": "gpu_hist"}, {"backend": "gpu", "tree_method": None}),
        ("LightGBM", {}, {"max_leaves": 31, "min_samples_leaf": 20, "reg_lambda": 0}),
        ("lightgbm", {"max_depth": 5, "num_leaves": 9}, {"max_depth": 5, "max_leaves": 9}),
        ("lightgbm", {"task": "train", "early_stopping": 0}, {"early_stopping_rounds": None}),
        (
            "lightgbm",
            {"max_depth": -5, "max_delta_step": -1},
            {"max_depth": None, "max_delta_step": 0},
        ),
        ("lightgbm", {"eval_at": [1, 5]}, {"eval_metric": ["ndcg@1", "ndcg@5"]}),
        ("lightgbm", {"map_at": "3", "metric": "map"}, {"eval_metric": ["map@3"]}),
        ("xgboost", {"device": "cuda:0"}, {"backend": "gpu"}),
        ("xgboost", {"objective": "survival:cox"}, {"max_delta_step": None, "reg_lambda": 1}),
        ("lightgbm", {"subsample": 0.5}, {"subsample": None}),
        ("lightgbm", {"subsample": 0.5, "bagging_freq": 5}, {"subsample": 0.5}),
        ("lightgbm", {"extra_trees": True}, {"random_thresholds": True}),
        ("lightgbm", {"min_child_samples": 20, "min_data_in_leaf": 7}, {"min_samples_leaf": 7}),
        ("lightgbm", {"objective": "quantile"}, {"quantile_alpha": 0.9}),
        ("lightgbm", {"objective": "l2", "alpha": 0.3}, {"quantile_alpha": None}),
        ("lightgbm", {"objective": "poisson"}, {"learning_rate": 0.1 / math.exp(0.7)}),
        ("lightgbm", {"metric": "l2,l1"}, {"eval_metric": ["rmse", "mae"]}),
        ("lightgbm", {"metric": "None"}, {"eval_metric": None}),
    ],
)
def test_translate(library, params, wanted):
    found = hr.translate(params, library)
    assert {name: found.get(name) for name in wanted} == wanted
    hr.BoostingRegressor(**found)


@pytest.mark.parametrize(
    ("library", "params", "message"),
    [
        ("xgboost", {"booster": "dart", "missing": 0}, "(?s)booster='dart' has no .*missing=0 has"),
        ("xgboost", {"num_leaves": 3}, "no counterpart of XGBoost's 'num_leaves'"),
        ("xgboost", {"eta": 0.1, "learning_rate": 0.2}, "are one setting"),
        ("lightgbm", {"objective": "huber"}, "nearest is objective='reg:pseudohubererror'"),
        ("xgboost", {"device": "cuda:1"}, "device='cuda:1' has no .* CUDA_VISIBLE_DEVICES"),
        *(
            ("xgboost", {"objective": name}, f"objective='{name}' has no counterpart that trains")
            for name in (
                "reg:absoluteerror",
                "reg:quantileerror",
                "reg:pseudohubererror",
                "reg:squaredlogerror",
                "rank:map",
                "survival:aft",
            )
        ),
        ("xgboost", {"eval_metric": "tweedie-nloglik@1.2"}, "power of tweedie_variance_power"),
        ("xgboost", {"objective": "count:poisson", "eta": "low"}, "learning_rate must be a number"),
        ("lightgbm", {"is_unbalance": True, "scale_pos_weight": 2}, "exclude each other"),
        ("lightgbm", {"objective": "lambdarank", "early_stopping": 5}, "first_metric_only=True"),
        ("lightgbm", {"objective": "xentropy", "early_stopping": 5}, "Set a metric"),
        ("lightgbm", {"objective": "l1", "max_delta_step": 1}, "max_delta_step has no counterpart"),
        ("lightgbm", {"cat_l2": 50, "min_data_per_group": 5}, "(?s)cat_l2=50 has.*per_group=5 has"),
        ("catboost", {}, "'lightgbm' or 'xgboost'"),
        ("xgboost", hr.BoostingRegressor(), r"pass get_params\(\)"),
    ],
)
def test_translate_refuses(library, params, message):
    with pytest.raises(ParameterError, match=message):
        hr.translate(params, library)


QUERIES = np.arange(len(X)) % 7
GRADES = np.digitize(Y[:, 0], [0, 1])


@pytest.mark.parametrize(
    ("kind", "objective", "y", "plain"),
    [
        (hr.BoostingClassifier, "auto:lightgbm", GRADES, "multi:softprob"),
        (hr.BoostingClassifier, "auto:lightgbm-unbalanced", GRADES > 1, "binary:logistic"),
        (hr.BoostingClassifier, "binary:xgboost", GRADES > 1, "binary:logistic"),
        (hr.BoostingRegressor, "reg:lightgbm-l1", Y[:, 0], "reg:absoluteerror"),
        (hr.BoostingRanker, "auto:lightgbm", GRADES, "rank:ndcg"),
        (hr.BoostingRanker, "rank:xgboost-pairwise", GRADES, "rank:pairwise"),
    ],
)
def test_a_peer_s_objective_gives_equal_bytes_and_an_ordinary_model(
    kind, objective, y, plain, tmp_path, monkeypatch
):
    settings = SMALL | {"objective": objective, "subsample": 0.8, "max_delta_step": None}
    settings |= {"colsample_bytree": {"nearest": 0.9}}
    arguments = {"qid": QUERIES} if kind is hr.BoostingRanker else {}
    model = kind(**settings).fit(X, y, **arguments)
    others = [
        kind(**settings, backend="reference").fit(X, y, **arguments),
        *fit_on_ranks(model, "row", [60, 61], X, y, **arguments),
        *fit_on_ranks(model, "column", [1], X, y, **arguments),
    ]
    resumed = kind(**settings, checkpoint=tmp_path / "fit")
    for rounds in (1, 2):
        resumed.set_params(n_estimators=rounds).fit(X, y, **arguments)
    assert {model_bytes(own) for own in (*others, resumed)} == {model_bytes(model)}
    model.save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert model_bytes(clone(loaded).fit(X, y, **arguments)) == model_bytes(model)
    assert loaded._fitted.link == plain
    # A service that has the core alone can still predict.
    installed = _registry._installed().plugins
    built_in = [entry for entry in installed["objective"] if entry[0] == "hedgerow"]
    monkeypatch.setitem(installed, "objective", built_in)
    assert objective not in _registry.names("objective")
    assert np.array_equal(hr.Model.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("kind", [hr.BoostingRegressor, hr.ForestRegressor])
def test_the_nearest_count_of_columns_is_of_those_that_the_tree_has_drawn(kind):
    table = np.random.default_rng(0).normal(size=(200, 10))
    nearest = {"colsample_bytree": {"nearest": 0.46}, "colsample_bynode": {"nearest": 0.55}}
    found, wanted = (
        kind(n_estimators=2, max_depth=4, **shares).fit(table, table.sum(axis=1)).predict(table)
        for shares in (nearest, {"colsample_bytree": 5 / 10, "colsample_bynode": 3 / 5})
    )
    assert np.array_equal(found, wanted)

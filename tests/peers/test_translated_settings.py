"""Every entry of the translation table, held to the result of the library that it comes from.

The features have 12 values each, so that all libraries have the same bins. Where nothing is drawn
at random, the trees are then the same too. The rate is low and the labels are skewed, so that a
wrong start or a wrong step cannot be made up for.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

import hedgerow as hr
from hedgerow_interop.foreign.settings import BY_NAME
from hedgerow_interop.foreign.values import SIMILAR_METRICS

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost", minversion="3.4")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N_ROWS, QUERY_ROWS, ROUNDS = 2000, 40, 12
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (N_ROWS, 6)).astype(float)
SIGNAL = (X[:, 0] - 5.5) / 3 + np.sin(X[:, 1]) + X[:, 2] * X[:, 3] / 60 - 0.5
NOISY = SIGNAL + RANDOM.normal(size=N_ROWS)
AMOUNTS = np.exp(SIGNAL + 0.5 * RANDOM.normal(size=N_ROWS))
HAS_EVENT = RANDOM.random(N_ROWS) < 0.7
QUERIES = np.arange(N_ROWS) // QUERY_ROWS
WEIGHTS = RANDOM.lognormal(size=N_ROWS) / 20
LABELS = {
    "amounts": AMOUNTS,
    "two amounts": np.column_stack((AMOUNTS, 30 * X[:, 4] + NOISY)),
    "counts": RANDOM.poisson(np.exp(1.5 * SIGNAL)),
    "claims": AMOUNTS * (NOISY > 1),
    "shares": AMOUNTS / (AMOUNTS + 5),
    "rare": (NOISY > 2.5).astype(int),
    "common": (NOISY < 2.5).astype(int),
    "classes": np.digitize(NOISY, [1, 2.5]),
    "grades": np.digitize(NOISY, [0.5, 1.5, 2.5]),
    "relevance": (NOISY > 1.5).astype(int),
    "times": 20 / AMOUNTS,
}
ESTIMATORS = {
    **dict.fromkeys(("rare", "common", "classes"), hr.BoostingClassifier),
    **dict.fromkeys(("grades", "relevance"), hr.BoostingRanker),
    "times": hr.BoostingSurvival,
}
BASE = {
    # LightGBM guesses a leaf's rows from its Hessians, so only the loss can agree under that limit.
    "lightgbm": {"num_leaves": 8, "min_data_in_leaf": 0, "num_threads": 1, "verbosity": -1},
    "xgboost": {"max_depth": 3, "nthread": 1},
}


def settings_of(library, params):
    """Return a test's settings on top of the usual ones, which they replace under any name."""
    table, usual = BY_NAME[library], {"n_estimators": ROUNDS, "learning_rate": 0.03} | BASE[library]
    replaced = {table[name] for name in params}
    return {name: value for name, value in usual.items() if table[name] not in replaced} | params


def fit_ours(library, labels, params, weights=None, table=X, held_out=None):
    kind, y = ESTIMATORS.get(labels, hr.BoostingRegressor), LABELS[labels]
    y = hr.censored(y, HAS_EVENT) if kind is hr.BoostingSurvival else y
    arguments = {"qid": QUERIES} if kind is hr.BoostingRanker else {}
    if held_out is not None:
        arguments |= {f"eval_{name}": [value] for name, value in arguments.items()}
        arguments["eval_set"] = [(held_out, y)]
    model = kind(**hr.translate(settings_of(library, params), library))
    return model.fit(table, y, sample_weight=weights, **arguments)


def fit_theirs(library, labels, params, weights=None, table=X, held_out=None):
    """Return the peer's margins on the training rows, and its metrics on `held_out` by round."""
    params, y, curves = settings_of(library, params), LABELS[labels], {}
    is_ranking = ESTIMATORS.get(labels) is hr.BoostingRanker
    if library == "lightgbm":
        group = np.bincount(QUERIES) if is_ranking else None
        columns = params.pop("categorical_feature", "auto")
        rows = lightgbm.Dataset(table, y, weight=weights, group=group, categorical_feature=columns)
        watched = [] if held_out is None else [rows.create_valid(held_out, y, group=group)]
        record = [lightgbm.record_evaluation(curves)]
        model = lightgbm.train(params, rows, valid_sets=watched, callbacks=record)
        return model.predict(table, raw_score=True), curves.get("valid_0")
    about = {"label": y, "qid": QUERIES if is_ranking else None}
    if labels == "times":
        about["label"] = np.where(HAS_EVENT, y, -y)
    about |= {"enable_categorical": True, "feature_types": params.pop("feature_types", None)}
    rows = xgboost.DMatrix(table, weight=weights, nthread=1, **about)
    watched = [] if held_out is None else [(xgboost.DMatrix(held_out, **about), "valid")]
    rounds, patience = params.pop("n_estimators"), params.pop("early_stopping_rounds", None)
    model = xgboost.train(
        params,
        rows,
        rounds,
        evals=watched,
        evals_result=curves,
        early_stopping_rounds=patience,
        verbose_eval=False,
    )
    return model.predict(rows, output_margin=True), curves.get("valid")


def distance(found, wanted, labels):
    """Return the mean difference between two models' margins, in units of the peer's spread."""
    if labels == "classes":
        found, wanted = (own - own.mean(axis=1, keepdims=True) for own in (found, wanted))
    return (abs(found - wanted).mean(axis=0) / wanted.std(axis=0)).max()


def each(library, labels, usual, *changes):
    return [(library, labels, usual | change) for change in ({}, *changes)]


def case_name(value):
    return ",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else None


#: Rounding may settle two splits of nearly equal gain the other way, which moves margins this far.
NEAR_TIES = 0.03

PENALTIES = [{"reg_lambda": 300}, {"reg_alpha": 100}, {"min_child_weight": 400}]
#: Counts have larger gradients and Hessians.
COUNT_PENALTIES = [{"reg_lambda": 5000}, {"reg_alpha": 2000}, {"min_child_weight": 8000}]
#: LightGBM's children never try a feature that had too little gain in their parent, and Hedgerow's
#: do. In stumps that cannot hide the units of a gain.
STUMPS = {"num_leaves": 2, "learning_rate": 0.3}
SAME_TREES = [
    *each(
        "lightgbm",
        "amounts",
        {},
        *PENALTIES,
        {"num_leaves": 20},
        {"max_depth": 2},
        {"min_data_in_leaf": 200},
        {"num_iterations": 5},
        {"learning_rate": 0.2},
        STUMPS | {"min_gain_to_split": 2000},
        {"max_delta_step": 2},
        {"monotone_constraints": [0, 1, 0, 0, 0, 0], "num_leaves": 4},
        {"interaction_constraints": [[0, 2], [1, 3, 4, 5]]},
        {"interaction_constraints": [[1, 2]]},
        {"bagging_fraction": 0.3},
        {"objective": "regression", "alpha": 0.3, "scale_pos_weight": 3, "is_unbalance": False},
    ),
    *each(
        "lightgbm",
        "counts",
        {"objective": "poisson"},
        *COUNT_PENALTIES,
        STUMPS | {"min_gain_to_split": 2000},
        {"max_delta_step": 0.5},
    ),
    *each("lightgbm", "claims", {"objective": "tweedie"}, {"tweedie_variance_power": 1.2}),
    *each("lightgbm", "amounts", {"objective": "gamma"}),
    *each("lightgbm", "amounts", {"objective": "l1"}, {"num_leaves": 100}),
    *each("lightgbm", "grades", {"objective": "lambdarank"}, STUMPS | {"reg_lambda": 10}),
    *each("lightgbm", "shares", {"objective": "cross_entropy"}),
    *each(
        "lightgbm",
        "rare",
        {"objective": "binary"},
        {"is_unbalance": True},
        {"scale_pos_weight": 4},
        {"is_unbalance": True, "reg_lambda": 100},
    ),
    ("lightgbm", "common", {"objective": "binary", "is_unbalance": True, "reg_lambda": 100}),
    *each(
        "lightgbm",
        "classes",
        {"objective": "multiclass", "num_class": 3},
        {"is_unbalance": True},
        {"scale_pos_weight": 4},
        {"reg_lambda": 50, "min_child_weight": 20, "min_gain_to_split": 5, "max_delta_step": 1},
    ),
    *each(
        "xgboost",
        "amounts",
        {},
        *PENALTIES,
        {"max_depth": 4},
        {"max_leaves": 9, "max_depth": 0, "grow_policy": "lossguide"},
        {"n_estimators": 5},
        {"eta": 0.2},
        {"gamma": 2000},
        {"max_delta_step": 2},
        {"monotone_constraints": "(0,1,0,0,0,0)"},
        {"interaction_constraints": "[[0, 2]]"},
        {"tree_method": "approx"},
    ),
    *each("xgboost", "two amounts", {"gamma": 500}, {"multi_strategy": "multi_output_tree"}),
    *each(
        "xgboost",
        "counts",
        {"objective": "count:poisson"},
        *COUNT_PENALTIES,
        {"gamma": 3000},
        {"max_delta_step": 0.2},
        {"max_delta_step": 2},
        {"max_delta_step": 0},
    ),
    *each("xgboost", "claims", {"objective": "reg:tweedie"}, {"tweedie_variance_power": 1.2}),
    *each("xgboost", "amounts", {"objective": "reg:gamma"}),
    *each("xgboost", "shares", {"objective": "reg:logistic"}),
    *each("xgboost", "rare", {"objective": "binary:logistic"}, {"scale_pos_weight": 2}),
    *each(
        "xgboost",
        "classes",
        {"objective": "multi:softprob", "num_class": 3},
        {"multi_strategy": "multi_output_tree"},
    ),
    *each("xgboost", "times", {"objective": "survival:cox"}),
    *each("xgboost", "grades", {"objective": "rank:ndcg"}, {"objective": "rank:pairwise"}),
]


@pytest.mark.parametrize(("library", "labels", "params"), SAME_TREES, ids=case_name)
def test_the_margins_are_the_peer_s(library, labels, params):
    wanted, _ = fit_theirs(library, labels, params)
    assert distance(fit_ours(library, labels, params).predict_margin(X), wanted, labels) < NEAR_TIES


WEIGHED = [
    ("lightgbm", "amounts", {"reg_lambda": 5}),
    ("lightgbm", "rare", {"objective": "binary", "is_unbalance": True}),
    ("lightgbm", "rare", {"objective": "binary", "scale_pos_weight": 4}),
    ("xgboost", "amounts", {}),
    ("xgboost", "amounts", {"max_leaves": 255, "max_depth": None, "min_child_weight": 0.1}),
    ("xgboost", "counts", {"objective": "count:poisson"}),
    ("xgboost", "rare", {"objective": "binary:logistic", "scale_pos_weight": 2}),
]


@pytest.mark.parametrize(("library", "labels", "params"), WEIGHED, ids=case_name)
def test_the_peer_s_defaults_hold_under_light_weights(library, labels, params):
    wanted, _ = fit_theirs(library, labels, params, WEIGHTS)
    found = fit_ours(library, labels, params, WEIGHTS).predict_margin(X)
    assert distance(found, wanted, labels) < NEAR_TIES


CLASSIFIERS = [
    ("classes", {}),
    ("classes", {"is_unbalance": True}),
    ("classes", {"class_weight": "balanced"}),
    ("rare", {"is_unbalance": True}),
    ("rare", {"scale_pos_weight": 4}),
    ("rare", {"class_weight": {0: 1, 1: 5}}),
]


@pytest.mark.parametrize(("labels", "params"), CLASSIFIERS, ids=case_name)
def test_a_lightgbm_classifier_s_parameters_need_not_name_its_classes(labels, params):
    peer = lightgbm.LGBMClassifier(
        n_estimators=ROUNDS, learning_rate=0.03, num_leaves=8, min_child_samples=0, n_jobs=1
    ).set_params(verbose=-1, **params)
    ours = hr.BoostingClassifier(**hr.translate(peer.get_params(), "lightgbm"))
    wanted = peer.fit(X, LABELS[labels]).predict(X, raw_score=True)
    assert distance(ours.fit(X, LABELS[labels]).predict_margin(X), wanted, labels) < NEAR_TIES


def pinball(level):
    return lambda margins: np.maximum(level * (e := AMOUNTS - margins), (level - 1) * e).mean()


def squared_error(margins):
    """Return the error from the labels' true means, which overfitting cannot lower."""
    return np.mean((margins - np.exp(SIGNAL + 0.5**2 / 2)) ** 2)


def poisson_deviance(margins):
    return mean_poisson_deviance(LABELS["counts"], np.exp(margins))


#: Random draws, cuts and the rules for a quantile's rank differ, so only the loss can agree.
SAME_LOSS = [
    ("lightgbm", "amounts", {"objective": "quantile"}, pinball(0.9)),
    ("lightgbm", "amounts", {"objective": "quantile", "alpha": 0.2}, pinball(0.2)),
    ("lightgbm", "counts", {"objective": "poisson"}, poisson_deviance),
    ("lightgbm", "amounts", {"bagging_fraction": 0.5, "bagging_freq": 1}, squared_error),
    ("lightgbm", "amounts", {"feature_fraction": 0.8}, squared_error),
    ("lightgbm", "amounts", {"feature_fraction_bynode": 0.8}, squared_error),
    ("lightgbm", "amounts", {"max_bin": 12}, squared_error),
    ("lightgbm", "amounts", {"categorical_feature": [1], "cat_smooth": 20}, squared_error),
    ("xgboost", "amounts", {"subsample": 0.5}, squared_error),
    ("xgboost", "amounts", {"colsample_bytree": 0.9}, squared_error),
    ("xgboost", "amounts", {"colsample_bylevel": 0.9}, squared_error),
    ("xgboost", "amounts", {"colsample_bynode": 0.9}, squared_error),
    ("xgboost", "amounts", {"max_bin": 12}, squared_error),
    ("xgboost", "amounts", {"feature_types": list("qcqqqq")}, squared_error),
]


@pytest.mark.parametrize(("library", "labels", "params", "loss"), SAME_LOSS, ids=case_name)
def test_the_loss_falls_as_far_as_the_peer_s(library, labels, params, loss):
    params = {"n_estimators": 60} | params
    if library == "lightgbm":
        params["min_data_in_leaf"] = 20
    start = loss(fit_theirs(library, labels, params | {"n_estimators": 1, "eta": 1e-9})[0])
    wanted = loss(fit_theirs(library, labels, params)[0])
    found = loss(fit_ours(library, labels, params).predict_margin(X))
    # Another seed moves either by up to 3%.
    assert start - found == pytest.approx(start - wanted, rel=0.04)


COLUMN_SHARES = [
    ("lightgbm", {"feature_fraction": 0.45}),
    ("lightgbm", {"feature_fraction": 0.4}),
    ("xgboost", {"colsample_bytree": 0.45}),
]


@pytest.mark.parametrize(("library", "params"), COLUMN_SHARES, ids=case_name)
def test_a_tree_draws_as_many_columns_as_the_peer_s(library, params):
    """A tree that may grow without limit uses every column that it has drawn."""
    params = params | {"n_estimators": 1, "max_leaves": 500, "max_depth": 0}
    if library == "lightgbm":
        peer = lightgbm.train(settings_of(library, params), lightgbm.Dataset(X, AMOUNTS))
        wanted = np.count_nonzero(peer.feature_importance())
    else:
        peer = xgboost.XGBRegressor(**params, n_jobs=1).fit(X, AMOUNTS)
        wanted = np.count_nonzero(peer.feature_importances_)
    assert np.count_nonzero(fit_ours(library, "amounts", params).feature_importances_) == wanted


CATEGORY_LIMITS = [
    ("lightgbm", {"max_cat_to_onehot": 13}),
    ("lightgbm", {"max_cat_to_onehot": 12}),
    ("lightgbm", {"max_cat_threshold": 2}),
    ("xgboost", {"max_cat_to_onehot": 13}),
    ("xgboost", {"max_cat_to_onehot": 12}),
    ("xgboost", {"max_cat_threshold": 3}),
]


@pytest.mark.parametrize(("library", "params"), CATEGORY_LIMITS, ids=case_name)
def test_a_split_parts_as_many_categories_as_the_peer_s(library, params):
    table = pd.DataFrame({"level": pd.Categorical(X[:, 0].astype(int))})
    params = params | {"n_estimators": 1, "max_depth": 1}
    wanted, _ = fit_theirs(library, "amounts", params, table=table)
    found = fit_ours(library, "amounts", params, table=table).predict_margin(table)
    assert np.array_equal(found > found.min(), wanted > wanted.min())


#: Held-out rows are training rows, a fifth of them beside the wrong label. A new combination of
#: values could fall between two bins, where the libraries may send it either way.
LATER = np.where(RANDOM.random((N_ROWS, 1)) < 0.2, X[::-1], X)
OBJECTIVES = {
    "lightgbm": {"counts": "poisson", "amounts": "gamma", "claims": "tweedie", "rare": "binary"},
    "xgboost": {"counts": "count:poisson", "amounts": "reg:gamma", "claims": "reg:tweedie"},
}
METRICS = [
    ("lightgbm", "counts", "rmse l1 mape mean_absolute_percentage_error quantile l2 poisson"),
    ("lightgbm", "amounts", "gamma gamma_deviance"),
    ("lightgbm", "claims", "tweedie"),
    ("lightgbm", "rare", "binary_logloss auc average_precision binary_error"),
    ("lightgbm", "classes", "multi_logloss multi_error"),
    ("xgboost", "counts", "rmse mae rmsle mphe poisson-nloglik"),
    ("xgboost", "amounts", "mape gamma-deviance gamma-nloglik"),
    ("xgboost", "claims", "tweedie-nloglik@1.5"),
    ("xgboost", "rare", "logloss auc error"),
    ("xgboost", "classes", "mlogloss merror"),
]


@pytest.mark.parametrize(
    ("library", "labels", "metric"),
    [(library, labels, metric) for library, labels, names in METRICS for metric in names.split()],
)
def test_a_metric_is_the_peer_s_or_puts_the_rounds_in_its_order(library, labels, metric):
    objective = OBJECTIVES[library].get(labels, "binary:logistic")
    params = {"objective": objective, "eta": 0.2, "n_estimators": 4}
    params["metric" if library == "lightgbm" else "eval_metric"] = metric
    if labels == "classes":
        params |= {"objective": "multi:softprob" if library == "xgboost" else "multiclass"}
        params |= {"num_class": 3}
    (wanted,) = fit_theirs(library, labels, params, held_out=LATER)[1].values()
    model = fit_ours(library, labels, params, held_out=LATER)
    (found,) = model.evals_result_["validation_0"].values()
    if metric.partition("@")[0] in SIMILAR_METRICS:
        assert np.corrcoef(found, wanted)[0, 1] > 0.999
    else:
        np.testing.assert_allclose(found, wanted, rtol=0.01)


RANKING_METRICS = [
    ("lightgbm", "grades", {"objective": "lambdarank"}),
    ("lightgbm", "grades", {"objective": "lambdarank", "metric": "ndcg"}),
    ("lightgbm", "relevance", {"objective": "lambdarank", "metric": "map", "eval_at": [10, 3]}),
    ("xgboost", "grades", {"objective": "rank:ndcg"}),
    ("xgboost", "grades", {"objective": "rank:pairwise"}),
]


@pytest.mark.parametrize(("library", "labels", "params"), RANKING_METRICS, ids=case_name)
def test_a_ranker_reports_the_lengths_that_the_peer_does(library, labels, params):
    _, wanted = fit_theirs(library, labels, params, held_out=LATER)
    found = fit_ours(library, labels, params, held_out=LATER).evals_result_["validation_0"]
    assert list(found) == list(wanted)
    # The peers rank rows of equal score in the table's order, where Hedgerow takes their mean.
    for name, curve in wanted.items():
        assert found[name][-1] == pytest.approx(curve[-1], abs=0.05)


EARLY_STOPS = [
    ("lightgbm", {"early_stopping_round": 2, "metric": "l2"}),
    ("lightgbm", {"early_stopping_round": 2, "metric": "l2,mape", "first_metric_only": True}),
    ("xgboost", {"early_stopping_rounds": 2, "eval_metric": ["mape", "rmse"]}),
]


@pytest.mark.parametrize(("library", "params"), EARLY_STOPS, ids=case_name)
def test_early_stopping_ends_in_the_peer_s_round(library, params):
    params = params | {"eta": 0.15, "n_estimators": 60}
    _, curves = fit_theirs(library, "amounts", params, held_out=LATER)
    model = fit_ours(library, "amounts", params, held_out=LATER)
    watched = list(curves.values())[0 if library == "lightgbm" else -1]
    assert len(watched) < 60
    # The curve is flat at its lowest, where a near tie between splits can move it by a round.
    assert model.best_iteration_ == pytest.approx(np.argmin(watched), abs=1)


def test_every_name_of_a_lightgbm_setting_is_one_of_its_aliases():
    aliases = lightgbm.basic._ConfigAliases
    for setting in set(BY_NAME["lightgbm"].values()):
        assert set(setting.names) - {"eval_metric", "categorical_features"} <= aliases.get(
            setting.names[0]
        )


def test_every_entry_that_shapes_the_model_is_tried_here():
    cases = [*SAME_TREES, *WEIGHED, *SAME_LOSS, *RANKING_METRICS, *COLUMN_SHARES]
    cases += [*CATEGORY_LIMITS, *EARLY_STOPS, *(("lightgbm", own) for _, own in CLASSIFIERS)]
    # These choose the draws or the hardware, or are refused, themselves or with their objective.
    others = {"seed", "nthread", "device", "extra_trees", "huber_slope", "quantile_alpha"}
    others |= {"aft_loss_distribution", "aft_loss_distribution_scale"}
    for library, table in BY_NAME.items():
        tried = {
            name
            for own_library, *case in cases
            for part in case
            if own_library == library and isinstance(part, dict)
            for name in part
        }
        shaping = [setting for setting in table.values() if setting.ours]
        assert not {own.names for own in shaping if (tried | others).isdisjoint(own.names)}

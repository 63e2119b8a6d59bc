"""The table of LightGBM's and XGBoost's settings.

Error messages, the command line, `translate` and the tables in the docs all come from it.
"""

from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, Final, NamedTuple


class Setting(NamedTuple):
    """One setting of another library, under all its names. LightGBM's main name comes first."""

    names: tuple[str, ...]
    #: From a value to Hedgerow's settings, or to None if that value has no counterpart. Any
    #: setting after the first is only implied: one that the user gave takes its place.
    becomes: Callable[[Any], dict[str, Any] | None]
    ours: str = ""  #: what to write, for the docs
    note: str = ""


def _renamed(names: str, ours: str, note: str = "") -> Setting:
    return Setting(tuple(names.split()), lambda value: {ours: value}, f"`{ours}`", note)


def _switch(names: str, ours: str, off: Any) -> Setting:
    """Return a setting that LightGBM turns off with any number up to zero, and we with `off`."""

    def becomes(value: Any) -> dict[str, Any]:
        return {ours: off if isinstance(value, Real) and value <= 0 else value}

    return Setting(tuple(names.split()), becomes, f"`{ours}`")


def _kept(names: str) -> list[Setting]:
    return [_renamed(name, name) for name in names.split()]


def _needless(names: str, note: str) -> list[Setting]:
    return [Setting((name,), lambda value: {}, "", note) for name in names.split()]


def _lacking(names: str, harmless: tuple[Any, ...], note: str) -> Setting:
    """Return a setting with no counterpart, whose `harmless` values ask for what we do anyway."""

    def becomes(value: Any) -> dict[str, Any] | None:
        # NaN is not equal to itself.
        return (
            {} if any(value == own or (value != value and own != own) for own in harmless) else None
        )

    return Setting(tuple(names.split()), becomes, "", note)


def _device(names: str) -> Setting:
    """Return the setting of the device. A fit takes the first GPU, so no other can be named."""

    def becomes(value: Any) -> dict[str, Any] | None:
        if value in ("gpu", "cuda", "gpu:0", "cuda:0"):
            return {"backend": "gpu"}
        return {"backend": "cpu"} if value == "cpu" else None

    return Setting(
        tuple(names.split()),
        becomes,
        '`backend="cpu"` or `"gpu"`. Choose among GPUs with `CUDA_VISIBLE_DEVICES`.',
        _ONE_GPU,
    )


def _column_share(names: str, ours: str) -> Setting:
    """Return a share of the columns, which LightGBM rounds to the nearest count and we down."""
    return Setting(
        tuple(names.split()),
        lambda value: {ours: value if value == 1 else {"nearest": value}},
        f'`{ours}={{"nearest": share}}`',
    )


def _less_one(name: str) -> Setting:
    """Return a limit on categories that the other library stays below, and Hedgerow reaches."""
    return Setting(
        (name,),
        lambda value: {name: value - 1 if isinstance(value, Integral) else value},
        f"`{name}`, less one",
    )


def is_on(value: Any) -> bool:
    """Return whether LightGBM reads the value of a switch as true."""
    return str(value).lower() in ("true", "+", "1")


def _threads(names: str) -> Setting:
    return Setting(tuple(names.split()), lambda value: {"n_jobs": value or None}, "`n_jobs`")


def _tree_method(value: Any) -> dict[str, Any] | None:
    if value == "gpu_hist":
        return {"backend": "gpu"}
    return None if value == "exact" else {"tree_method": "hist" if value == "auto" else value}


def _categorical(value: Any) -> dict[str, Any]:
    if not isinstance(value, str):
        return {"categorical_features": value}
    if value in ("auto", ""):
        return {}
    words = value.removeprefix("name:").split(",")
    are_numbers = all(word.isdecimal() for word in words) and not value.startswith("name:")
    return {"categorical_features": list(map(int, words)) if are_numbers else words}


def _feature_types(value: Any) -> dict[str, Any]:
    kinds = value if isinstance(value, Iterable) else ()
    return {"categorical_features": [at for at, kind in enumerate(kinds) if kind == "c"]}


def at_lengths(metric: str, lengths: Any) -> list[str]:
    """Return the metric at each of LightGBM's `eval_at`: a number, a list, or text with commas."""
    if isinstance(lengths, str) or not isinstance(lengths, Iterable):
        lengths = str(lengths).split(",")
    # LightGBM sorts them, which decides the one that `first_metric_only` watches.
    words = sorted((str(length).strip() for length in lengths), key=lambda word: (len(word), word))
    return [f"{metric}@{word}" for word in words]


_BAR: Final = "Hedgerow prints no log. `verbose` turns its progress bar on or off."
_TREES_ONLY: Final = "Hedgerow has plain boosted trees, and forests in estimators of their own."
_EVEN_ROWS: Final = "`subsample` draws rows evenly."
_ONE_GPU: Final = 'Set `backend="gpu"`, and choose with `CUDA_VISIBLE_DEVICES`.'
_PAIRS: Final = "Pairs are those of that library's default: each has a row near its query's top."
_GAINS: Final = "A grade's gain is `2**grade - 1`."
_SCALED: Final = "Each query's gradients are always scaled."
_EXACT_BINS: Final = "Bins come from exact quantiles of all rows."
_MANY_CATEGORIES: Final = "`cat_penalty` and `min_cat_weight` hold back columns of many categories."
_TUNES_SPEED: Final = "It tunes that library's speed or memory."

_IN_BOTH: Final = [
    _less_one("max_cat_to_onehot"),
    *_needless("num_class", "The classes are counted from `y`."),
    *_needless("verbosity silent", _BAR),
    *_needless(
        "importance_type", "`feature_importances_` is always each feature's share of the gain."
    ),
]

LIGHTGBM: Final = [
    Setting(
        ("num_leaves", "num_leaf", "max_leaves", "max_leaf", "max_leaf_nodes"),
        lambda value: {"max_leaves": value, "grow_policy": "lossguide", "max_depth": None},
        '`max_leaves`, with `grow_policy="lossguide"` and `max_depth=None`',
    ),
    Setting(
        (
            "min_data_in_leaf",
            "min_child_samples",
            "min_data_per_leaf",
            "min_data",
            "min_samples_leaf",
        ),
        lambda value: {"min_samples_leaf": value or 1},
        "`min_samples_leaf`",
    ),
    _renamed(
        "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
        "num_boost_round n_estimators max_iter",
        "n_estimators",
    ),
    _renamed("learning_rate shrinkage_rate eta", "learning_rate"),
    _renamed("objective objective_type app application loss", "objective"),
    _renamed("metric metrics metric_types eval_metric", "eval_metric"),
    _renamed(
        "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian "
        "min_child_weight",
        "min_child_weight",
    ),
    _renamed("bagging_fraction sub_row subsample bagging", "subsample"),
    Setting(
        ("bagging_freq", "subsample_freq"),
        lambda value: {},
        note="A `subsample` below 1 draws new rows in every round.",
    ),
    _column_share("feature_fraction sub_feature colsample_bytree", "colsample_bytree"),
    _column_share(
        "feature_fraction_bynode sub_feature_bynode colsample_bynode", "colsample_bynode"
    ),
    _renamed("lambda_l1 reg_alpha l1_regularization", "reg_alpha"),
    _renamed("lambda_l2 reg_lambda lambda l2_regularization", "reg_lambda"),
    _renamed("min_gain_to_split min_split_gain", "gamma"),
    _switch("max_delta_step max_tree_output max_leaf_output", "max_delta_step", 0),
    _renamed("extra_trees extra_tree", "random_thresholds"),
    _renamed("max_bin max_bins", "max_bin"),
    _switch(
        "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change",
        "early_stopping_rounds",
        None,
    ),
    _renamed(
        "monotone_constraints mc monotone_constraint monotonic_cst",
        "monotone_constraints",
    ),
    _renamed("alpha", "quantile_alpha"),
    Setting(
        ("is_unbalance", "unbalance", "unbalanced_sets"),
        lambda value: {"objective": "auto:lightgbm-unbalanced"} if is_on(value) else {},
        '`objective="auto:lightgbm-unbalanced"`',
    ),
    Setting(
        ("interaction_constraints",),
        lambda value: {"interaction_constraints": {"only": value}},
        '`interaction_constraints={"only": lists}`',
    ),
    Setting(
        ("categorical_feature", "cat_feature", "categorical_column", "categorical_features"),
        _categorical,
        "`categorical_features`",
    ),
    _renamed("seed random_seed random_state", "random_state"),
    _threads("num_threads num_thread nthread nthreads n_jobs"),
    _device("device_type device"),
    _switch("max_depth", "max_depth", None),
    *_kept("class_weight scale_pos_weight tweedie_variance_power cat_smooth"),
    *_kept("max_cat_threshold"),
    *_IN_BOTH,
    *_needless("verbose metric_freq is_training_metric", _BAR),
    *_needless(
        "bagging_seed feature_fraction_seed data_random_seed extra_seed deterministic",
        "`random_state` seeds every draw, and a fit always repeats exactly.",
    ),
    *_needless(
        "force_col_wise force_row_wise histogram_pool_size feature_pre_filter two_round",
        _TUNES_SPEED,
    ),
    *_needless("subsample_for_bin bin_construct_sample_cnt", _EXACT_BINS),
    _lacking("min_data_in_bin", (1, 3), _EXACT_BINS),
    _lacking("cat_l2", (10,), _MANY_CATEGORIES),
    _lacking("min_data_per_group", (100,), _MANY_CATEGORIES),
    _lacking("boosting boosting_type boost", ("gbdt", "gbrt"), _TREES_ONLY),
    Setting(
        ("eval_at", "ndcg_eval_at", "ndcg_at", "map_eval_at", "map_at"),
        lambda value: {"eval_metric": at_lengths("ndcg", value)},
        '`eval_metric`, as in `["ndcg@5", "map@10"]`',
    ),
    _lacking("lambdarank_truncation_level", (30,), _PAIRS),
    _lacking("lambdarank_norm", (True,), _SCALED),
    _lacking("label_gain", (), _GAINS),
    _lacking("task", ("train",), "`fit` trains, and `predict` predicts."),
    _lacking("data_sample_strategy", ("bagging",), _EVEN_ROWS),
    _lacking("pos_bagging_fraction", (1,), _EVEN_ROWS),
    _lacking("neg_bagging_fraction", (1,), _EVEN_ROWS),
    _lacking("monotone_constraints_method", ("basic",), "Constraints are kept in one way."),
    _lacking("gpu_device_id", (-1, 0), _ONE_GPU),
    _lacking("linear_tree linear_trees", (False,), "Leaves are constants."),
    _lacking("path_smooth", (0,), "The nearest is `reg_lambda`."),
    Setting(
        ("first_metric_only",),
        lambda value: {},
        note="Early stopping watches the last metric, so list that one last.",
    ),
    _lacking("boost_from_average", (True,), "To set the start, pass `base_margin` to `fit`."),
    _lacking("zero_as_missing", (False,), "Replace the zeros by NaN."),
    _lacking("use_missing", (True,), "NaN is always a missing value."),
]

XGBOOST: Final = [
    _renamed("learning_rate eta", "learning_rate"),
    _renamed("n_estimators num_boost_round num_round", "n_estimators"),
    _renamed("reg_lambda lambda", "reg_lambda"),
    _renamed("reg_alpha alpha", "reg_alpha"),
    _renamed("gamma min_split_loss", "gamma"),
    _renamed("random_state seed", "random_state"),
    _threads("n_jobs nthread"),
    _device("device"),
    Setting(("tree_method",), _tree_method, "", "Hedgerow has `hist` and `approx`."),
    Setting(("feature_types",), _feature_types, "`categorical_features`"),
    *_kept(
        "objective eval_metric max_depth max_leaves grow_policy max_bin min_child_weight subsample "
        "colsample_bytree colsample_bylevel colsample_bynode max_delta_step scale_pos_weight "
        "monotone_constraints multi_strategy early_stopping_rounds quantile_alpha huber_slope "
        "tweedie_variance_power interaction_constraints"
    ),
    _less_one("max_cat_threshold"),
    *_IN_BOTH,
    *_needless("enable_categorical", "Text and category columns are always read as categories."),
    *_needless("use_label_encoder", "Classes may be any labels."),
    *_needless("disable_default_eval_metric", "An `eval_metric` replaces the objective's own."),
    *_needless("validate_parameters", "Parameters are always checked."),
    *_needless("predictor max_cached_hist_node", _TUNES_SPEED),
    *_kept("aft_loss_distribution aft_loss_distribution_scale"),
    _lacking("lambdarank_pair_method", ("topk",), _PAIRS),
    _lacking("lambdarank_num_pair_per_sample", (32,), _PAIRS),
    _lacking("lambdarank_normalization", (True,), _SCALED),
    _lacking("ndcg_exp_gain", (True,), _GAINS),
    _lacking("lambdarank_unbiased", (False,), "Grades are not corrected for a row's position."),
    _lacking("booster", ("gbtree",), _TREES_ONLY),
    _lacking("num_parallel_tree", (1,), _TREES_ONLY),
    _lacking("sampling_method", ("uniform",), _EVEN_ROWS),
    _lacking("missing", (float("nan"),), "Replace that value by NaN."),
    _lacking("base_score", (), "Leave it out to learn it, or pass `base_margin` to `fit`."),
    _lacking("gpu_id", (-1,), _ONE_GPU),
    _lacking("feature_weights", (), "Features are drawn evenly."),
    _lacking("callbacks", ([], ()), "A callback here is a function of the fit's progress."),
]

TITLES: Final = {"lightgbm": "LightGBM", "xgboost": "XGBoost"}

BY_NAME: Final = {
    library: {name: setting for setting in table for name in setting.names}
    for library, table in (("lightgbm", LIGHTGBM), ("xgboost", XGBOOST))
}

#: Each library's defaults, where they are not what Hedgerow has once `learning_rate` is set.
DEFAULTS: Final[dict[str, dict[str, Any]]] = {
    "lightgbm": {
        "n_estimators": 100,
        "learning_rate": 0.1,
        "max_leaves": 31,
        "max_depth": None,
        "grow_policy": "lossguide",
        "min_samples_leaf": 20,
        "min_child_weight": 0.001,
        "reg_lambda": 0.0,
        "max_cat_to_onehot": 3,
        "max_cat_threshold": 32,
        # LightGBM has no such thing, but without it we lose up to a sixth more than LightGBM does
        # where categories are thousands.
        "cat_statistics": True,
        "multi_strategy": "one_output_per_tree",
        "derived_features": None,
    },
    "xgboost": {
        "n_estimators": 100,
        "learning_rate": 0.3,
        "max_depth": 6,
        # Unlike an "auto" penalty, XGBoost's do not follow the sample weights.
        "min_child_weight": 1.0,
        "reg_lambda": 1.0,
        "max_cat_to_onehot": 3,
        "max_cat_threshold": 63,
        "multi_strategy": "one_output_per_tree",
        "derived_features": None,
    },
}

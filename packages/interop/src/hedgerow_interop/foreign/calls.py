"""LightGBM's and XGBoost's arguments of calls, attributes, classes and functions."""

from collections.abc import Mapping
from typing import Final


def _by_name(advice: Mapping[str, str]) -> dict[str, str]:
    return {name: sentence for names, sentence in advice.items() for name in names.split()}


_EARLY_STOPPING: Final = "Give the estimator early_stopping_rounds."

#: An argument of fit that is also a setting gets its advice from the table of those.
FIT: Final = _by_name(
    {
        "callbacks": "For early_stopping(n), give the estimator early_stopping_rounds=n. Leave "
        "out log_evaluation, and read evals_result_ in place of record_evaluation.",
        "init_score": "Write base_margin.",
        "xgb_model": "Write init_model.",
        "eval_X eval_y": "Write eval_set=[(X, y)].",
        "eval_sample_weight sample_weight_eval_set eval_class_weight": "Write "
        "eval_set=[(X, y, sample_weight)].",
        "eval_init_score base_margin_eval_set": "Write eval_set=[(X, y, None, base_margin)].",
        "eval_names": "Leave it out. The sets are named validation_0, validation_1 and so on.",
        "feature_name": "Leave it out. Names come from the columns of a data frame.",
        "group": "Write qid=np.repeat(np.arange(len(group)), group), for BoostingRanker.",
        "eval_group": "Write eval_qid, with each row's query, for BoostingRanker.",
        "qid eval_qid": "It is for BoostingRanker.",
        "eval_at": 'Give the estimator eval_metric="ndcg@5", or your own length.',
    }
)

PREDICT: Final = _by_name(
    {
        "raw_score output_margin": "Call predict_margin(X).",
        "pred_leaf": "Call apply(X).",
        "pred_contrib pred_contribs": "Call hr.shap_values(model, X).",
        "num_iteration ntree_limit start_iteration": "Leave it out to predict with the best round, "
        "or write iteration_range=(first, stop).",
        "validate_features": "Leave it out. Columns are always matched by name.",
    }
)

DATASET: Final = _by_name(
    {
        "data": "Write X.",
        "label": "Write y.",
        "weight": "Write sample_weight.",
        "init_score": FIT["init_score"],
        "reference": "Write like.",
        "group": FIT["group"],
        "label_lower_bound label_upper_bound": "Write y=censored(lower=..., upper=...), for "
        "BoostingSurvival.",
        "categorical_feature": "Write categorical_features.",
        "feature_name": FIT["feature_name"],
        "free_raw_data params": "Leave it out. A data set keeps only bins, and has max_bin.",
    }
)

CV: Final = _by_name(
    {
        "nfold folds": "Write cv, and pass an estimator in place of the dict of settings.",
        "num_boost_round": "Give the estimator n_estimators.",
        "early_stopping_rounds callbacks": _EARLY_STOPPING,
        "metrics": "Give the estimator eval_metric.",
        "seed shuffle stratified": "Write cv=StratifiedKFold(5, shuffle=True, random_state=seed).",
        "as_pandas": "Leave it out, and pass the result to pd.DataFrame.",
        "verbose_eval": "Give the estimator verbose=True.",
    }
)

PLOT_IMPORTANCES: Final = _by_name(
    {
        "max_num_features": "Write max_features.",
        "importance_type": "Leave it out. The bars are each feature's share of the gain.",
        "figsize height title xlabel ylabel grid show_values": "Leave it out, and style the axes "
        "that are returned, or pass your own as ax.",
    }
)

ATTRIBUTES: Final = _by_name(
    {
        "best_iteration": "Write best_iteration_, which counts from 0.",
        "best_ntree_limit": "Leave it out: predict stops at the best round by itself.",
        "n_estimators_ n_iter_": "Write best_iteration_ + 1, the rounds that predict uses.",
        "best_score": "Write best_score_.",
        "evals_result": "Write evals_result_, with no call.",
        "feature_name_ feature_name feature_names": "Write feature_names_in_.",
        "feature_importance get_score get_fscore": "Write feature_importances_.",
        "n_features_": "Write n_features_in_.",
        "n_classes_": "Write len(model.classes_).",
        "save_model": "Call save(path).",
        "load_model": "Call hr.load(path), or for their files hr.from_xgboost or hr.from_lightgbm.",
        "booster_ get_booster": "Leave it out: the estimator is the model.",
        "trees_to_dataframe dump_model get_dump": "Call hr.trees_table(model).",
        "get_xgb_params": "Write params_.",
    }
)

MODULE: Final = _by_name(
    {
        "LGBMClassifier XGBClassifier": "Write BoostingClassifier.",
        "LGBMRegressor XGBRegressor": "Write BoostingRegressor.",
        "LGBMRanker XGBRanker": "Write BoostingRanker.",
        "XGBRFClassifier": "Write ForestClassifier.",
        "XGBRFRegressor": "Write ForestRegressor.",
        "DMatrix QuantileDMatrix": "Write Dataset(X, y) for fit, and give predict the table.",
        "train": "Write BoostingRegressor(**translate(params, library)).fit(X, y, eval_set=...), "
        "or BoostingClassifier and then predict_proba. The rounds are n_estimators.",
        "Booster": "Call load(path), or for their files from_xgboost or from_lightgbm.",
        "early_stopping callback": f"Leave out the callback. {_EARLY_STOPPING}",
        "log_evaluation": "Leave out the callback. verbose=True shows progress.",
        "record_evaluation": "Leave out the callback, and read evals_result_.",
        "plot_importance": "Write plot_importances.",
        "plot_metric": "Write plot_learning_curves.",
    }
)

#: For the keywords of each function, and the attributes of an estimator and of the module.
BY_PLACE: Final = {
    "fit": FIT,
    "predict": PREDICT,
    "predict_proba": PREDICT,
    "Dataset": DATASET,
    "cv": CV,
    "plot_importances": PLOT_IMPORTANCES,
    "estimator": ATTRIBUTES,
    "module": MODULE,
}

"""Hedgerow and its peers at equal settings, on all cores."""

from dataclasses import dataclass

DEPTH, LEARNING_RATE, BINS = 6, 0.3, 256


@dataclass(frozen=True)
class Job:
    task: str  #: regression, binary, multiclass or multilabel
    n_trees: int
    tree_method: str = "hist"
    split_outputs: str | None = None
    learning_rate: float = LEARNING_RATE

    @property
    def classifies(self):
        return self.task != "regression"


def hedgerow(job, **parameters):
    import hedgerow as hr

    kind = hr.BoostingClassifier if job.classifies else hr.BoostingRegressor
    own = {"tree_method": job.tree_method, "split_outputs": job.split_outputs, "verbose": False}
    as_xgboost = {"min_child_weight": 1, "reg_lambda": 1, "scale_targets": False}
    return kind(**_shared(job), **own, **as_xgboost, **parameters)


def hedgerow_best_first(job):
    """As near to `lightgbm_defaults` as Hedgerow's parameters go."""
    return hedgerow(job).set_params(**_like_lightgbm_defaults(job))


def hessboost(job):
    from hessboost.sklearn import HessboostClassifier, HessboostRegressor

    kind = HessboostClassifier if job.classifies else HessboostRegressor
    return kind(**_shared(job), tree_method=job.tree_method, min_child_weight=1, reg_lambda=1)


def hessboost_best_first(job):
    return hessboost(job).set_params(**_like_lightgbm_defaults(job))


def xgboost(job, **parameters):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBClassifier if job.classifies else XGBRegressor
    return kind(**_shared(job), tree_method=job.tree_method, enable_categorical=True, **parameters)


def xgboost_vector_leaves(job, **parameters):
    return xgboost(job, multi_strategy="multi_output_tree", **parameters)


def lightgbm(job):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if job.classifies else LGBMRegressor
    # Its bins do not count the one for missing values, and only 255 others fit a byte.
    return kind(
        **_shared(job) | {"max_bin": BINS - 1}, num_leaves=2**DEPTH, reg_lambda=1, verbose=-1
    )


def lightgbm_small_leaves(job):
    """With XGBoost's least size of a leaf: a Hessian sum of 1, in place of 20 rows."""
    return lightgbm(job).set_params(min_child_samples=1, min_child_weight=1)


def lightgbm_defaults(job):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if job.classifies else LGBMRegressor
    return kind(n_estimators=job.n_trees, learning_rate=job.learning_rate, verbose=-1)


def catboost(job):
    from catboost import CatBoostClassifier, CatBoostRegressor

    quiet = {"verbose": False, "allow_writing_files": False}
    parameters = _shared(job) | {"max_bin": BINS - 2} | quiet
    if job.classifies:
        return CatBoostClassifier(**parameters)
    return CatBoostRegressor(**parameters, loss_function="MultiRMSE")


def scikit_learn(job):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if job.classifies else HistGradientBoostingRegressor
    return kind(
        max_iter=job.n_trees,
        max_depth=DEPTH,
        learning_rate=job.learning_rate,
        max_leaf_nodes=None,
        l2_regularization=1,
        early_stopping=False,
    )


def hedgerow_forest(job):
    import hedgerow as hr

    return hr.ForestClassifier(n_estimators=job.n_trees, max_features="sqrt", verbose=False)


def scikit_learn_forest(job):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(job.n_trees, max_features="sqrt", n_jobs=-1, random_state=0)


def shap_values(contender, model, X):
    if contender is hedgerow:
        import hedgerow as hr

        return hr.shap_values(model, X)
    from xgboost import DMatrix

    return model.get_booster().predict(DMatrix(X), pred_contribs=True)


def _like_lightgbm_defaults(job):
    shape = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
    # LightGBM wants 20 rows in a leaf. Only for squared error is that a fixed sum of Hessians.
    return shape | {"min_child_weight": 1 if job.classifies else 20, "reg_lambda": 0}


def _shared(job):
    return {
        "n_estimators": job.n_trees,
        "max_depth": DEPTH,
        "learning_rate": job.learning_rate,
        "max_bin": BINS,
    }

"""Hedgerow and its peers at equal settings, on all cores."""

from dataclasses import dataclass

import numpy as np

DEPTH, LEARNING_RATE, BINS = 6, 0.3, 256

#: How many fits share one data set, as in a search for parameters.
FITS_ON_ONE_DATASET = 20

#: The rows of a ranking workload lie in queries of this size, one after another.
QUERY_SIZE = 100


@dataclass(frozen=True)
class Job:
    task: str  #: regression, binary, multiclass, multilabel or ranking
    n_trees: int
    tree_method: str = "hist"
    split_outputs: str | None = None
    learning_rate: float = LEARNING_RATE

    @property
    def classifies(self):
        return self.task not in ("regression", "ranking")


def hedgerow(job, **parameters):
    import hedgerow as hr

    kind = hr.BoostingClassifier if job.classifies else hr.BoostingRegressor
    kind = hr.BoostingRanker if job.task == "ranking" else kind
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
    return kind(**_lightgbm_parameters(job))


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


def catboost_for_one_target(job):
    return catboost(job).set_params(loss_function="RMSE")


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


class _Ranker:
    """An estimator whose `fit` takes the queries from the rows' places."""

    def predict(self, X):
        return self._model.predict(X)

    def fit(self, X, y):
        self._model.fit(X, y, **self._queries(np.arange(len(y)) // QUERY_SIZE))
        return self

    def _queries(self, qid):
        return {"qid": qid}


class HedgerowRanker(_Ranker):
    def __init__(self, job):
        self._model = hedgerow(job)


class XGBoostRanker(_Ranker):
    def __init__(self, job):
        from xgboost import XGBRanker

        self._model = XGBRanker(**_shared(job))


class LightGBMRanker(_Ranker):
    def __init__(self, job):
        from lightgbm import LGBMRanker

        self._model = LGBMRanker(**_lightgbm_parameters(job))

    def _queries(self, qid):
        return {"group": np.bincount(qid)}


class _FitsOnOneDataset:
    """An estimator whose `fit` builds a data set once, and trains many binary models on it."""

    classes_ = (0, 1)

    def __init__(self, job):
        self._job = job

    def fit(self, X, y):
        data = self._dataset(X, y)
        for _ in range(FITS_ON_ONE_DATASET):
            self._last_model = self._train(data)
        return self


class HedgerowOnDataset(_FitsOnOneDataset):
    def _dataset(self, X, y):
        import hedgerow as hr

        return hr.Dataset(X, y)

    def _train(self, data):
        return hedgerow(self._job).fit(data)

    def predict_proba(self, X):
        return self._last_model.predict_proba(X)


class LightGBMOnDataset(_FitsOnOneDataset):
    def _dataset(self, X, y):
        from lightgbm import Dataset

        # It is binned by the first `train`, with that call's parameters.
        return Dataset(X, y)

    def _train(self, data):
        from lightgbm import train

        parameters = _lightgbm_parameters(self._job) | {"objective": "binary"}
        n_trees = parameters.pop("n_estimators")
        return train(parameters, data, n_trees)

    def predict_proba(self, X):
        positive = self._last_model.predict(X)
        return np.column_stack([1 - positive, positive])


def shap_values(contender, model, X):
    if contender is hedgerow:
        import hedgerow as hr

        return hr.shap_values(model, X)
    from xgboost import DMatrix

    return model.get_booster().predict(DMatrix(X), pred_contribs=True)


def _lightgbm_parameters(job):
    # Its bins do not count the one for missing values, and only 255 others fit a byte.
    own = {"max_bin": BINS - 1, "num_leaves": 2**DEPTH, "reg_lambda": 1, "verbose": -1}
    return _shared(job) | own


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

"""Hedgerow and its peers at equal settings, on all cores."""

from dataclasses import dataclass

DEPTH, LEARNING_RATE, BINS = 6, 0.3, 256


@dataclass(frozen=True)
class Job:
    binary: bool
    n_trees: int
    tree_method: str = "hist"
    split_outputs: str | None = None


def hedgerow(job):
    import hedgerow as hr

    kind = hr.BoostingClassifier if job.binary else hr.BoostingRegressor
    own = {"tree_method": job.tree_method, "split_outputs": job.split_outputs, "verbose": False}
    return kind(**_shared(job), **own, min_child_weight=1, reg_lambda=1)


def xgboost(job, **parameters):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBClassifier if job.binary else XGBRegressor
    return kind(**_shared(job), tree_method=job.tree_method, **parameters)


def xgboost_vector_leaves(job):
    return xgboost(job, multi_strategy="multi_output_tree")


def lightgbm(job):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if job.binary else LGBMRegressor
    # Its bins do not count the one for missing values, and only 255 others fit a byte.
    return kind(
        **_shared(job) | {"max_bin": BINS - 1}, num_leaves=2**DEPTH, reg_lambda=1, verbose=-1
    )


def catboost(job):
    from catboost import CatBoostClassifier, CatBoostRegressor

    quiet = {"verbose": False, "allow_writing_files": False}
    parameters = _shared(job) | {"max_bin": BINS - 2} | quiet
    if job.binary:
        return CatBoostClassifier(**parameters)
    return CatBoostRegressor(**parameters, loss_function="MultiRMSE")


def scikit_learn(job):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if job.binary else HistGradientBoostingRegressor
    return kind(
        max_iter=job.n_trees,
        max_depth=DEPTH,
        learning_rate=LEARNING_RATE,
        max_leaf_nodes=None,
        l2_regularization=1,
        early_stopping=False,
    )


def _shared(job):
    return {
        "n_estimators": job.n_trees,
        "max_depth": DEPTH,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS,
    }

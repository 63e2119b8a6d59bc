"""The features that the sweep times: each one's data, and its settings for us and for a peer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn import metrics

from synthetic import make_data

#: Rows and columns. No other benchmark has these shapes or this seed.
SIZES = {"small": (4000, 13), "large": (180_000, 33)}
_SEED = 20

QUERY_SIZE = 40
_LEVELS = 6, 40, 700

#: LightGBM's defaults, in Hedgerow's words.
_LIKE_LIGHTGBM = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_leaves": 31,
    "max_depth": 0,
    "grow_policy": "lossguide",
    "min_samples_leaf": 20,
    "min_child_weight": 0.001,
    "reg_lambda": 0,
}


def _counts(Y):
    return np.random.default_rng(_SEED).poisson(np.exp(Y[:, 0] / 2))


def _grades(Y):
    return np.digitize(Y[:, 0], np.quantile(Y[:, 0], (0.4, 0.7, 0.85, 0.95)))


def _one_less_ndcg(grades, scores):
    lists = (own.reshape(-1, QUERY_SIZE) for own in (2**grades - 1, scores))
    return 1 - metrics.ndcg_score(*lists, k=10)


def _squared_error(labels, margins):
    return margins - labels, np.ones_like(margins)


@dataclass(frozen=True)
class Task:
    kind: str = "Regressor"  #: the end of the estimator's name
    labels: Callable = lambda Y: Y[:, 0]
    loss: Callable = metrics.root_mean_squared_error
    ours: dict = field(default_factory=dict)
    theirs: dict = field(default_factory=dict)
    is_forest: bool = False
    has_categories: bool = False
    has_gaps: bool = False
    has_eval_set: bool = False

    def data(self, size):
        """The training frame and labels, and as many held-out rows again."""
        n_rows, n_columns = SIZES[size]
        X, Y = make_data(2 * n_rows, n_columns, 4, seed=_SEED)
        frame, random = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(_SEED)
        if self.has_gaps:
            frame = frame.mask(random.random(X.shape) < 0.15)
        for at, count in enumerate(_LEVELS if self.has_categories else ()):
            codes = random.permutation(count)[pd.qcut(X[:, at], count, labels=False)]
            frame[f"x{at}"] = pd.Categorical.from_codes(codes, [f"c{n}" for n in range(count)])
        y = self.labels(Y)
        return frame[:n_rows], y[:n_rows], frame[n_rows:], y[n_rows:]

    def parameters(self):
        return self.ours if self.is_forest else _LIKE_LIGHTGBM | self.ours

    def hedgerow(self, **execution):
        import hedgerow as hr

        kind = getattr(hr, ("Forest" if self.is_forest else "Boosting") + self.kind)
        return kind(**self.parameters(), **execution, verbose=False)

    def peer(self):
        """LightGBM, with a model for each of several targets, or scikit-learn's forest."""
        import lightgbm
        from sklearn import ensemble, multioutput

        if self.is_forest:
            return getattr(ensemble, f"RandomForest{self.kind}")(**self.theirs, n_jobs=-1)
        model = getattr(lightgbm, f"LGBM{self.kind}")(**self.theirs, verbose=-1)
        has_several = self.labels(np.zeros((9, 4))).ndim > 1
        return multioutput.MultiOutputRegressor(model) if has_several else model


def _regression(ours, theirs, **more):
    return Task(ours={"objective": ours}, theirs={"objective": theirs}, **more)


def _classification(labels, **more):
    return Task("Classifier", labels, metrics.log_loss, **more)


def _is_positive(Y):
    return (Y[:, 0] > 0).astype(np.int64)


_SHARES = {"subsample": 0.7, "colsample_bytree": 0.7}

# LightGBM multiplies the Hessians of five classes by 5/4, and Hedgerow by 2. This evens the steps.
_FOR_CLASSES = {"learning_rate": 0.16}
_TREE_FOR_EACH = _FOR_CLASSES | {"multi_strategy": "one_output_per_tree"}

TASKS = {
    "regression": Task(),
    "binary": _classification(_is_positive),
    "categories": _classification(_is_positive, has_categories=True),
    "missing values": Task(has_gaps=True),
    "5 classes": _classification(_grades, ours=_FOR_CLASSES),
    "5 classes, a tree each": _classification(_grades, ours=_TREE_FOR_EACH),
    "4 targets": Task(labels=lambda Y: Y),
    "Poisson": _regression(
        "count:poisson", "poisson", labels=_counts, loss=metrics.mean_poisson_deviance
    ),
    "absolute error": _regression("reg:absoluteerror", "l1", loss=metrics.mean_absolute_error),
    "a quantile": Task(
        loss=lambda y, found: metrics.mean_pinball_loss(y, found, alpha=0.9),
        ours={"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        theirs={"objective": "quantile", "alpha": 0.9},
    ),
    "a Python loss": _regression(_squared_error, _squared_error),
    "sampling": Task(ours=_SHARES, theirs=_SHARES | {"subsample_freq": 1}),
    "monotone": Task(
        ours={"monotone_constraints": {0: 1, 1: -1}}, theirs={"monotone_constraints": [1, -1]}
    ),
    "an eval_set with auc": _classification(
        _is_positive, ours={"eval_metric": "auc"}, theirs={"metric": "auc"}, has_eval_set=True
    ),
    "ranking": Task("Ranker", _grades, _one_less_ndcg),
    "a forest": Task(
        "Classifier",
        _is_positive,
        lambda y, found: metrics.brier_score_loss(y, found[:, 1]),
        ours={"n_estimators": 8},
        theirs={"n_estimators": 8},
        is_forest=True,
    ),
}

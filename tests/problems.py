"""A Hypothesis strategy over data shapes and parameters. Every training feature belongs here."""

from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import hedgerow as hr


def squared_error(y_true, margin):
    return margin - y_true, np.ones_like(margin)


def pseudo_huber(y_true, margin):
    root = np.sqrt(1 + (margin - y_true) * (margin - y_true))
    return (margin - y_true) / root, 1 / (root * root * root)


class SquaredErrorSplitOnItsSum:
    def __call__(self, y_true, margin):
        return squared_error(y_true, margin)

    def split_gradients(self, grad, hess):
        return grad[:, 0] + grad[:, -1], hess[:, 0]


_COLUMNS = {
    "normal": lambda r, n: r.normal(size=n),
    "offset": lambda r, n: 1.7e9 + r.normal(size=n),
    "ties": lambda r, n: r.integers(-2, 3, n) * np.where(r.random(n) < 0.5, -1.0, 1.0),
    "zeros": lambda r, n: np.where(r.random(n) < 0.8, 0.0, r.normal(size=n)),
    "skewed": lambda r, n: np.floor(r.exponential(size=n) ** 3),
    "gaps": lambda r, n: np.where(r.random(n) < 0.3, np.nan, r.normal(size=n)),
    "extreme": lambda r, n: r.choice([-np.inf, -1e300, -5e-324, 0, 1e-42, 1, np.inf, np.nan], n),
    "sentinels": lambda r, n: np.where(r.random(n) < 0.02, r.choice([-999, 1e20], n), r.random(n)),
    "roundings": lambda r, n: np.sin(r.integers(0, 24, n) * (np.pi / 12)),
    "constant": lambda r, n: np.ones(n),
    "empty": lambda r, n: np.full(n, np.nan),
    "category3": lambda r, n: r.choice([0, 10, 20, np.nan], n),
    "category9": lambda r, n: r.integers(0, 9, n).astype(float),
    "category30": lambda r, n: r.integers(0, 30, n).astype(float),
    "category90": lambda r, n: np.where(r.random(n) < 0.1, np.nan, r.integers(0, 90, n)),
}

_OPTIONS = {
    "max_depth": [1, 3, 9],
    "max_leaves": [2, 5, 12],
    "grow_policy": ["lossguide"],
    "max_bin": [2, 7, 300],
    "min_child_weight": [0, 4],
    "min_samples_leaf": [3, 0.1],
    "reg_lambda": [0, 5],
    "reg_alpha": [0.5],
    "gamma": [0.3],
    "max_delta_step": [0.4],
    "colsample_bytree": [0.6],
    "colsample_bylevel": [0.6],
    "colsample_bynode": [0.6],
    "max_cat_to_onehot": [0, 10],
    "max_cat_threshold": [2],
    "cat_smooth": [0],
    "min_cat_weight": [0, 2],
    "cat_penalty": [0, 0.1],
    "random_state": [7],
    "tree_method": ["approx"],
    "split_outputs": [1, 2],
    "multi_strategy": ["one_output_per_tree"],
    "random_thresholds": [True],
    "warm_up": [2, 50],
}

#: These draw by a row's number, so the order of the rows matters.
_BY_ROW_NUMBER = {
    "subsample": [0.6],
    "cat_statistics": [True],
    "blend": [[{"cat_penalty": 0}, {"random_thresholds": True, "subsample": 0.9, "max_depth": 2}]],
}

_FOREST_OPTIONS = {
    "max_features": [1, 0.5, None],
    "min_samples_leaf": [2, 0.1],
    "min_child_weight": [2],
    "min_weight_fraction_leaf": [0.1],
    "max_depth": [2, 6],
    "max_leaves": [7],
    "grow_policy": ["lossguide"],
    "max_bin": [3, 300],
    "colsample_bytree": [0.6],
    "colsample_bylevel": [0.6],
    "max_cat_to_onehot": [0, 10],
    "min_cat_weight": [0],
    "split_outputs": [1, 2],
    "random_state": [7],
}

_FOREST_SAMPLES = [
    {},
    {"oob_score": True},
    {"oob_score": True, "max_samples": 0.5},
    {"oob_score": True, "bootstrap": False, "subsample": 0.6},
    {"subsample": 0.8},
]

#: Objectives of regression, with the parameters that go with them.
_LOSSES = [
    {},
    {},
    {"objective": squared_error},
    {"objective": pseudo_huber},
    {"objective": SquaredErrorSplitOnItsSum()},
    {"objective": "reg:absoluteerror"},
    {"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.2], "eval_metric": "quantile"},
    {"objective": "reg:pseudohubererror", "huber_slope": 0.5, "eval_metric": "mphe"},
    {"objective": "count:poisson", "eval_metric": "poisson-deviance"},
    {"objective": "reg:gamma", "eval_metric": "gamma-deviance"},
    {"objective": "reg:tweedie", "eval_metric": "tweedie-deviance"},
    {"objective": "reg:tweedie", "eval_metric": "tweedie-deviance", "tweedie_variance_power": 1},
    {"objective": "reg:squaredlogerror", "eval_metric": "rmsle"},
    {"objective": "reg:logistic"},
]

#: Its calibration holds out rows by their numbers.
_NORMAL = {"objective": "reg:normal", "eval_metric": "normal-nloglik"}

#: The tasks whose losses tie a row to others, which any rank may hold.
_TIED_LOSSES = {
    "ranking": [
        {"objective": name, "eval_metric": ["map@3", "ndcg"]}
        for name in ("rank:ndcg", "rank:map", "rank:pairwise")
    ],
    "survival": [
        {"objective": "survival:cox", "eval_metric": ["concordance", "cox-nloglik"]},
        {"objective": "survival:aft", "eval_metric": ["concordance", "aft-nloglik"]},
    ],
}

_KINDS = {
    "regression": hr.BoostingRegressor,
    "ranking": hr.BoostingRanker,
    "survival": hr.BoostingSurvival,
}

_METRICS = {
    "regression": ["mae", "mape", "r2", "rmse"],
    "binary": ["error", "f1", "aucpr", "auc", "logloss"],
    "multilabel": ["error", "f1", "auc", "logloss"],
    "multiclass": ["merror", "f1", "auc", "mlogloss"],
}


@dataclass
class Problem:
    kind: type
    parameters: dict
    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    weights: np.ndarray | None = field(repr=False)
    offsets: np.ndarray | None = field(repr=False)
    #: The features of an evaluation set, which has the labels of every second training row.
    eval_X: np.ndarray | None = field(default=None, repr=False)
    queries: np.ndarray | None = field(default=None, repr=False)
    groups: np.ndarray | None = field(default=None, repr=False)
    timestamps: np.ndarray | None = field(default=None, repr=False)

    def estimator(self, **execution):
        return self.kind(**self.parameters, **execution)

    def arguments(self, X=None, rows=slice(None)):
        """Of `fit`, for the same data in another form or order."""
        X = self.X if X is None else X
        by_row = {"X": X, "y": self.y, "sample_weight": self.weights, "base_margin": self.offsets}
        by_row |= {"qid": self.queries, "groups": self.groups, "timestamps": self.timestamps}
        given = {name: data[rows] for name, data in by_row.items() if data is not None}
        if self.eval_X is not None:
            eval_X = type(X)(self.eval_X) if sparse.issparse(X) else self.eval_X
            offsets = None if self.offsets is None else self.offsets[::2]
            given["eval_set"] = [(eval_X, self.y[::2], None, offsets)]
            if self.queries is not None:
                given["eval_qid"] = [self.queries[::2]]
        return given

    def fit_dataset(self, X=None, **execution):
        """As `fit`, through a `Dataset`. `approx` needs the values, so it takes the table."""
        arguments, model = self.arguments(X), self.estimator(**execution)
        if model.get_params().get("tree_method") == "approx":
            return model.fit(**arguments)
        held_out, (queries,) = arguments.pop("eval_set", []), arguments.pop("eval_qid", [None])
        made_with = {n: getattr(model, n) for n in ("categorical_features", "max_bin", "backend")}
        data = hr.Dataset(**arguments, **made_with)
        held_out = [hr.Dataset(*own, qid=queries, like=data) for own in held_out]
        return model.fit(data, **({"eval_set": held_out} if held_out else {}))

    def fit_scanned(self, cuts, store=np.asarray, cache=None, **execution):
        """As `fit_dataset`, from batches of the rows between these cuts."""
        arguments, model = self.arguments(), self.estimator(**execution)
        if model.get_params().get("tree_method") == "approx":
            return model.fit(**arguments)

        def scan(X, *by_row, **keywords):
            def batches():
                for rows in map(slice, [0, *cuts], [*cuts, None]):
                    yield store(X[rows]), *(own if own is None else own[rows] for own in by_row)

            return hr.Dataset.scan(batches, None, cache=cache, **keywords)

        made_with = {n: getattr(model, n) for n in ("categorical_features", "max_bin", "backend")}
        by_row = self.y, self.weights, self.offsets, self.queries, self.groups, self.timestamps
        data = scan(self.X, *by_row, **made_with)
        pairs = zip(arguments.get("eval_set", []), arguments.get("eval_qid", [None]), strict=False)
        held_out = [scan(*own, queries, like=data) for own, queries in pairs]
        return model.fit(data, **({"eval_set": held_out} if held_out else {}))

    def fit(self, **execution):
        return self.estimator(**execution).fit(**self.arguments())


@st.composite
def problems(draw, row_sampling=True, sizes=(12, 60, 300, 700), forest=None, pilots=False):
    """Of boosting or forests, unless `forest` says which. `pilots` leaves the trees' shape open."""
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    forest = draw(st.sampled_from([False, False, True])) if forest is None else forest
    # Full trees have as many nodes as rows, and the naive back end is slow on each.
    n_rows = min(draw(st.sampled_from(sizes)), 90 if forest else 2**31)
    kinds = ["normal", *draw(st.lists(st.sampled_from(sorted(_COLUMNS)), max_size=5))]
    X = np.column_stack([_COLUMNS[kind](random, n_rows) for kind in kinds])
    originals = _originals(random, n_rows, draw(st.sampled_from([0, 0, 0.4])))
    X = X[originals]
    # Rows of equal score and grade are ranked in the table's order.
    tied = [] if forest else ["survival", *["ranking"] * row_sampling]
    task = draw(st.sampled_from(["regression", "regression", *_METRICS, *tied]))
    n_outputs = draw(st.sampled_from([1, 2, 3, 9, 18] if task == "regression" else [2, 3, 9]))
    signals = np.sin(np.nan_to_num(np.clip(X, -2e9, 2e9), nan=1.0))
    y = signals @ random.normal(size=(len(kinds), n_outputs))
    y = _labels(task, y + 0.3 * random.normal(size=y.shape)[originals])

    weights = None
    by_cell = task in ("regression", "multilabel") and y.ndim == 2
    if by_cell and draw(st.booleans()):
        y[1:][random.random(y[1:].shape) < 0.3] = np.nan
    if spread := draw(st.sampled_from([0, 0, 1, 12])):
        # A spread of 12 needs 32-bit gradients.
        shape = y.shape if by_cell and draw(st.booleans()) else n_rows
        weights = np.exp(random.normal(size=shape) * spread / 2) * (random.random(shape) > 0.1)
        weights[0] = draw(st.sampled_from([1, 1, 1e5]))
        weights *= draw(st.sampled_from([1, 1, 1e-20, 1 / 300, 1e15]))
    elif draw(st.sampled_from([False, False, True])):
        weights = random.integers(1, draw(st.sampled_from([2, 4])), n_rows) * 0.3
    if task == "regression" and (outlier := draw(st.sampled_from([0, 0, 0, 1e4, -1e12]))):
        y[:: draw(st.sampled_from([30, 1000]))] = outlier

    categorical = [at for at, kind in enumerate(kinds) if "category" in kind]
    combinations = _combinations(draw, len(kinds), categorical, row_sampling)
    if forest:
        parameters = _forest_parameters(draw, task, y.size // n_rows, row_sampling)
        kind = hr.ForestRegressor if task == "regression" else hr.ForestClassifier
        parameters["categorical_features"] = categorical
        parameters |= {} if "monotone_constraints" in parameters else combinations
        hints = {} if parameters.get("oob_score") else _hints(draw, random, n_rows, None)
        y = _tolerable(y) if task == "regression" else y
        return Problem(kind, parameters, X, y, weights, None, **hints)

    options = _OPTIONS | _BY_ROW_NUMBER if row_sampling else dict(_OPTIONS)
    options["interaction_constraints"] = [[[0, len(kinds) - 1], list(range(1, len(kinds))) or [0]]]
    losses = [*_LOSSES, *[_NORMAL] * row_sampling]
    loss = draw(st.sampled_from(losses)) if task == "regression" else {}
    if task in tied:
        loss = draw(st.sampled_from(_TIED_LOSSES[task]))
        y = y if task == "ranking" else _censored(y, loss["objective"], random)[originals]
    elif loss.get("eval_metric", "").endswith(("deviance", "rmsle")):
        y = np.abs(y) + 0.01
    elif loss.get("objective") == "reg:logistic":
        y = np.abs(y) / (1 + np.abs(y))
    elif task == "regression" and loss in ({}, _NORMAL):
        y = _tolerable(y)
    if task == "regression":
        options["scale_targets"] = [False]
    elif task not in tied:
        options["class_weight"] = ["balanced", {1: 2.5}]
    if task in ("binary", "multilabel"):
        options["scale_pos_weight"] = [3.0]
        options["threshold"] = [0.3]
    if task != "multiclass" and not hasattr(loss.get("objective"), "split_gradients"):
        n_targets = y.size // n_rows
        options["monotone_constraints"] = [
            {0: -1},
            {0: np.resize([1, 0, -1, 0], n_targets).tolist()},
        ]
        options["target_weights"] = [np.resize([3, 0, 1], n_targets).tolist()]
    names = draw(st.lists(st.sampled_from(sorted(options)), max_size=8, unique=True))
    parameters = {"n_estimators": 3, "max_depth": 4, "eval_metric": _METRICS.get(task), **loss}
    parameters |= {name: draw(st.sampled_from(options[name])) for name in names}
    parameters["categorical_features"] = categorical
    parameters |= {} if "monotone_constraints" in parameters else combinations
    if parameters.get("tree_method") == "approx":
        parameters.pop("cat_statistics", None)
    eval_X = None
    if draw(st.booleans()):
        parameters["early_stopping_rounds"] = 1
        eval_X = X[::2].copy()
        eval_X[:, 0] += random.normal(size=len(eval_X))
    elif row_sampling and n_rows > 12 and draw(st.booleans()):
        parameters |= {"early_stopping_rounds": 2, "validation_fraction": 0.2}
        # Early stopping passes over an evaluation set of training rows.
        eval_X = X[::2] if draw(st.booleans()) else None
    if pilots:
        for name in ("max_depth", "max_leaves", "grow_policy", "blend"):
            parameters.pop(name, None)
        parameters |= {"n_estimators": 2, "effort": draw(st.sampled_from(["normal", "high"]))}
    kind = _KINDS.get(task, hr.BoostingClassifier)
    offsets = random.normal(size=n_rows) if draw(st.sampled_from([False, False, True])) else None
    queries = None
    if task == "ranking":
        queries = random.integers(0, max(n_rows // draw(st.sampled_from([3, 40])), 5), n_rows)
        queries = np.sort(queries) if draw(st.booleans()) else queries
        # A ranker refuses a table in which no query has two grades.
        ends = [y.argmin(), y.argmax()]
        queries[ends] = queries[ends[0]]
        if weights is not None:
            weights[ends] = weights.max()
    hints = _hints(draw, random, n_rows, queries)
    return Problem(kind, parameters, X, y, weights, offsets, eval_X, queries, **hints)


def _combinations(draw, n_columns, categorical, row_sampling):
    """Return `derived_features` now and then. A pair's statistics take folds by row number."""
    numbers = [at for at in range(n_columns) if at not in categorical]
    listed = [(numbers[-1], own, numbers[0]) for own in "/-"] * (len(numbers) > 1)
    if len(categorical) > 1 and row_sampling:
        listed.append((categorical[0], "&", categorical[-1]))
    return {"derived_features": listed} if listed and draw(st.integers(0, 3)) == 0 else {}


def _tolerable(y):
    """Bring in the outliers that squared error refuses, since they would drown the other rows."""
    return y.clip(min=-1e4)


def _originals(random, n_rows, share):
    """Return the row that each row repeats. About that share repeat an earlier one."""
    originals = np.arange(n_rows)
    for row in np.flatnonzero(random.random(n_rows) < share):
        originals[row] = originals[random.integers(row + 1)]
    return originals


def _hints(draw, random, n_rows, queries):
    """Return `groups`, `timestamps`, both or neither, scattered over the table or in its order."""

    def numbers(rows_for_each):
        found = random.permutation(n_rows) % max(n_rows // rows_for_each, 6)
        return np.sort(found) if draw(st.booleans()) else found

    hints = {}
    if draw(st.sampled_from([False, False, True])):
        # A query must lie within one group.
        groups = numbers(draw(st.sampled_from([2, 20]))) if queries is None else queries * 3 // 4
        hints["groups"] = groups.astype(draw(st.sampled_from([int, str])))
    if draw(st.sampled_from([False, False, True])):
        days = numbers(draw(st.sampled_from([1, 20])))
        hints["timestamps"] = days.astype(draw(st.sampled_from(["float64", "datetime64[D]"])))
    return hints


def _censored(steps, objective, random):
    """With few distinct times, so that every rank has rows that tie with another's."""
    times, is_seen = steps + random.integers(0, 3, len(steps)), random.random(len(steps)) < 0.7
    is_seen[0] = True
    if objective == "survival:cox":
        return hr.censored(times, is_seen)
    upper = np.where(is_seen, times + random.integers(0, 2, len(steps)), np.inf)
    return hr.censored(lower=times, upper=upper)


def _forest_parameters(draw, task, n_targets, row_sampling):
    options = dict(_FOREST_OPTIONS)
    if task == "regression":
        options["scale_targets"] = [False]
    else:
        options["class_weight"] = ["balanced", "balanced_subsample", {1: 2.5}]
    if task != "multiclass":
        options["monotone_constraints"] = [{0: np.resize([-1, 0, 1], n_targets).tolist()}]
        options["target_weights"] = [np.resize([3, 0, 1], n_targets).tolist()]
    names = draw(st.lists(st.sampled_from(sorted(options)), max_size=5, unique=True))
    samples = [{"bootstrap": False}, *(_FOREST_SAMPLES if row_sampling else [])]
    parameters = {"n_estimators": 2, **draw(st.sampled_from(samples))}
    return parameters | {name: draw(st.sampled_from(options[name])) for name in names}


def _labels(task, scores):
    if task == "regression":
        return scores[:, 0] if scores.shape[1] == 1 else scores * np.arange(1, scores.shape[1] + 1)
    if task == "multilabel":
        return (scores > 0).astype(float)
    n_classes = 2 if task == "binary" else max(3, scores.shape[1])
    return scores[:, 0].argsort().argsort() * n_classes // len(scores)

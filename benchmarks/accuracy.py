"""Held-out loss with default settings, beside the peers' and beside published scores."""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold, train_test_split

import aside_tables
import real_sets

#: Where scikit-learn's 100 trees take many minutes, or on delicious over 20 GB, both grow these.
FEWER_TREES = {"bibtex": 20, "delicious": 5, "flights": 10}

#: The SketchBoost paper's scores, and our settings, which were not tuned on its test split.
PUBLISHED = {
    "scm20d": (
        "SketchBoost 85.8, XGBoost 89.1, CatBoost 91.0",
        {"n_estimators": 5000, "learning_rate": 0.05, "warm_up": 1000, "reg_lambda": 10}
        | {"max_leaves": 64, "max_depth": None, "grow_policy": "lossguide", "subsample": 0.8}
        | {"colsample_bynode": 0.2, "random_thresholds": True}
        | {"split_outputs": 2, "scale_targets": False},
    ),
    "delicious": ("SketchBoost 0.0619, CatBoost 0.0614", {"n_estimators": 400, "effort": "low"}),
}


def hedgerow(task, X, y, X_test, **parameters):
    import hedgerow as hr

    kind = hr.BoostingRegressor if task == "regression" else hr.BoostingClassifier
    return _predict(kind(verbose=False, **parameters).fit(X, y), task, X_test)


def xgboost(task, X, y, X_test):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBRegressor if task == "regression" else XGBClassifier
    return _predict(kind(enable_categorical=True).fit(_undated(X), y), task, _undated(X_test))


def lightgbm(task, X, y, X_test):
    from lightgbm import LGBMClassifier, LGBMRegressor

    if y.ndim == 2:
        one = "regression" if task == "regression" else "binary"
        return np.column_stack([lightgbm(one, X, column, X_test) for column in y.T])
    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    return _predict(kind(verbose=-1).fit(_undated(X), y), task, _undated(X_test))


def catboost(task, X, y, X_test):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    categorical = list(X.select_dtypes("category"))
    model = kind(cat_features=categorical, verbose=False, allow_writing_files=False)
    return _predict(model.fit(_with_codes(X), y), task, _with_codes(X_test))


def hedgerow_forest(task, X, y, X_test, **parameters):
    import hedgerow as hr

    kind = hr.ForestRegressor if task == "regression" else hr.ForestClassifier
    return _predict(kind(verbose=False, **parameters).fit(X, y), task, X_test)


def scikit_learn_forest(task, X, y, X_test, **parameters):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestRegressor if task == "regression" else RandomForestClassifier
    model = kind(n_jobs=-1, random_state=0, **parameters).fit(_with_codes(X), y)
    predicted = _predict(model, task, _with_codes(X_test))
    if task == "multilabel":
        pairs = zip(predicted, model.classes_, strict=True)
        return np.column_stack([chances @ classes for chances, classes in pairs])
    return predicted


def _undated(X):
    """The table with its dates as numbers, which is how the peers take them."""
    if not hasattr(X, "columns"):
        return X
    return X.astype(dict.fromkeys(X.select_dtypes("datetime"), "int64"))


def _with_codes(X):
    if not hasattr(X, "columns"):
        return X
    return _undated(X).assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


def _predict(model, task, X):
    if task == "regression":
        return model.predict(X)
    return model.predict_proba(X)[:, 1] if task == "binary" else model.predict_proba(X)


def _held_out(contender, data, parameters):
    """The predictions and the labels of each split's held-out rows."""
    for train, test in data.splits:
        X_test, y = data.rows(test)
        yield contender(data.task, *data.rows(train), X_test, **parameters).astype(float), y


def _loss(task, predicted, y, unit=1):
    if task == "regression":
        return np.sqrt(np.mean(((predicted - y) / unit) ** 2))
    if task == "multiclass":
        chances = predicted[np.arange(len(y)), y]
    else:
        chances = np.where(y == 1, predicted, 1 - predicted)
    return -np.log(np.maximum(chances, 1e-15)).mean()


def held_out_loss(contender, data, **parameters):
    """Log loss, or RMSE with each target in units of its standard deviation."""
    unit, pairs = data.y.std(axis=0), _held_out(contender, data, parameters)
    return float(np.mean([_loss(data.task, *pair, unit) for pair in pairs]))


def forest_errors(contender, data, n_trees):
    """RMSE as above, or the Brier score and the error rate. Log loss would punish a vote of 0."""
    if data.task == "regression":
        return [held_out_loss(contender, data, n_estimators=n_trees)]
    errors = []
    for chances, y in _held_out(contender, data, {"n_estimators": n_trees}):
        if data.task == "multiclass":
            squares = ((chances - np.eye(chances.shape[1])[y]) ** 2).sum(axis=1)
            errors.append([squares.mean(), np.mean(chances.argmax(axis=1) != y)])
        else:
            errors.append([np.mean((chances - y) ** 2), np.mean((chances > 0.5) != y)])
    return np.mean(errors, axis=0).tolist()


def fold_models(data, parameters):
    """Five models, each stopped early on its own fifth of the training rows, and the test rows."""
    import hedgerow as hr

    kind = hr.BoostingRegressor if data.task == "regression" else hr.BoostingClassifier
    rows, test = train_test_split(np.arange(len(data.y)), test_size=0.2, random_state=42)
    for train, valid in KFold(5, shuffle=True, random_state=42).split(rows):
        model = kind(early_stopping_rounds=50, verbose=False, **parameters)
        yield model.fit(*data.rows(rows[train]), eval_set=[data.rows(rows[valid])]), test


def _peer_losses(data):
    return [held_out_loss(peer, data) for peer in (xgboost, lightgbm)]


def _timed_loss(contender, data, repeats=1):
    """The loss, and the median seconds of a fit and its predictions."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        loss = held_out_loss(contender, data)
        times.append(time.perf_counter() - start)
    return loss, statistics.median(times)


def _default_tables(collection):
    """The names of a collection's tables, and the function that loads one."""
    if collection == "aside":
        return aside_tables.TABLES, aside_tables.load
    load = partial(real_sets.load, subfolder=collection, n_parts=3 if collection == "arena" else 5)
    return real_sets.descriptions(collection), load


def compare_defaults(collection, names, recall):
    ours = {effort: partial(hedgerow, effort=effort) for effort in ("normal", "high", "low")}
    peers, ratios = {"LightGBM": lightgbm, "XGBoost": xgboost}, []
    tables, load = _default_tables(collection)
    print("Loss, and then time, over CatBoost's")
    print(f"{'table':26}{'CatBoost':>18}", *(f"{name:>13}" for name in ours | peers))
    for name in names or tables:
        data = load(name)
        unit = np.array(recall(f"{name}, CatBoost", _timed_loss, catboost, data))
        # The median leaves out the run that loads or compiles kernels.
        repeats = {"normal": 1 if ratios else 3}
        found = [_timed_loss(one, data, repeats.get(key, 1)) for key, one in ours.items()]
        found += [recall(f"{name}, {key}", _timed_loss, one, data) for key, one in peers.items()]
        ratios.append(found / unit)
        cells = (f"{loss:7.3f}{seconds:6.2f}" for loss, seconds in ratios[-1])
        print(f"{name:26}{unit[0]:10.4g}{unit[1]:6.1f} s", *cells, flush=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    print(f"{'geometric mean':44}", *(f"{loss:7.3f}{seconds:6.2f}" for loss, seconds in means))


def compare_quantiles(names, _):
    from lightgbm import LGBMRegressor

    import hedgerow as hr

    print("At the levels 0.1, 0.5 and 0.9: our pinball loss over LightGBM's, and our coverage")
    tables, ratios = real_sets.descriptions("everyday"), []
    for name in names or [name for name in tables if tables[name]["task"] == "regression"]:
        data, cells = real_sets.load(name, subfolder="everyday"), []
        train, (X, y) = map(data.rows, data.splits[0])
        for level in (0.1, 0.5, 0.9):
            ours = hr.BoostingRegressor(objective="reg:quantileerror", quantile_alpha=level)
            peer = LGBMRegressor(objective="quantile", alpha=level, verbose=-1)
            found = [model.fit(*train).predict(X) for model in (ours, peer)]
            ratios.append(np.divide(*(mean_pinball_loss(y, own, alpha=level) for own in found)))
            cells.append(f"{ratios[-1]:8.3f}{np.mean(y <= found[0]):5.0%}")
        print(f"{name:12}", *cells, flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.3f}")


def compare_noise(*_):
    print("Labels of pure noise: our loss over the constant's, the mean and the worst of 8 seeds")
    for n_rows in (200, 1000, 10_000):
        ratios = {"regression": [], "binary": []}
        for random in map(np.random.default_rng, range(8)):
            X, noise = random.normal(size=(n_rows + 5000, 10)), random.normal(size=n_rows + 5000)
            for task, y in (("regression", noise), ("binary", noise > 0.5)):
                found = hedgerow(task, X[:n_rows], y[:n_rows], X[n_rows:]), y[:n_rows].mean()
                ratios[task].append(np.divide(*(_loss(task, own, y[n_rows:]) for own in found)))
        cells = (f"{task} {np.mean(own):.4f} {max(own):.4f}" for task, own in ratios.items())
        print(f"{n_rows:7,} rows", *cells, sep="   ", flush=True)


def compare_boosting(names, recall):
    print(f"{'set':20}{'Hedgerow':>10}{'XGBoost':>10}{'LightGBM':>10}  over the better peer")
    ratios = []
    for name in names or real_sets.descriptions():
        data = real_sets.load(name)
        peers = recall(name, _peer_losses, data)
        ours = held_out_loss(hedgerow, data)
        ratios.append([ours / theirs for theirs in peers])
        losses = "".join(f"{loss:10.4g}" for loss in (ours, *peers))
        print(f"{name:20}{losses}  {max(ratios[-1]):.3f}", flush=True)
    for peer, column in zip(("XGBoost", "LightGBM"), zip(*ratios, strict=True), strict=True):
        print(f"geometric mean of ours over {peer}: {statistics.geometric_mean(column):.3f}")


def compare_forests(names, recall):
    print(f"{'set':20}{'trees':>6}  Hedgerow / scikit-learn: RMSE, or Brier score and error rate")
    ratios = []
    for name in names or real_sets.descriptions():
        data, n_trees = real_sets.load(name), FEWER_TREES.get(name, 100)
        theirs = recall(
            f"{name}, {n_trees} trees", forest_errors, scikit_learn_forest, data, n_trees
        )
        pairs = list(zip(forest_errors(hedgerow_forest, data, n_trees), theirs, strict=True))
        # Two forests that make no error are as good as each other.
        ratios.append([1.0 if ours == peer else ours / peer for ours, peer in pairs])
        cells = (f"{ours:10.4g} / {peer:<10.4g}" for ours, peer in pairs)
        print(f"{name:20}{n_trees:6}", *cells, flush=True)
    for measure, at in (("Brier score", 0), ("error rate", -1)):
        mean = statistics.geometric_mean(own[at] for own in ratios)
        print(f"geometric mean of ours over scikit-learn's, by RMSE and {measure}: {mean:.3f}")


def compare_published(names, _):
    """As in the paper, a score is the mean of the five models' own losses on the test rows."""
    for name in names or PUBLISHED:
        data, (scores, parameters) = real_sets.load(name), PUBLISHED[name]
        losses = []
        for model, test in fold_models(data, parameters):
            X_test, y = data.rows(test)
            losses.append(_loss(data.task, _predict(model, data.task, X_test).astype(float), y))
            print(f"{name}: {losses[-1]:.5g} after {model.best_iteration_ + 1} rounds", flush=True)
        print(f"{name}: Hedgerow {np.mean(losses):.4g} ± {np.std(losses, ddof=1):.2g}; {scores}")


COMPARISONS = {
    **{name: partial(compare_defaults, name) for name in ("everyday", "arena", "aside")},
    "quantiles": compare_quantiles,
    "noise": compare_noise,
    "boosting": compare_boosting,
    "forests": compare_forests,
    "published": compare_published,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", nargs="?", choices=COMPARISONS, default="everyday")
    parser.add_argument("--only", nargs="+", metavar="SET")
    parser.add_argument("--peer-losses", type=Path, help="a JSON file that keeps them between runs")
    arguments = parser.parse_args()
    kept = arguments.peer_losses
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}

    def recall(key, measure, *inputs):
        if key not in known:
            known[key] = measure(*inputs)
            if kept:
                kept.write_text(json.dumps(known))
        return known[key]

    COMPARISONS[arguments.comparison](arguments.only, recall)


if __name__ == "__main__":
    main()

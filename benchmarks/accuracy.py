"""Held-out loss with default parameters: Hedgerow, XGBoost and LightGBM on the real sets."""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np

import real_sets


def hedgerow(task, X, y, X_test, **parameters):
    import hedgerow as hr

    kind = hr.BoostingRegressor if task == "regression" else hr.BoostingClassifier
    return _predict(kind(verbose=False, **parameters).fit(X, y), task, X_test)


def xgboost(task, X, y, X_test):
    from xgboost import XGBClassifier, XGBRegressor

    kind = XGBRegressor if task == "regression" else XGBClassifier
    return _predict(kind(enable_categorical=True).fit(X, y), task, X_test)


def lightgbm(task, X, y, X_test):
    from lightgbm import LGBMClassifier, LGBMRegressor

    if y.ndim == 2:
        one = "regression" if task == "regression" else "binary"
        return np.column_stack([lightgbm(one, X, column, X_test) for column in y.T])
    kind = LGBMRegressor if task == "regression" else LGBMClassifier
    return _predict(kind(verbose=-1).fit(X, y), task, X_test)


def _predict(model, task, X):
    if task == "regression":
        return model.predict(X)
    return model.predict_proba(X)[:, 1] if task == "binary" else model.predict_proba(X)


def held_out_loss(contender, data, **parameters):
    """Log loss, or RMSE with each target in units of its standard deviation."""
    losses = []
    for train, test in data.splits:
        X_test, y = data.rows(test)
        predicted = contender(data.task, *data.rows(train), X_test, **parameters).astype(float)
        if data.task == "regression":
            losses.append(np.sqrt(np.mean(((predicted - y) / data.y.std(axis=0)) ** 2)))
            continue
        if data.task == "multiclass":
            chances = predicted[np.arange(len(y)), y]
        else:
            chances = np.where(y == 1, predicted, 1 - predicted)
        losses.append(-np.log(np.maximum(chances, 1e-15)).mean())
    return float(np.mean(losses))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="SET")
    parser.add_argument("--peer-losses", type=Path, help="a JSON file that keeps them between runs")
    arguments = parser.parse_args()
    kept = arguments.peer_losses
    known = json.loads(kept.read_text()) if kept and kept.exists() else {}

    print(f"{'set':20}{'Hedgerow':>10}{'XGBoost':>10}{'LightGBM':>10}  over the better peer")
    ratios = []
    for name in arguments.only or real_sets.descriptions():
        data = real_sets.load(name)
        if name not in known:
            known[name] = [held_out_loss(peer, data) for peer in (xgboost, lightgbm)]
            if kept:
                kept.write_text(json.dumps(known))
        ours = held_out_loss(hedgerow, data)
        ratios.append([ours / theirs for theirs in known[name]])
        losses = "".join(f"{loss:10.4g}" for loss in (ours, *known[name]))
        print(f"{name:20}{losses}  {max(ratios[-1]):.3f}", flush=True)
    for peer, column in zip(("XGBoost", "LightGBM"), zip(*ratios, strict=True), strict=True):
        print(f"geometric mean of ours over {peer}: {statistics.geometric_mean(column):.3f}")


if __name__ == "__main__":
    main()

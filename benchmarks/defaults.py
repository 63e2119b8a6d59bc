"""The accuracy targets: `accuracy.py`'s losses with default parameters, each under a cap."""

import statistics

import accuracy
import real_sets
from isolation import PATIENCE, StoppedError, call_once
from results import Result

PEERS = {"XGBoost": accuracy.xgboost, "LightGBM": accuracy.lightgbm}


def default_losses(method):
    names = list(real_sets.descriptions())
    ratios = {peer: {} for peer in PEERS}
    print(f"{'':20}", *(f"{title:>14}" for title in ("Hedgerow", *PEERS)))
    for name in names[:: method.shrink]:
        ours = _loss(accuracy.hedgerow, name, PATIENCE * method.cap)
        theirs = [_loss(peer, name, method.cap) for peer in PEERS.values()]
        print(f"{name:20}", *map(_cell, (ours, *theirs)), flush=True)
        for peer, loss in zip(PEERS, theirs, strict=True):
            if isinstance(ours, float) and isinstance(loss, float):
                ratios[peer][name] = ours / loss

    for peer, own in ratios.items():
        title = f"Default loss over {peer}'s, geometric mean"
        mean = statistics.geometric_mean(own.values()) if own else None
        yield Result(title, mean, 1, f"{len(own)} of {len(names)} sets", is_budget=True)
    pairs = (pair for own in ratios.values() for pair in own.items())
    name, worst = max(pairs, key=lambda pair: pair[1], default=("", None))
    yield Result("Default loss over the better peer's, at worst", worst, 1.05, name, is_budget=True)


def _loss(contender, name, seconds):
    """A number, or why there is none."""
    try:
        return call_once(_held_out_loss, contender, name, seconds=seconds)
    except StoppedError as error:
        return str(error)


def _held_out_loss(contender, name):
    return accuracy.held_out_loss(contender, real_sets.load(name))


def _cell(loss):
    return f"{loss:14.4g}" if isinstance(loss, float) else f"{loss:>14}"

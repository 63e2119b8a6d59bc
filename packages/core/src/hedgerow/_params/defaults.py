"""What "auto" means for each parameter. `benchmarks/accuracy.py` measures the choice."""

from typing import Any, Final, NamedTuple

from hedgerow.interfaces import Sums
from hedgerow.interfaces.formulas import caution, smoothing_share

from .config import FULL_CAUTION, BoostingConfig

AUTO: Final = "auto"

_IN_EVERY_RECIPE: Final = {
    "warm_up": 0,
    "subsample": 1.0,
    "random_thresholds": False,
    "cat_penalty": 4.0,
    "cat_statistics": False,
    "multi_strategy": "multi_output_tree",
}


class _Recipe(NamedTuple):
    learning_rate: float
    max_depth: int | None
    max_leaves: int | None  #: a tree with such a limit grows best first
    min_child_weight: float
    reg_lambda: float
    fading_lambda: bool = False

    def parameters(self, colsample_bynode: float) -> dict[str, Any]:
        policy = "lossguide" if self.max_leaves else "depthwise"
        sampling = {"grow_policy": policy, "colsample_bynode": colsample_bynode}
        return self._asdict() | sampling | _IN_EVERY_RECIPE


#: XGBoost's, but for a rate that suits three times its rounds.
PLAIN: Final = _Recipe(0.1, 6, None, 1.0, 1.0).parameters(colsample_bynode=1.0)
AUTOMATIC: Final = frozenset(PLAIN)

#: By the least number of rows. More rows bear larger trees and steps. A classifier's Hessians
#: vanish as it grows sure, so that a fixed penalty stalls it. A small table needs that brake. On a
#: larger one the penalty fades with the Hessians: it stays on noisy labels, and goes on clean ones.
_REGRESSION: Final = {
    0: _Recipe(0.1, 3, None, 5.0, 1.0),
    1_000: _Recipe(0.1, 5, None, 5.0, 1.0),
    5_000: _Recipe(0.1, 6, None, 5.0, 1.0),
    50_000: _Recipe(0.1, 7, None, 5.0, 1.0),
}
_BINARY: Final = {
    0: _Recipe(0.04, 4, None, 0.001, 2.0),
    1_000: _Recipe(0.05, None, 20, 0.001, 10.0, fading_lambda=True),
    10_000: _Recipe(0.07, 6, None, 0.001, 10.0, fading_lambda=True),
    50_000: _Recipe(0.1, 7, None, 0.001, 10.0, fading_lambda=True),
}
_CLASSES_OR_LABELS: Final = {
    0: _Recipe(0.07, 4, None, 0.001, 1.0),
    1_000: _Recipe(0.08, 6, None, 0.001, 0.3),
    10_000: _Recipe(0.1, 7, None, 0.001, 0.3),
}

_RECIPES: Final = {
    "regression": _REGRESSION,
    "binary": _BINARY,
    "ranking": {0: _Recipe(0.05, 4, None, 0.01, 1.0), 10_000: _Recipe(0.07, 6, None, 0.01, 1.0)},
    "survival": {0: _Recipe(0.02, 3, None, 3.0, 10.0), 10_000: _Recipe(0.04, 4, None, 3.0, 10.0)},
}

#: So that few rows, or light ones, can still be split into this many leaves.
_LEAST_LEAVES: Final = 200
#: A node tries one feature for this many rows: the fewer the rows, the likelier a false lead.
_ROWS_PER_FEATURE: Final = 20
_FEATURE_SHARES: Final = (0.1, 0.5)
#: Up to this many features, each is too likely to be needed for a node to go without it.
_FEW_FEATURES: Final = 7

#: With the Hessian, a sketch of this many lanes fills a vector of 16.
_MOST_UNSKETCHED, _SKETCH_LANES = 32, 15


def boosting_choices(
    config: BoostingConfig, task: str, n_rows: int, n_categories: Sums, total_weight: float
) -> dict[str, Any]:
    """Return a value for each "auto" by the size of all ranks' data, so that the ranks agree."""
    # XGBoost has no such penalty, so a table of short columns gets none.
    share = float(smoothing_share(caution(int(n_categories.max(initial=1)), FULL_CAUTION)))
    chosen = PLAIN | {"cat_penalty": round(PLAIN["cat_penalty"] * share, 2)}
    unit, n_features = config.weight_unit, len(n_categories)
    if config.is_tuned_by_hand:
        chosen["min_child_weight"] *= unit
        if config.max_leaves is not None:
            chosen["max_depth"] = None
    else:
        recipes = _RECIPES.get(task, _CLASSES_OR_LABELS)
        recipe = recipes[max(least for least in recipes if least <= n_rows)]
        chosen = recipe.parameters(feature_share(config, n_rows, n_features))
        chosen["min_child_weight"] = min(
            recipe.min_child_weight * unit, total_weight / _LEAST_LEAVES
        )
    chosen["reg_lambda"] *= unit
    automatic = {name: chosen[name] for name in AUTOMATIC & config.automatic}
    if "fading_lambda" in automatic and "reg_lambda" not in automatic:
        automatic["fading_lambda"] = False
    return automatic


def sketch_size(n_free_outputs: int) -> int | None:
    """Return what ``split_outputs="auto"`` is for that many outputs without a monotone sign."""
    return _SKETCH_LANES if n_free_outputs > _MOST_UNSKETCHED else None


def feature_share(
    config: BoostingConfig,
    n_rows: int,
    n_features: int,
    most: float = _FEATURE_SHARES[1],
    few: int = _FEW_FEATURES,
) -> float:
    """Return the share of the features that a node tries, for ``colsample_bynode="auto"``."""
    is_sampled = min(config.colsample_bytree, config.colsample_bylevel) < 1
    if is_sampled or n_features <= few:
        return 1.0
    return min(max(n_rows / (_ROWS_PER_FEATURE * n_features), _FEATURE_SHARES[0]), most)

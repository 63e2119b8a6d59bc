"""What "auto" means for each parameter. `benchmarks/accuracy.py` measures the choice."""

from collections.abc import Mapping
from typing import Any, Final, NamedTuple

from hedgerow.interfaces import Sums
from hedgerow.interfaces.formulas import caution, smoothing_share

from .config import FULL_CAUTION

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
_PLAIN: Final = _Recipe(0.1, 6, None, 1.0, 1.0).parameters(colsample_bynode=1.0)
AUTOMATIC: Final = frozenset(_PLAIN)

#: Whoever sets one of these has settings of their own, to which a recipe's rest was not fitted.
_TUNED_BY_HAND: Final = ("learning_rate", "max_depth", "max_leaves", "grow_policy")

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

_USUAL_ROUNDS: Final = 300

#: With the Hessian, a sketch of this many lanes fills a vector of 16.
_MOST_UNSKETCHED, _SKETCH_LANES = 32, 15


def is_tuned_by_hand(parameters: Mapping[str, Any]) -> bool:
    return any(parameters[name] != AUTO for name in _TUNED_BY_HAND)


def planned_rounds(n_estimators: int, early_stopping_rounds: int | None) -> int:
    """What the rate is chosen for. Under early stopping, `n_estimators` is only a cap."""
    return min(n_estimators, _USUAL_ROUNDS) if early_stopping_rounds else n_estimators


def boosting_choices(
    parameters: Mapping[str, Any], task: str, n_rows: int, n_categories: Sums, total_weight: float
) -> dict[str, Any]:
    """A value for each "auto". The sizes are of all ranks' data, so that the ranks agree."""
    # XGBoost has no such penalty, so a table of short columns gets none.
    share = float(smoothing_share(caution(int(n_categories.max(initial=1)), FULL_CAUTION)))
    chosen = _PLAIN | {"cat_penalty": round(_PLAIN["cat_penalty"] * share, 2)}
    unit, n_features = parameters["weight_unit"], len(n_categories)
    if is_tuned_by_hand(parameters):
        chosen["min_child_weight"] *= unit
        if parameters["max_leaves"] not in (AUTO, None):
            chosen["max_depth"] = None
    else:
        recipes = _RECIPES.get(task, _CLASSES_OR_LABELS)
        recipe = recipes[max(least for least in recipes if least <= n_rows)]
        chosen = recipe.parameters(feature_share(parameters, n_rows, n_features))
        chosen["min_child_weight"] = min(
            recipe.min_child_weight * unit, total_weight / _LEAST_LEAVES
        )
    chosen["reg_lambda"] *= unit
    automatic = {name: chosen[name] for name in AUTOMATIC if parameters[name] == AUTO}
    if "fading_lambda" in automatic and "reg_lambda" not in automatic:
        automatic["fading_lambda"] = False
    return automatic


def sketch_choice(parameters: Mapping[str, Any], n_free_outputs: int) -> dict[str, Any]:
    """``split_outputs="auto"``, for a tree with that many outputs that have no monotone sign."""
    if parameters["split_outputs"] != AUTO:
        return {}
    return {"split_outputs": _SKETCH_LANES if n_free_outputs > _MOST_UNSKETCHED else None}


def feature_share(
    parameters: Mapping[str, Any],
    n_rows: int,
    n_features: int,
    most: float = _FEATURE_SHARES[1],
    few: int = _FEW_FEATURES,
) -> float:
    """For `colsample_bynode`."""
    is_sampled = min(parameters["colsample_bytree"], parameters["colsample_bylevel"]) < 1
    if is_sampled or n_features <= few:
        return 1.0
    return min(max(n_rows / (_ROWS_PER_FEATURE * n_features), _FEATURE_SHARES[0]), most)

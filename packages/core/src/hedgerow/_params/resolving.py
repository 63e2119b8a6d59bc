"""From an estimator's parameters to a config, and from there to one that suits the data."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._data import Schema, Targets
from hedgerow.interfaces import Objective, ParameterError, Sums

from . import matching
from .checking import check_threshold, checked_together
from .config import (
    COLUMN_SHARES,
    USUAL_ROUNDS,
    BoostingConfig,
    Config,
    EstimatorType,
    ForestConfig,
    TreeConfig,
)
from .defaults import AUTO, PLAIN, sketch_size


def config_of(estimator: EstimatorType, raw: Mapping[str, Any]) -> TreeConfig:
    """Check an estimator's parameters, and return them as the config that `train` takes."""
    parameters = checked_together(raw, estimator.is_forest)
    # The ranks that it names are an argument of their own.
    del parameters["communicator"]
    stand_ins: dict[str, Any] = PLAIN | {"split_outputs": None, "n_estimators": USUAL_ROUNDS}
    automatic = frozenset(name for name in stand_ins if parameters.get(name) == AUTO)
    nearest = frozenset(name for name in COLUMN_SHARES if isinstance(parameters[name], dict))
    values = parameters | {name: stand_ins[name] for name in automatic}
    values |= {name: parameters[name]["nearest"] for name in nearest}
    if isinstance(values["min_samples_leaf"], float):
        values["min_leaf_share"] = values.pop("min_samples_leaf")
    return (ForestConfig if estimator.is_forest else BoostingConfig)(
        estimator=estimator,
        parameters=parameters,
        automatic=automatic,
        nearest_shares=nearest,
        **values,
    )


def matched(
    config: Config, schema: Schema, targets: Targets, objective: Objective
) -> tuple[Config, dict[str, Any]]:
    """Match the parameters that name columns, targets or classes with those of the data.

    Return the config with them as arrays, and their one spelling for the model file.
    """
    check_threshold(config.threshold, targets)
    by_class = matching.class_weights(config.class_weight, targets)
    values = dict[str, Any](class_weights=by_class)
    stored: dict[str, Any] = {
        "target_weights": matching.target_weights_to_store(config.target_weights, targets)
    }
    if not isinstance(by_class, str | None):
        stored["class_weight"] = by_class.tolist()
    if isinstance(config, BoostingConfig):
        choice = config.interaction_constraints
        groups = matching.feature_groups(choice, schema)
        if groups is not None and not (isinstance(choice, Mapping) and "derived" in choice):
            values["column_groups"] = groups[:, schema.places[:-1]]
    signs = matching.monotone_signs(config.monotone_constraints, schema, targets)
    stored["monotone_constraints"] = matching.signs_to_store(signs, schema)
    if signs is not None:
        values["signs"] = signs.repeat(objective.outputs_per_target, axis=1)
        if objective.has_spread:
            values["signs"][:, 1::2] = 0
    return replace(config, **values), stored


def for_features(config: Config, schema: Schema, places: Sums) -> Config:
    """Return the config for a schema's features. So far, its input columns had these `places`."""
    values = matching.column_shares(config, len(schema.features))
    if config.signs is not None:
        values["signs"] = np.zeros((len(schema.features), config.signs.shape[1]), np.int8)
        values["signs"][schema.places[:-1]] = config.signs[places[:-1]]
    return replace(config, **values) if values else config


def resolve_boosting(
    config: BoostingConfig, chosen: Mapping[str, Any], schema: Schema, n_rows: int, n_outputs: int
) -> tuple[list[BoostingConfig], dict[str, Any]]:
    """Return a config with no "auto" for each member of the blend, and what each "auto" became.

    `chosen` has the values of a recipe or of the pilots. A plain model is a blend of one.
    """
    has_one = chosen.get("multi_strategy", config.multi_strategy) == "one_output_per_tree"
    resolved = {**chosen, **_sketch_choice(config, 1 if has_one else _n_free(config, n_outputs))}
    groups = resolved.get("interaction_constraints", config.interaction_constraints)
    members = []
    for at, own in enumerate(resolved.get("blend") or config.blend or [{}]):
        if own.get("max_leaves") and "max_depth" in config.automatic:
            # An "auto" depth must not cut the member's own `max_leaves` short.
            own = {"max_depth": None} | own
        member = replace(
            config,
            automatic=frozenset(),
            min_samples_leaf=_leaf_rows(config, n_rows),
            feature_groups=matching.feature_groups(groups, schema),
            constrained_rounds=groups.get("rounds") if isinstance(groups, Mapping) else None,
            random_state=(config.random_state + at) % 2**64,
            **resolved | own,
        )
        members.append(member)
    return members, resolved


def resolve_forest(
    config: ForestConfig, n_rows: int, n_features: int, n_outputs: int
) -> tuple[ForestConfig, dict[str, Any]]:
    """Return the config for a table of this size, and what each "auto" became."""
    if not config.bootstrap and config.max_samples is not None:
        raise ParameterError("max_samples needs bootstrap=True. Without it, use subsample.")
    if config.oob_score and not config.bootstrap and config.subsample == 1:
        raise ParameterError("oob_score needs rows that a tree leaves out: set bootstrap=True.")
    resolved = _sketch_choice(config, _n_free(config, n_outputs))
    config = replace(
        config,
        automatic=frozenset(),
        min_samples_leaf=_leaf_rows(config, n_rows),
        node_features=_node_features(config.max_features, n_features),
        bootstrap_mean=_bootstrap_mean(config.max_samples, n_rows) if config.bootstrap else None,
        **resolved,
    )
    return config, resolved


def _n_free(config: TreeConfig, n_outputs: int) -> int:
    """Return how many outputs have no monotone sign, and so may be sketched."""
    return n_outputs - (0 if config.signs is None else int(config.signs.any(axis=0).sum()))


def _sketch_choice(config: TreeConfig, n_free_outputs: int) -> dict[str, Any]:
    is_open = "split_outputs" in config.automatic
    return {"split_outputs": sketch_size(n_free_outputs)} if is_open else {}


def _leaf_rows(config: TreeConfig, n_rows: int) -> int:
    share = config.min_leaf_share
    return config.min_samples_leaf if share is None else math.ceil(share * n_rows)


def _node_features(choice: str | int | float | None, n_features: int) -> int:
    match choice:
        case "sqrt":
            return math.isqrt(n_features)
        case "log2":
            return max(1, n_features.bit_length() - 1)
        case float():
            return max(1, int(choice * n_features))
        case int():
            return min(choice, n_features)
    return n_features


def _bootstrap_mean(max_samples: int | float | None, n_rows: int) -> float:
    choice = max_samples or 1.0
    if choice > n_rows:
        raise ParameterError(f"max_samples is {choice:,}, but there are only {n_rows:,} rows.")
    return max(choice, 1 / n_rows) if isinstance(choice, float) else choice / n_rows

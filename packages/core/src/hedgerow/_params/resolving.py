"""From checked parameters and a summary of the data to a config, and to what the model stores."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from hedgerow._data import Schema, Targets
from hedgerow.interfaces import HostArray, Objective, ParameterError

from . import matching
from .config import BoostingConfig, ForestConfig
from .defaults import AUTO, sketch_choice


class Matched(NamedTuple):
    """The parameters that name columns, targets or classes."""

    arrays: dict[str, Any]  #: for the config
    stored: dict[str, Any]  #: for the model file, in one spelling that JSON can hold


def match_boosting(
    parameters: Mapping[str, Any], schema: Schema, targets: Targets, objective: Objective
) -> Matched:
    # Only checked here, since the pilots may yet choose a value.
    matching.feature_groups(parameters["interaction_constraints"], schema)
    signs = matching.monotone_signs(parameters["monotone_constraints"], schema, targets)
    arrays = {
        "signs": None if signs is None else _by_output(signs, objective),
        **matching.column_shares(parameters, len(schema)),
    }
    stored = {"monotone_constraints": matching.signs_to_store(signs, schema)}
    classes = _match_classes(parameters, targets)
    stored |= classes.stored | matching.target_weights_to_store(parameters, targets)
    return Matched(arrays | classes.arrays, stored)


def match_forest(parameters: Mapping[str, Any], schema: Schema, targets: Targets) -> Matched:
    if not parameters["bootstrap"] and parameters["max_samples"] is not None:
        raise ParameterError("max_samples needs bootstrap=True. Without it, use subsample.")
    if parameters["oob_score"] and not parameters["bootstrap"] and parameters["subsample"] == 1:
        raise ParameterError("oob_score needs rows that a tree leaves out: set bootstrap=True.")
    classes = _match_classes(parameters, targets)
    stored = classes.stored | matching.target_weights_to_store(parameters, targets)
    node_features = _node_features(parameters["max_features"], len(schema))
    shares = matching.column_shares(parameters, len(schema))
    return Matched(classes.arrays | shares | {"node_features": node_features}, stored)


def _match_classes(parameters: Mapping[str, Any], targets: Targets) -> Matched:
    weights = matching.class_weights(parameters.get("class_weight"), targets)
    stored = {} if isinstance(weights, str | None) else {"class_weight": weights.tolist()}
    return Matched({"class_weight": weights}, stored)


def _by_output(signs: HostArray, objective: Objective) -> HostArray:
    signs = signs.repeat(objective.outputs_per_target, axis=1)
    if objective.has_spread:
        signs[:, 1::2] = 0
    return signs


def resolve_boosting(
    parameters: Mapping[str, Any],
    chosen: Mapping[str, Any],
    schema: Schema,
    n_rows: int,
    n_outputs: int,
) -> tuple[list[BoostingConfig], dict[str, Any]]:
    """The config, or one for each member of a blend; and what each "auto" became.

    `chosen` has the values of a recipe or of the pilots.
    """
    values, n_free = {**parameters, **chosen}, n_outputs
    constraints = values["interaction_constraints"]
    values["feature_groups"] = matching.feature_groups(constraints, schema)
    values["constrained_rounds"] = (
        constraints.get("rounds") if isinstance(constraints, Mapping) else None
    )
    values["min_samples_leaf"] = _leaf_rows(parameters, n_rows)
    if values["multi_strategy"] == "one_output_per_tree":
        n_free = 1
    elif values["signs"] is not None:
        n_free -= int(values["signs"].any(axis=0).sum())
    sketch = sketch_choice(parameters, n_free)
    configs = [
        BoostingConfig.of(
            values
            | sketch
            | _with_room_for_leaves(own, parameters)
            | {"random_state": (values["random_state"] + at) % 2**64}
        )
        for at, own in enumerate(values["blend"] or [{}])
    ]
    return configs, {**chosen, **sketch}


def _with_room_for_leaves(member: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a blend member's settings, with no "auto" depth to cut its own `max_leaves` short."""
    has_own_limit = member.get("max_leaves") and parameters["max_depth"] == AUTO
    return {"max_depth": None} | member if has_own_limit else member


def resolve_forest(
    parameters: Mapping[str, Any], n_rows: int, n_outputs: int
) -> tuple[ForestConfig, dict[str, Any]]:
    """As `resolve_boosting`. Shares of the rows become numbers of rows, or back."""
    chosen = sketch_choice(parameters, n_outputs)
    by_rows = {
        "min_samples_leaf": _leaf_rows(parameters, n_rows),
        "bootstrap_mean": _bootstrap_mean(parameters, n_rows),
    }
    return ForestConfig.of({**parameters, **chosen, **by_rows}), chosen


def _leaf_rows(parameters: Mapping[str, Any], n_rows: int) -> int:
    least: int | float = parameters["min_samples_leaf"]
    return least if isinstance(least, int) else math.ceil(least * n_rows)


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


def _bootstrap_mean(parameters: Mapping[str, Any], n_rows: int) -> float | None:
    if not parameters["bootstrap"]:
        return None
    choice = parameters["max_samples"] or 1.0
    if choice > n_rows:
        raise ParameterError(f"max_samples is {choice:,}, but there are only {n_rows:,} rows.")
    return max(choice, 1 / n_rows) if isinstance(choice, float) else choice / n_rows

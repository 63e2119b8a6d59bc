"""What each parameter may be, and which of them belong in a model file."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from numbers import Integral
from typing import Any, Final, Literal

import numpy as np

from hedgerow._advice import check_values, own_spelling
from hedgerow._data import Targets
from hedgerow._data.derived.combinations import OPERATORS, PAIRED
from hedgerow._objectives import callable_name
from hedgerow.interfaces import (
    MAX_FOREST_TREES,
    Collective,
    Journal,
    Metric,
    Objective,
    ParameterError,
    SplitEvaluator,
)

from .config import COLUMN_SHARES, TREE_PARALLEL
from .defaults import AUTO, AUTOMATIC
from .rules import (
    COLUMN,
    Rule,
    also,
    also_as_text,
    either,
    instance,
    is_number,
    list_of,
    one_of,
    optional,
    per_column,
    real,
    sequence,
    under_keys,
    whole,
)

MAX_BIN: Final = 65_536

#: They say how a job runs, or for how long, and are left out of the model file.
NOT_STORED: Final = frozenset(
    {"n_estimators", "callbacks", "n_jobs", "backend", "split_evaluator", "communicator"}
    | {"data_split", "gather_trees", "checkpoint", "timeout", "verbose"}
    | {"min_workers", "workers"}
)

_POSITIVE = real("a finite number above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE = real("a finite number of at least 0", lambda value: 0 <= value < math.inf)
_FRACTION = real("a number above 0 and at most 1", lambda value: 0 < value <= 1)
_FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_), bool)
_LIMIT = optional(
    Rule("a whole number (0 is no limit)", whole(0).accepts, lambda v: int(v) or None)
)
_SIGN = Rule("-1, 0 or 1", lambda value: is_number(value) and value in (-1, 0, 1), int)
_LEVEL = real("a number between 0 and 1", lambda value: 0 < value < 1)
_SHARE = Rule("a share above 0.0 and at most 1.0", _FRACTION.accepts, float)
_COLUMN_LISTS = also_as_text(
    either(sequence(sequence(COLUMN)), wanted="a list of lists of columns")
)
#: A table of dates alone leaves no column to list, beside the calendar parts that every list gets.
_LISTS_BESIDE_DERIVED = either(_COLUMN_LISTS, sequence(sequence(COLUMN, least=0)))
_DERIVED = one_of("calendar", "none")
_COLUMNS = optional(
    either(list_of(COLUMN), sequence(_FLAG), wanted="columns' names or indices, or a mask")
)
_OPERATOR = one_of(*OPERATORS, PAIRED)
_COMBINATION = Rule(
    "a column, an operator and a column",
    lambda v: (
        isinstance(v, list | tuple)
        and len(v) == 3
        and _OPERATOR.accepts(v[1])
        and all(map(COLUMN.accepts, v[::2]))
    ),
    lambda v: [COLUMN.normalise(v[0]), v[1], COLUMN.normalise(v[2])],
)
_BY_CLASS = Rule(
    "a mapping from classes to weights",
    lambda v: hasattr(v, "items") and all(_NOT_NEGATIVE.accepts(item) for _, item in v.items()),
    lambda v: {label: _NOT_NEGATIVE.normalise(item) for label, item in v.items()},
)

_BY_MEMBER: Final = AUTOMATIC - {"multi_strategy"}


def _is_member(member: Any) -> bool:
    return isinstance(member, dict) and all(
        name in _BY_MEMBER and _RULES[name].accepts(value) for name, value in member.items()
    )


def _named(kind: Literal["objective", "metric"], wanted: str, *classes: type) -> Rule:
    return Rule(
        wanted, instance(wanted, str, Callable, *classes).accepts, partial(own_spelling, kind)
    )


_RULES: Final[dict[str, Rule]] = {
    "n_estimators": whole(1),
    "learning_rate": _POSITIVE,
    "warm_up": whole(0),
    "max_depth": either(_LIMIT, also(-1, None), wanted=_LIMIT.wanted),
    "max_leaves": _LIMIT,
    "grow_policy": one_of("depthwise", "lossguide"),
    "min_child_weight": _NOT_NEGATIVE,
    "max_bin": whole(2, MAX_BIN),
    "subsample": _FRACTION,
    "colsample_bytree": _FRACTION,
    "colsample_bylevel": _FRACTION,
    "colsample_bynode": _FRACTION,
    "random_state": optional(whole(0, 2**64 - 1), 0),
    "objective": optional(_named("objective", "a name, a function or an Objective", Objective)),
    "reg_lambda": _NOT_NEGATIVE,
    "fading_lambda": _FLAG,
    "reg_alpha": _NOT_NEGATIVE,
    "gamma": _NOT_NEGATIVE,
    "max_delta_step": optional(_NOT_NEGATIVE),
    "scale_pos_weight": _POSITIVE,
    "tree_method": either(
        one_of("hist", "approx"), also(AUTO, "hist"), wanted="'hist' or 'approx'"
    ),
    "quantile_alpha": optional(either(_LEVEL, sequence(_LEVEL))),
    "huber_slope": _POSITIVE,
    "aft_loss_distribution": optional(one_of("normal", "logistic", "extreme")),
    "aft_loss_distribution_scale": optional(_POSITIVE),
    "tweedie_variance_power": real("a number from 1 to below 2", lambda value: 1 <= value < 2),
    "monotone_constraints": optional(
        also_as_text(
            per_column(
                either(_SIGN, sequence(_SIGN)),
                "a list or mapping that gives columns -1, 0 or 1, or one of those for each target",
            )
        )
    ),
    "interaction_constraints": optional(
        either(
            _COLUMN_LISTS,
            under_keys(only=_COLUMN_LISTS),
            under_keys(only=_COLUMN_LISTS, rounds=whole(1)),
            under_keys(only=_LISTS_BESIDE_DERIVED, derived=_DERIVED),
            under_keys(only=_LISTS_BESIDE_DERIVED, derived=_DERIVED, rounds=whole(1)),
            wanted="a list of lists of columns, or {'only': such a list} with any of 'rounds': a "
            "whole number from 1, and 'derived': 'calendar' or 'none'",
        )
    ),
    "eval_metric": optional(list_of(_named("metric", "a name or a function"))),
    "early_stopping_rounds": _LIMIT,
    "callbacks": optional(list_of(instance("a function", Callable))),
    "multi_strategy": one_of("multi_output_tree", "one_output_per_tree"),
    "split_outputs": optional(either(one_of("auto"), whole(1))),
    "target_weights": optional(
        per_column(_NOT_NEGATIVE, "a list or mapping that gives targets weights of at least 0")
    ),
    "scale_targets": _FLAG,
    "categorical_features": _COLUMNS,
    "text_features": _COLUMNS,
    "derived_features": optional(
        either(
            Rule(repr(AUTO), either(one_of(AUTO), _FLAG).accepts, lambda on: AUTO if on else None),
            sequence(_COMBINATION),
            wanted=f"{AUTO!r}, or a list of combinations such as ('price', '/', 'area')",
        )
    ),
    "max_cat_to_onehot": whole(0),
    "max_cat_threshold": whole(1),
    "cat_smooth": _NOT_NEGATIVE,
    "min_cat_weight": _NOT_NEGATIVE,
    "cat_penalty": _NOT_NEGATIVE,
    "max_features": optional(either(one_of("sqrt", "log2"), whole(1), _SHARE)),
    "min_samples_leaf": either(whole(1), _SHARE),
    "min_weight_fraction_leaf": real("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "bootstrap": _FLAG,
    "max_samples": optional(either(whole(1, 2**32), _SHARE)),
    "oob_score": _FLAG,
    "class_weight": optional(
        either(
            one_of("balanced", "balanced_subsample"),
            _BY_CLASS,
            sequence(either(_BY_CLASS, sequence(_NOT_NEGATIVE))),
            wanted="'balanced', 'balanced_subsample', a mapping from classes to weights of at "
            "least 0, or a list of such mappings with one for each label",
        )
    ),
    "threshold": either(_LEVEL, one_of("f1", "balanced_accuracy")),
    "cat_statistics": _FLAG,
    "random_thresholds": _FLAG,
    "effort": one_of("low", "normal", "high"),
    "validation_fraction": _LEVEL,
    "blend": optional(
        Rule(
            f"a list of 2, 4 or 8 dicts with values for some of {', '.join(sorted(_BY_MEMBER))}",
            lambda v: (
                isinstance(v, list | tuple) and len(v) in (2, 4, 8) and all(map(_is_member, v))
            ),
            lambda v: [{name: checked(name, own[name]) for name in sorted(own)} for own in v],
        )
    ),
    "unknown_category": one_of("missing", "error"),
    "n_jobs": optional(
        Rule("a whole number other than 0", lambda v: is_number(v, Integral) and v != 0, int)
    ),
    "backend": instance("a back end's name", str),
    "split_evaluator": optional(instance("a name or a SplitEvaluator", str, SplitEvaluator)),
    "communicator": optional(instance("a name or a Collective", str, Collective)),
    "data_split": one_of("row", "column", *TREE_PARALLEL),
    "gather_trees": _FLAG,
    "checkpoint": optional(instance("a path", str, os.PathLike, Journal)),
    "timeout": optional(_POSITIVE),
    "min_workers": optional(whole(1)),
    "workers": optional(list_of(either(instance("a worker's name or address", str), whole(0)))),
    "verbose": optional(
        Rule("True or False", lambda v: isinstance(v, int | np.bool_), lambda v: bool(v > 0))
    ),
}


@cache
def _rule_for(name: str, is_forest: bool) -> Rule:
    rule = _RULES[name]
    if name in COLUMN_SHARES:
        rule = either(rule, under_keys(nearest=rule), wanted=rule.wanted)
    if name in AUTOMATIC | {"n_estimators"} and not is_forest:
        rule = either(rule, one_of(AUTO), wanted=f"{rule.wanted}, or {AUTO!r}")
    return rule


def checked(name: str, value: Any, is_forest: bool = False) -> Any:
    """Return a parameter's value in its one spelling, or raise if it is not allowed."""
    rule = _rule_for(name, is_forest)
    # A whole number may be too large for a float.
    with suppress(OverflowError):
        if rule.accepts(value):
            return rule.normalise(value)
    raise ParameterError(f"{name} must be {rule.wanted}, not {value!r}.")


def checked_together(raw: Mapping[str, Any], is_forest: bool) -> dict[str, Any]:
    """Return all of an estimator's parameters, checked one by one and against each other."""
    check_values(raw)
    parameters = {name: checked(name, value, is_forest) for name, value in raw.items()}
    data_split = parameters["data_split"]
    if data_split in TREE_PARALLEL and not is_forest:
        raise ParameterError(
            f"data_split={data_split!r} is for forests: boosting takes 'row' or 'column'."
        )
    if is_forest and parameters["n_estimators"] > MAX_FOREST_TREES:
        raise ParameterError(f"A forest's n_estimators is at most {MAX_FOREST_TREES:,}.")
    if is_forest and not parameters["gather_trees"] and data_split not in TREE_PARALLEL:
        raise ParameterError(
            "gather_trees=False needs data_split='broadcast' or 'local': under "
            f"{data_split!r} every rank grows every tree."
        )
    return parameters


def check_threshold(threshold: float | str, targets: Targets) -> None:
    """Raise if these targets have no use for the `threshold`. A number also suits many labels."""
    tasks = ("binary",) if isinstance(threshold, str) else ("binary", "multilabel")
    if threshold != 0.5 and targets.task not in tasks:
        raise ParameterError(
            f"threshold={threshold!r} is for {' or '.join(tasks)} targets, "
            f"but these are {targets.task}."
        )


def storable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that shape the model, as JSON values."""
    names = parameters.keys() - NOT_STORED
    if parameters.get("data_split") == "local":
        names.add("data_split")
    stored = {name: _as_json(parameters[name]) for name in sorted(names)}
    objective = parameters.get("objective")
    if isinstance(objective, Objective) and (own := objective.own_parameters()):
        stored["objective_parameters"] = own
    return stored


def _as_json(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, Objective | Metric):
        return value.name
    return callable_name(value) if callable(value) else value

"""What each parameter may be, and which of them belong in a model file."""

import ast
import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Final, TypeVar

import numpy as np

from hedgerow._objectives import callable_name
from hedgerow._training.binning import TREE_METHODS
from hedgerow._training.forests.shares import APART
from hedgerow._training.frontier import GROW_POLICIES
from hedgerow.interfaces import (
    MAX_FOREST_TREES,
    Collective,
    Journal,
    Metric,
    Objective,
    ParameterError,
    SplitEvaluator,
)

from .defaults import AUTO, AUTOMATIC

T = TypeVar("T")

MAX_BIN: Final = 65_536

#: They say how a job runs, or for how long, and are left out of the model file.
NOT_STORED: Final = frozenset(
    {"n_estimators", "callbacks", "n_jobs", "backend", "split_evaluator", "communicator"}
    | {"data_split", "gather_trees", "checkpoint", "timeout", "verbose"}
)


@dataclass(frozen=True)
class _Rule:
    wanted: str
    accepts: Callable[[Any], bool]
    #: To one spelling, so that 1 and 1.0 give one file.
    normalise: Callable[[Any], Any] = lambda value: value


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _whole(low: int, high: int = 2**31 - 1) -> _Rule:
    return _Rule(
        f"a whole number from {low} to {high:,}",
        lambda value: _is_number(value, Integral) and low <= value <= high,
        int,
    )


def _real(wanted: str, accepts: Callable[[float], bool]) -> _Rule:
    return _Rule(wanted, lambda v: _is_number(v) and accepts(v), lambda v: float(v) + 0.0)


def _one_of(*choices: Any) -> _Rule:
    wanted = " or ".join(map(repr, choices))
    return _Rule(wanted, lambda value: isinstance(value, str | None) and value in choices)


def _instance(wanted: str, *kinds: Any) -> _Rule:
    return _Rule(wanted, lambda value: isinstance(value, kinds))


def _optional(rule: _Rule, default: Any = None) -> _Rule:
    return _Rule(
        f"None or {rule.wanted}",
        lambda value: value is None or rule.accepts(value),
        lambda value: default if value is None else rule.normalise(value),
    )


def _list_of(rule: _Rule) -> _Rule:
    """One item stands for a list of one."""

    def items(value: Any) -> list[Any]:
        ordered = isinstance(value, Iterable) and not isinstance(value, str | set | Mapping)
        return list(value) if ordered else [value]

    return _Rule(
        f"{rule.wanted}, or a list of them",
        lambda value: all(map(rule.accepts, items(value))),
        lambda value: [rule.normalise(item) for item in items(value)] or None,
    )


def _either(*rules: _Rule, wanted: str = "") -> _Rule:
    return _Rule(
        wanted or " or ".join(rule.wanted for rule in rules),
        lambda value: any(rule.accepts(value) for rule in rules),
        lambda value: next(rule for rule in rules if rule.accepts(value)).normalise(value),
    )


def _sequence(rule: _Rule) -> _Rule:
    def accepts(value: Any) -> bool:
        is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
        return is_sequence and len(value) > 0 and all(map(rule.accepts, value))

    return _Rule("a list of them", accepts, lambda value: list(map(rule.normalise, value)))


def _per_column(rule: _Rule, wanted: str) -> _Rule:
    """One for each column in turn, or a mapping from some of them. A series is a mapping."""
    mapping = _Rule(
        wanted,
        lambda v: (
            hasattr(v, "items")
            and all(_COLUMN.accepts(key) and rule.accepts(item) for key, item in v.items())
        ),
        lambda v: {_COLUMN.normalise(key): rule.normalise(item) for key, item in v.items()} or None,
    )
    return _either(mapping, _sequence(rule), wanted=wanted)


def _also_as_text(rule: _Rule) -> _Rule:
    """XGBoost takes its constraints as text too, such as ``"(1,0,-1)"``."""

    def parsed(value: Any) -> Any:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value) if isinstance(value, str) else value
        return value

    return _Rule(
        rule.wanted, lambda v: rule.accepts(parsed(v)), lambda v: rule.normalise(parsed(v))
    )


_POSITIVE = _real("a finite number above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE = _real("a finite number of at least 0", lambda value: 0 <= value < math.inf)
_FRACTION = _real("a number above 0 and at most 1", lambda value: 0 < value <= 1)
_FLAG = _Rule("True or False", lambda value: isinstance(value, bool | np.bool_), bool)
_LIMIT = _optional(
    _Rule("a whole number (0 is no limit)", _whole(0).accepts, lambda v: int(v) or None)
)
_COLUMN = _Rule(
    "a column's name or index",
    lambda value: isinstance(value, str) or _is_number(value, Integral),
    lambda value: str(value) if isinstance(value, str) else int(value),
)
_SIGN = _Rule("-1, 0 or 1", lambda value: _is_number(value) and value in (-1, 0, 1), int)
_LEVEL = _real("a number between 0 and 1", lambda value: 0 < value < 1)
_SHARE = _Rule("a share above 0.0 and at most 1.0", _FRACTION.accepts, float)
_BY_CLASS = _Rule(
    "a mapping from classes to weights",
    lambda v: hasattr(v, "items") and all(_NOT_NEGATIVE.accepts(item) for _, item in v.items()),
    lambda v: {label: _NOT_NEGATIVE.normalise(item) for label, item in v.items()},
)

_RULES: Final = {
    "n_estimators": _whole(1),
    "learning_rate": _POSITIVE,
    "max_depth": _LIMIT,
    "max_leaves": _LIMIT,
    "grow_policy": _one_of(*GROW_POLICIES),
    "min_child_weight": _NOT_NEGATIVE,
    "max_bin": _whole(2, MAX_BIN),
    "subsample": _FRACTION,
    "colsample_bytree": _FRACTION,
    "colsample_bylevel": _FRACTION,
    "colsample_bynode": _FRACTION,
    "random_state": _optional(_whole(0, 2**64 - 1), 0),
    "objective": _optional(
        _instance("a name, a function or an Objective", str, Callable, Objective)
    ),
    "reg_lambda": _NOT_NEGATIVE,
    "reg_alpha": _NOT_NEGATIVE,
    "gamma": _NOT_NEGATIVE,
    "max_delta_step": _NOT_NEGATIVE,
    "scale_pos_weight": _POSITIVE,
    "tree_method": _one_of(*TREE_METHODS),
    "quantile_alpha": _optional(_either(_LEVEL, _sequence(_LEVEL))),
    "huber_slope": _POSITIVE,
    "tweedie_variance_power": _real("a number between 1 and 2", lambda value: 1 < value < 2),
    "monotone_constraints": _optional(
        _also_as_text(
            _per_column(
                _either(_SIGN, _sequence(_SIGN)),
                "a list or mapping that gives columns -1, 0 or 1, or one of those for each target",
            )
        )
    ),
    "interaction_constraints": _optional(
        _also_as_text(_either(_sequence(_sequence(_COLUMN)), wanted="a list of lists of columns"))
    ),
    "eval_metric": _optional(_list_of(_instance("a name or a function", str, Callable))),
    "early_stopping_rounds": _LIMIT,
    "callbacks": _optional(_list_of(_instance("a function", Callable))),
    "multi_strategy": _one_of("multi_output_tree", "one_output_per_tree"),
    "split_outputs": _optional(_either(_one_of("auto"), _whole(1))),
    "target_weights": _optional(
        _per_column(_NOT_NEGATIVE, "a list or mapping that gives targets weights of at least 0")
    ),
    "scale_targets": _FLAG,
    "categorical_features": _optional(
        _either(_list_of(_COLUMN), _sequence(_FLAG), wanted="columns' names or indices, or a mask")
    ),
    "max_cat_to_onehot": _whole(0),
    "max_cat_threshold": _whole(1),
    "cat_smooth": _NOT_NEGATIVE,
    "min_cat_weight": _NOT_NEGATIVE,
    "cat_penalty": _NOT_NEGATIVE,
    "max_features": _optional(_either(_one_of("sqrt", "log2"), _whole(1), _SHARE)),
    "min_samples_leaf": _either(_whole(1), _SHARE),
    "min_weight_fraction_leaf": _real("a number from 0 to 0.5", lambda value: 0 <= value <= 0.5),
    "bootstrap": _FLAG,
    "max_samples": _optional(_either(_whole(1, 2**32), _SHARE)),
    "oob_score": _FLAG,
    "class_weight": _optional(
        _either(
            _one_of("balanced", "balanced_subsample"),
            _BY_CLASS,
            _sequence(_either(_BY_CLASS, _sequence(_NOT_NEGATIVE))),
            wanted="'balanced', 'balanced_subsample', a mapping from classes to weights of at "
            "least 0, or a list of such mappings with one for each label",
        )
    ),
    "unknown_category": _one_of("missing", "error"),
    "n_jobs": _optional(
        _Rule("a whole number other than 0", lambda v: _is_number(v, Integral) and v != 0, int)
    ),
    "backend": _instance("a back end's name", str),
    "split_evaluator": _optional(_instance("a name or a SplitEvaluator", str, SplitEvaluator)),
    "communicator": _optional(_instance("a name or a Collective", str, Collective)),
    "data_split": _one_of("row", "column", *APART),
    "gather_trees": _FLAG,
    "checkpoint": _optional(_instance("a path", str, os.PathLike, Journal)),
    "timeout": _optional(_POSITIVE),
    "verbose": _optional(_Rule("True or False", lambda v: isinstance(v, int | np.bool_), bool)),
}


def checked(name: str, value: Any, is_forest: bool = False) -> Any:
    """The value in its one spelling."""
    rule = _RULES[name]
    if name in AUTOMATIC and not is_forest:
        rule = _either(rule, _one_of(AUTO), wanted=f"{rule.wanted}, or {AUTO!r}")
    # A whole number may be too large for a float.
    with suppress(OverflowError):
        if rule.accepts(value):
            return rule.normalise(value)
    raise ParameterError(f"{name} must be {rule.wanted}, not {value!r}.")


def checked_together(raw: Mapping[str, Any], is_forest: bool) -> dict[str, Any]:
    """All of an estimator's parameters."""
    parameters = {name: checked(name, value, is_forest) for name, value in raw.items()}
    data_split = parameters["data_split"]
    if data_split in APART and not is_forest:
        raise ParameterError(
            f"data_split={data_split!r} is for forests: boosting takes 'row' or 'column'."
        )
    if is_forest and parameters["n_estimators"] > MAX_FOREST_TREES:
        raise ParameterError(f"A forest's n_estimators is at most {MAX_FOREST_TREES:,}.")
    if is_forest and not parameters["gather_trees"] and data_split not in APART:
        raise ParameterError(
            "gather_trees=False needs data_split='broadcast' or 'local': under "
            f"{data_split!r} every rank grows every tree."
        )
    return parameters


def settings_from(kind: type[T], parameters: Mapping[str, Any]) -> T:
    """A dataclass filled from the parameters of the same names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: parameters[name] for name in names & parameters.keys()})


def storable(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that shape the model, as JSON values."""
    names = parameters.keys() - NOT_STORED
    if parameters["data_split"] == "local":
        names.add("data_split")
    return {name: _as_json(parameters[name]) for name in sorted(names)}


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, Objective | Metric):
        return value.name
    return callable_name(value) if callable(value) else value

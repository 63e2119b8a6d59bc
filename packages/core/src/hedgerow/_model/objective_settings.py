"""Keeping an `Objective` instance's attributes in a model file, which holds no code."""

import json
import pickle
from contextlib import suppress
from typing import Any

import numpy as np

from hedgerow.interfaces import ModelFileError, Objective, ParameterError


def settings_of(objective: Objective, remade: Objective | None) -> dict[str, Any] | None:
    """The attributes that differ in `remade`, which is what loading would make of the name."""
    if remade is not None and type(objective).predict is not type(remade).predict:
        raise ParameterError(
            f"The objective {type(objective).__name__} predicts with its own code, but its name "
            f"{objective.name!r} would load as another. Give it a name and a plugin of its own."
        )
    known, settings = {} if remade is None else vars(remade), {}
    for name, value in vars(objective).items():
        if name in known and _are_equal(value, known[name]):
            continue
        try:
            settings[name] = json.loads(json.dumps(value, allow_nan=False, default=_plain))
        except (TypeError, ValueError) as error:
            raise ParameterError(
                f"A model file cannot hold the setting {name!r} of the objective "
                f"{objective.name!r}. Say what to keep in its own_parameters, or pickle the model."
            ) from error
    return settings or None


def with_settings(objective: Objective, settings: dict[str, Any] | None) -> Objective:
    for name, value in (settings or {}).items():
        made = getattr(objective, name, None)
        if callable(made):
            raise ModelFileError(f"The objective {objective.name!r} has no setting {name!r}.")
        if isinstance(value, list) and isinstance(made, np.ndarray | tuple):
            value = tuple(value) if isinstance(made, tuple) else np.array(value)
        vars(objective)[name] = value
    return objective


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(type(value).__name__)


def _are_equal(first: Any, second: Any) -> bool:
    """By content, since arrays and plain objects have no `==` that would say."""
    with suppress(pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(first) == pickle.dumps(second)
    return first is second

"""Keeping an `Objective` instance's attributes in a model file, which holds no code."""

import json
from typing import Any

import numpy as np

from hedgerow.interfaces import ModelFileError, Objective, ParameterError


def declares_settings(objective: Objective) -> bool:
    """Return whether an objective's class says by itself what a file must keep of it."""
    return type(objective).own_parameters is not Objective.own_parameters


def settings_of(objective: Objective, remade: Objective | None) -> dict[str, Any] | None:
    """Return the attributes that differ from those of `remade`, which loading would make."""
    if remade is not None and type(objective).predict is not type(remade).predict:
        raise ParameterError(
            f"The objective {type(objective).__name__} predicts with its own code, but its name "
            f"{objective.name!r} would load as another. Give it a name and a plugin of its own."
        )
    known, settings = {} if remade is None else vars(remade), {}
    for name, value in vars(objective).items():
        if name in known and value is known[name]:
            continue
        try:
            if name not in known or _as_json(value) != _as_json(known[name]):
                settings[name] = json.loads(_as_json(value, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise ParameterError(
                f"A model file cannot hold the setting {name!r} of the objective "
                f"{objective.name!r}. Say what to keep in its own_parameters, or pickle the model."
            ) from error
    return settings or None


def with_settings(objective: Objective, settings: dict[str, Any] | None) -> Objective:
    """Give a newly made objective the attributes that `settings_of` kept, and return it."""
    for name, value in (settings or {}).items():
        made = getattr(objective, name, None)
        if callable(made):
            raise ModelFileError(f"The objective {objective.name!r} has no setting {name!r}.")
        if isinstance(value, list) and isinstance(made, np.ndarray | tuple):
            value = tuple(value) if isinstance(made, tuple) else np.array(value)
        vars(objective)[name] = value
    return objective


def _as_json(value: Any, allow_nan: bool = True) -> str:
    return json.dumps(value, allow_nan=allow_nan, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(type(value).__name__)

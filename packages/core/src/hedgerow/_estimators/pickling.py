"""Pickling a fitted estimator whose parameters hold functions that only training needed."""

import pickle
from dataclasses import dataclass
from typing import Any

from hedgerow._objectives import callable_name
from hedgerow.interfaces import Metric


@dataclass(frozen=True)
class _TrainingOnly:
    """A parameter that a copy keeps, and that a pickle has a stand-in for."""

    value: Any
    stand_in: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _TrainingOnly, (self.stand_in, None)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_TrainingOnly":
        return self


def with_optional_functions(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's state with stand-ins for the functions that cannot be pickled.

    As in a model file, a callback is left out, and an objective or a metric leaves its name.
    """
    changed = {}
    for name in state.keys() & {"callbacks", "objective", "eval_metric"}:
        is_list = isinstance(state[name], list | tuple)
        items = state[name] if is_list else [state[name]]
        if not all(usable := list(map(_can_pickle, items))):
            kept = [
                item if can else item.name if isinstance(item, Metric) else callable_name(item)
                for item, can in zip(items, usable, strict=True)
                if can or name != "callbacks"
            ]
            changed[name] = _TrainingOnly(
                state[name], (kept if is_list else kept[0]) if kept else None
            )
    return state | changed


def unwrapped(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state with the value of each wrapped parameter in place of its wrapper."""
    return {
        name: own.value if isinstance(own, _TrainingOnly) else own for name, own in state.items()
    }


def _can_pickle(item: Any) -> bool:
    if not callable(item):
        return True
    try:
        pickle.dumps(item)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True

"""Sentences that say what to write in place of another library's name.

The core calls these functions while it words an error. Each returns None if it has no advice.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from . import calls
from .settings import BY_NAME, TITLES, Setting
from .values import OTHER_OBJECTIVES, OTHER_TREE_METHODS, similar_metric


def on_setting(
    name: str,
    given: Mapping[str, Any],
    parameters: Collection[str],
    phrase: Callable[[Mapping[str, Any]], str],
) -> str | None:
    """Return advice on one of the `given` settings. `phrase` words Hedgerow's settings for it."""

    def replacement(setting: Setting) -> str:
        ours = {} if given[name] is None else setting.becomes(given[name])
        note = setting.note.replace("`", "")
        if ours is None or not ours.keys() <= set(parameters):
            return f"It has no counterpart here. {note}".strip()
        if not ours:
            return f"Leave it out. {note}".strip()
        first, *implied = ours
        wanted = [first, *(other for other in implied if other not in given)]
        return phrase({other: ours[other] for other in wanted})

    by_library = {
        TITLES[library]: replacement(table[name])
        for library, table in BY_NAME.items()
        if name in table
    }
    if len(set(by_library.values())) > 1:
        return " ".join(f"If it is {title}'s: {advice}" for title, advice in by_library.items())
    return next(iter(by_library.values()), None)


def on_translating(given: Mapping[str, Any], parameters: Collection[str]) -> str | None:
    """Return a pointer to `translate`, if a boosting estimator was given one library's settings."""
    libraries = [repr(own) for own, table in BY_NAME.items() if table.keys() >= given.keys()]
    if not libraries or "learning_rate" not in parameters:
        return None
    return (
        "To carry over that library's defaults too, pass "
        f"**hedgerow.translate(params, {' or '.join(libraries)})."
    )


def on_value(kind: str, name: str) -> str | None:
    """Return the nearest thing to an "objective", "tree_method" or "metric" that Hedgerow lacks."""
    if kind == "metric":
        ours = similar_metric(name)
        return ours and f"Write {ours!r}, which finds the same best round."
    return (OTHER_OBJECTIVES if kind == "objective" else OTHER_TREE_METHODS).get(name)


def on_name(place: str, name: str) -> str | None:
    """Return advice on a name that is lacking in one of the places of `calls.BY_PLACE`."""
    return calls.BY_PLACE.get(place, {}).get(name)

"""Errors that say what to write in place of another library's name."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from typing import Any, Final, NoReturn, TypeAlias, TypeVar, cast

from hedgerow import _registry
from hedgerow._words import nearest
from hedgerow.interfaces import ParameterError

from . import calls
from .settings import BY_NAME, TITLES, Setting
from .values import OTHER_OBJECTIVES, OTHER_TREE_METHODS, similar_metric

#: From Hedgerow's settings to a sentence that says to use them.
Phrase: TypeAlias = Callable[[Mapping[str, Any]], str]

F = TypeVar("F", bound=Callable[..., Any])

_BRIEF: Final = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = 20
_BRIEF.maxstring = 60


class UnknownArgumentError(ParameterError, TypeError):
    """Python raises a TypeError for an unknown keyword, and `set_params` a ValueError."""


def check_settings(estimator: str, given: Mapping[str, Any], parameters: Collection[str]) -> None:
    """Refuse all of an estimator's settings that are not among its `parameters` at once."""
    phrase = partial(_as_arguments, "Write")
    unknown = [name for name in given if name not in parameters]
    if advice := {name: advice_on_setting(name, given, parameters, phrase) for name in unknown}:
        libraries = [repr(own) for own, table in BY_NAME.items() if table.keys() >= given.keys()]
        hint = (
            "To carry over that library's defaults too, pass "
            f"**hedgerow.translate(params, {' or '.join(libraries)})."
        )
        is_apt = libraries and "learning_rate" in parameters
        _refuse(estimator, advice, parameters, *[hint] * bool(is_apt))


def advising(function: F) -> F:
    """Make a function or method answer unknown keywords with what to write in their place."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if not keywords.keys() <= known:
            _refuse_call(
                function.__name__, arguments[0] if "self" in known else None, keywords, known
            )
        return function(*arguments, **keywords)

    return cast(F, checked)


def _refuse_call(call: str, owner: Any, given: Mapping[str, Any], known: Collection[str]) -> None:
    kind, is_estimator = type(owner).__name__, hasattr(owner, "get_params")
    if call == "__init__" and is_estimator:
        check_settings(kind, given, known)
    table = calls.ARGUMENTS["Dataset" if call == "__init__" else call]
    advice = {name: table.get(name) for name in given if name not in known}
    if call == "fit":
        parameters, phrase = (
            owner.get_params(deep=False),
            partial(_as_arguments, "Give the estimator"),
        )
        for name in advice:
            advice[name] = advice[name] or advice_on_setting(name, given, parameters, phrase)
    _refuse(call if owner is None else f"{kind}.{call}".removesuffix(".__init__"), advice, known)


def _refuse(
    callee: str, advice: Mapping[str, str | None], known: Collection[str], *more: str
) -> NoReturn:
    def guess(name: str) -> str:
        near = nearest(name, known)
        return f"Did you mean {near[0]!r}?" if near else "There is no such parameter."

    lines = [f"  {name}: {own or guess(name)}" for name, own in advice.items()]
    raise UnknownArgumentError("\n".join([f"{callee} does not take these:", *lines, *more]))


def advice_on_setting(
    name: str, given: Mapping[str, Any], parameters: Collection[str], phrase: Phrase
) -> str | None:
    """What to do about one of the `given` settings. None if no library has it."""
    if name in parameters:
        return phrase({name: given[name]})
    by_library = {
        TITLES[library]: _replacement(table[name], given[name], given, parameters, phrase)
        for library, table in BY_NAME.items()
        if name in table
    }
    if len(set(by_library.values())) > 1:
        return " ".join(f"If it is {title}'s: {advice}" for title, advice in by_library.items())
    return next(iter(by_library.values()), None)


def _replacement(
    setting: Setting,
    value: Any,
    given: Mapping[str, Any],
    parameters: Collection[str],
    phrase: Phrase,
) -> str:
    ours = {} if value is None else setting.becomes(value)
    note = setting.note.replace("`", "")
    if ours is None or not ours.keys() <= set(parameters):
        return f"It has no counterpart here. {note}".strip()
    if not ours:
        return f"Leave it out. {note}".strip()
    first, *implied = ours
    wanted = [first, *(name for name in implied if name not in given)]
    return phrase({name: ours[name] for name in wanted})


def _as_arguments(verb: str, settings: Mapping[str, Any]) -> str:
    return f"{verb} {', '.join(f'{name}={_BRIEF.repr(own)}' for name, own in settings.items())}."


def check_values(parameters: Mapping[str, Any]) -> None:
    """Refuse another library's value with its nearest counterpart, before the plain rules do."""
    objective, method = parameters.get("objective"), parameters.get("tree_method")
    is_foreign = isinstance(objective, str) and objective in OTHER_OBJECTIVES
    if is_foreign and objective not in _registry.names("objective"):
        raise ParameterError(
            f"There is no objective {objective!r}. {OTHER_OBJECTIVES[str(objective)]}"
        )
    if isinstance(method, str) and method in OTHER_TREE_METHODS:
        raise ParameterError(f"There is no tree_method {method!r}. {OTHER_TREE_METHODS[method]}")
    metrics = parameters.get("eval_metric")
    for name in metrics if isinstance(metrics, list | tuple) else [metrics]:
        ours = isinstance(name, str) and similar_metric(name)
        if ours and name not in _registry.names("metric"):
            raise ParameterError(
                f"There is no metric {name!r}. Write {ours!r}, which finds the same best round."
            )


def advice_on_attribute(estimator: str, name: str) -> str | None:
    advice = calls.ATTRIBUTES.get(name)
    return advice and f"{estimator!r} object has no attribute {name!r}. {advice}"


def refuse_name(name: str) -> NoReturn:
    """The package's `__getattr__`: an error with the replacement for a name that it lacks."""
    advice = calls.MODULE.get(name, "")
    raise AttributeError(
        f"module 'hedgerow' has no attribute {name!r}" + (advice and f". {advice}")
    )

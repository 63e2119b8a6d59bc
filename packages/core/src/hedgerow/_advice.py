"""Errors for unknown names, which say what to write in place of LightGBM's or XGBoost's.

That advice comes from the package hedgerow-interop, which is imported only to word an error.
Without it, the errors name what is unknown and suggest the nearest of Hedgerow's names.
"""

import inspect
import reprlib
from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from typing import Any, Final, Literal, NoReturn, TypeAlias, TypeVar, cast

from hedgerow import _registry
from hedgerow._companions import companion
from hedgerow._words import nearest
from hedgerow.interfaces import ParameterError

#: Turns Hedgerow's settings into a sentence that says to use them.
Phrase: TypeAlias = Callable[[Mapping[str, Any]], str]

F = TypeVar("F", bound=Callable[..., Any])

_BRIEF: Final = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = 20
_BRIEF.maxstring = 60

#: Other names for each of these losses. They are valid values, whatever is installed.
_SYNONYMS: Final = {
    "objective": {
        "reg:squarederror": "regression regression_l2 l2 mse mean_squared_error rmse l2_root "
        "root_mean_squared_error reg:linear",
        "reg:absoluteerror": "regression_l1 l1 mae mean_absolute_error",
        "count:poisson": "poisson",
        "reg:gamma": "gamma",
        "reg:tweedie": "tweedie",
        "reg:logistic": "cross_entropy xentropy",
        "binary:logistic": "binary",
        "multi:softprob": "multiclass softmax multi:softmax",
        "rank:ndcg": "lambdarank",
    },
    "metric": {
        "rmse": "l2_root root_mean_squared_error",
        "mae": "l1 regression_l1 mean_absolute_error",
        "mape": "mean_absolute_percentage_error",
        "logloss": "binary_logloss binary",
        "mlogloss": "multi_logloss multiclass softmax",
        "error": "binary_error",
        "merror": "multi_error",
        "aucpr": "average_precision",
        "ndcg": "lambdarank",
        "map": "mean_average_precision",
    },
}


class UnknownArgumentError(ParameterError, TypeError):
    """An unknown keyword, for which Python raises a TypeError and `set_params` a ValueError."""


class UnknownAttributeError(AttributeError):
    """A missing attribute. Its advice is found only when it is shown, since `hasattr` is common."""

    def __str__(self) -> str:
        owner, name, place = self.args
        advice = _ask("on_name", place, name)
        return f"{owner} has no attribute {name!r}" + (f". {advice}" if advice else "")


def own_spelling(kind: Literal["objective", "metric"], choice: Any) -> Any:
    """Return Hedgerow's name for a synonym, unless a plugin has taken that name."""
    for ours, synonyms in _SYNONYMS[kind].items() if isinstance(choice, str) else ():
        if choice in synonyms.split() and choice not in _registry.names(kind):
            return ours
    return choice


def advice_on_setting(
    name: str, given: Mapping[str, Any], parameters: Collection[str], phrase: Phrase
) -> str | None:
    """Return what to write for one of the `given` settings, or None if no library has it."""
    if name in parameters:
        return phrase({name: given[name]})
    return _ask("on_setting", name, given, parameters, phrase)


def check_settings(estimator: str, given: Mapping[str, Any], parameters: Collection[str]) -> None:
    """Raise one error for all of the `given` settings that are not among the `parameters`."""
    phrase = partial(_as_arguments, "Write")
    unknown = [name for name in given if name not in parameters]
    if advice := {name: advice_on_setting(name, given, parameters, phrase) for name in unknown}:
        _refuse(estimator, advice, parameters, hint=_ask("on_translating", given, parameters))


def check_values(parameters: Mapping[str, Any]) -> None:
    """Raise for another library's objective, metric or tree method, naming the nearest of ours."""
    objective, method = parameters.get("objective"), parameters.get("tree_method")
    if _is_unknown("objective", objective):
        _refuse_value("objective", objective)
    if isinstance(method, str) and method not in ("hist", "approx", "auto"):
        _refuse_value("tree_method", method)
    metrics = parameters.get("eval_metric")
    for metric in metrics if isinstance(metrics, list | tuple) else [metrics]:
        if _is_unknown("metric", metric):
            _refuse_value("metric", metric)


def advising(function: F) -> F:
    """Make a function or method answer unknown keywords with what to write in their place."""
    known = inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if not keywords.keys() <= known:
            owner = arguments[0] if "self" in known else None
            _refuse_call(function.__name__, owner, keywords, known)
        return function(*arguments, **keywords)

    return cast(F, checked)


def _ask(question: str, *arguments: Any) -> str | None:
    """Call a function of hedgerow-interop's advice, or return None if that is not installed."""
    advice = companion("hedgerow_interop.foreign.advice")
    return getattr(advice, question)(*arguments) if advice else None


def _is_unknown(kind: Literal["objective", "metric"], choice: Any) -> bool:
    name = own_spelling(kind, choice)
    return isinstance(name, str) and name.partition("@")[0] not in _registry.names(kind)


def _refuse_value(kind: str, name: Any) -> None:
    """Raise if there is advice on an unknown value. Later checks refuse any other."""
    if advice := _ask("on_value", kind, name):
        raise ParameterError(f"There is no {kind} {name!r}. {advice}")


def _refuse_call(call: str, owner: Any, given: Mapping[str, Any], known: Collection[str]) -> None:
    kind = type(owner).__name__
    if call == "__init__" and hasattr(owner, "get_params"):
        check_settings(kind, given, known)
    callee = "Dataset" if call == "__init__" else call
    advice = {name: _ask("on_name", callee, name) for name in given if name not in known}
    if call == "fit":
        parameters = owner.get_params(deep=False)
        phrase = partial(_as_arguments, "Give the estimator")
        for name in advice:
            advice[name] = advice[name] or advice_on_setting(name, given, parameters, phrase)
    _refuse(call if owner is None else f"{kind}.{call}".removesuffix(".__init__"), advice, known)


def _refuse(
    callee: str, advice: Mapping[str, str | None], known: Collection[str], hint: str | None = None
) -> NoReturn:
    lines = [f"{callee} does not take these:"]
    for name, own in advice.items():
        near = nearest(name, known)
        guess = f"Did you mean {near[0]!r}?" if near else "There is no such parameter."
        lines.append(f"  {name}: {own or guess}")
    raise UnknownArgumentError("\n".join([*lines, hint] if hint else lines))


def _as_arguments(verb: str, settings: Mapping[str, Any]) -> str:
    return f"{verb} {', '.join(f'{name}={_BRIEF.repr(own)}' for name, own in settings.items())}."

"""A dict of LightGBM's or XGBoost's settings as a dict of Hedgerow's."""

from collections.abc import Mapping
from typing import Any, Final

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import own_spelling, shown, suggest

from .conventions import follow_lightgbm, follow_xgboost
from .settings import BY_NAME, DEFAULTS, TITLES
from .values import OTHER_OBJECTIVES

#: These change what other settings become, so `follow_lightgbm` reads them itself.
_MODIFIERS: Final = ("eval_at", "is_unbalance", "first_metric_only")


def translate(params: Mapping[str, Any], library: str) -> dict[str, Any]:
    """Return the parameters with which an estimator trains as `params` do in another library.

    `library` is ``"lightgbm"`` or ``"xgboost"``, whose defaults fill in what `params` leaves out
    or sets to None. A setting with no counterpart raises `ParameterError`. One that does not shape
    the model, such as ``verbosity``, is dropped.
    """
    if not isinstance(library, str) or (library := library.lower()) not in BY_NAME:
        raise ParameterError(f"library must be 'lightgbm' or 'xgboost', not {shown(library)}.")
    if not isinstance(params, Mapping):
        raise ParameterError(
            f"translate takes a dict of settings, not a {type(params).__name__}. Of an estimator, "
            "pass get_params()."
        )
    given, ours, faults = _by_main_name(params, library), dict(DEFAULTS[library]), []
    for name, value in given.items():
        if (own := (setting := BY_NAME[library][name]).becomes(value)) is None:
            faults.append(f"{name}={shown(value)} has no counterpart. {setting.note}")
        elif name not in _MODIFIERS:
            # The defaults already hold whatever a setting implies.
            ours |= dict(list(own.items())[:1])
    if "objective" in ours:
        ours["objective"] = own_spelling("objective", ours["objective"])
    faults += (follow_lightgbm if library == "lightgbm" else follow_xgboost)(ours, given)
    if isinstance(objective := ours.get("objective"), str) and objective in OTHER_OBJECTIVES:
        faults.append(f"objective={objective!r} has no counterpart. {OTHER_OBJECTIVES[objective]}")
    if faults:
        raise ParameterError("\n".join(faults).replace("`", ""))
    return ours


def _by_main_name(params: Mapping[str, Any], library: str) -> dict[str, Any]:
    table = BY_NAME[library]
    found: dict[str, Any] = {}
    params = {name: value for name, value in params.items() if value is not None}
    for name, value in params.items():
        if name not in table:
            raise ParameterError(
                f"Hedgerow has no counterpart of {TITLES[library]}'s {shown(name)}."
                + suggest(str(name), table)
            )
        main = table[name].names[0]
        if library == "lightgbm" and main in params:
            value = params[main]
        if found.setdefault(main, value) is not value and found[main] != value:
            names = [own for own in table[name].names if own in params]
            raise ParameterError(f"{' and '.join(names)} are one setting, but their values differ.")
    return found

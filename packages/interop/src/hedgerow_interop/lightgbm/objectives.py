"""The estimator and the objective that predict as each of LightGBM's objectives does."""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import Task
from hedgerow.toolkit.models import Targets

from ..peer_links import Intensity, OneVersusAll, SquareRoot
from .document import Document

#: For each objective that both libraries train: its task, and its name here.
_SHARED: Final[dict[str, tuple[Task, str]]] = {
    "regression": ("regression", "reg:squarederror"),
    "regression sqrt": ("regression", SquareRoot.name),
    "regression_l1": ("regression", "reg:absoluteerror"),
    "quantile": ("regression", "reg:quantileerror"),
    "poisson": ("regression", "count:poisson"),
    "gamma": ("regression", "reg:gamma"),
    "tweedie": ("regression", "reg:tweedie"),
    "cross_entropy": ("regression", "reg:logistic"),
    "xentropy": ("regression", "reg:logistic"),
    "cross_entropy_lambda": ("regression", Intensity.name),
    "xentlambda": ("regression", Intensity.name),
    "binary": ("binary", "binary:logistic"),
    "multiclass": ("multiclass", "multi:softprob"),
    "multiclassova": ("multiclass", OneVersusAll.name),
    "lambdarank": ("ranking", "rank:ndcg"),
}

#: For each that only LightGBM trains, the shared one that predicts the same from the same trees.
_FOREIGN: Final = {
    "custom": "regression",
    "huber": "regression",
    "fair": "regression",
    "mape": "regression",
    "rank_xendcg": "lambdarank",
    **{f"{name} sqrt": "regression sqrt" for name in ("regression_l1", "fair", "quantile", "mape")},
}

#: An objective's one setting: LightGBM's name and default, and our name.
_SETTINGS: Final = {
    "quantile": ("alpha", "0.9", "quantile_alpha"),
    "tweedie": ("tweedie_variance_power", "1.5", "tweedie_variance_power"),
}


class Counterpart(NamedTuple):
    targets: Targets
    link: str  #: the Hedgerow objective that predicts the same
    parameters: dict[str, Any]  #: those of the estimator that the objective sets
    steepness: float  #: LightGBM's `sigmoid`, by which it multiplies a margin before the link


def read_objective(document: Document, n_outputs: int) -> Counterpart:
    """Read a line such as ``objective=binary sigmoid:1``. A user's own objective leaves none."""
    words = document.words("objective") if b"objective" in document.header else ["custom"]
    name = " ".join(word for word in words if ":" not in word)
    options = dict(word.split(":", 1) for word in words if ":" in word)
    if _FOREIGN.get(name, name) not in _SHARED or options.keys() - {"num_class", "sigmoid"}:
        raise NotImplementedError(f"the objective {' '.join(words)!r:.60}")
    task, link = _SHARED[_FOREIGN.get(name, name)]
    n_classes = options.get("num_class", "1")
    if name != "custom" and (
        n_classes != str(n_outputs) or (task == "multiclass") != (n_outputs > 1)
    ):
        raise ValueError(f"it has {n_outputs:,} outputs for the objective {' '.join(words)!r:.60}")

    parameters: dict[str, Any] = {"objective": name if name in _FOREIGN else link}
    if name in _FOREIGN:
        parameters["eval_metric"] = ["ndcg" if task == "ranking" else "rmse"]
    if name in _SETTINGS:
        theirs, default, ours = _SETTINGS[name]
        parameters[ours] = _positive(theirs, document.setting(theirs) or default)
    steepness = 1.0
    if name in ("binary", "multiclassova"):
        steepness = _positive("sigmoid", options.get("sigmoid", ""))
    if task in ("binary", "multiclass"):
        targets = Targets(task, None, True, 1, np.arange(max(2, n_outputs)))
    else:
        targets = Targets(task, None, n_outputs == 1, n_outputs)
    return Counterpart(targets, link, parameters, steepness)


def _positive(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < 1e38:
        raise ValueError(f"its {name} is {text!r:.40}, not a number above 0")
    return number

"""XGBoost's objectives and ours, and the base score that goes with each link."""

from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow.interfaces import ExportError, HostArray, Link, PortableModel, numerics

from ..common import as_float32
from .document import Field


class Counterpart(NamedTuple):
    link: Link
    objective: str  #: the Hedgerow objective that predicts the same


#: The objectives that both libraries train, and their links.
_SHARED: Final[dict[str, Link]] = {
    "reg:squarederror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "reg:logistic": "sigmoid",
    "binary:logistic": "sigmoid",
    "multi:softprob": "softmax",
}

#: XGBoost's aliases for the shared objectives.
_SYNONYMS: Final = {
    "reg:linear": "reg:squarederror",
    "multi:softmax": "multi:softprob",
}

#: The objectives that only XGBoost trains, or trains with another link, and its links for them.
_FOREIGN: Final[dict[str, Link]] = {
    "reg:squaredlogerror": "identity",
    "binary:logitraw": "identity",
    "rank:ndcg": "identity",
    "rank:map": "identity",
    "rank:pairwise": "identity",
    "survival:cox": "exp",
    "survival:aft": "exp",
}

#: For each link, what stands in for an objective that the other library lacks.
_STAND_INS: Final[dict[Link, str]] = {
    "identity": "reg:squarederror",
    "exp": "count:poisson",
    "sigmoid": "binary:logistic",
    "softmax": "multi:softprob",
}

#: Where XGBoost keeps an objective's one setting: the group, and the name in it.
_SETTINGS: Final = {
    "reg:squarederror": ("reg_loss_param", "scale_pos_weight"),
    "reg:pseudohubererror": ("pseudo_huber_param", "huber_slope"),
    "reg:quantileerror": ("quantile_loss_param", "quantile_alpha"),
    "count:poisson": ("poisson_regression_param", "max_delta_step"),
    "reg:gamma": ("reg_loss_param", "scale_pos_weight"),
    "reg:tweedie": ("tweedie_regression_param", "tweedie_variance_power"),
    "reg:logistic": ("reg_loss_param", "scale_pos_weight"),
    "binary:logistic": ("reg_loss_param", "scale_pos_weight"),
    "multi:softprob": ("softmax_multiclass_param", "num_class"),
}

#: XGBoost keeps a base probability this far from 0 and 1.
_LEAST_CHANCE: Final = np.float32(1e-6)


def write_objective(model: PortableModel) -> dict[str, Any]:
    """Return the file's entry for an objective of XGBoost's that has the model's link."""
    if list(model.quantiles) != sorted(model.quantiles):
        raise ExportError(
            f"XGBoost takes quantiles only in rising order, not {list(model.quantiles)}. Sort "
            "quantile_alpha and train again, or export as onnx."
        )
    if model.link not in _STAND_INS:
        raise ExportError(
            f"XGBoost has no objective that predicts as {model.objective} does here, through the "
            f"link {model.link}. Export as onnx."
        )
    if model.task == "multiclass" and model.link != "softmax":
        raise ExportError(
            f"XGBoost would take the classes of {model.objective} for separate labels. Export as "
            "onnx."
        )
    if model.task == "survival" and model.link == "exp":
        # XGBoost's own AFT predicts times, and its Cox risks, as both of ours do.
        return {"name": "survival:cox"}
    if model.task == "ranking" and _FOREIGN.get(model.objective) == model.link:
        return {"name": model.objective, "lambdarank_param": {}}
    name = "reg:quantileerror" if model.quantiles else model.objective
    if _SHARED.get(name) != model.link:
        name = _STAND_INS[model.link]
    if name not in _SETTINGS:
        return {"name": name}
    group, setting = _SETTINGS[name]
    values = {
        **model.parameters,
        "quantile_alpha": list(model.quantiles or (0.5,)),
        "max_delta_step": model.parameters["max_delta_step"] or 0.7,
        "num_class": len(model.base_margin),
    }
    return {"name": name, group: {setting: str(values[setting])}}


def read_objective(objective: Field) -> tuple[Counterpart, dict[str, Any]]:
    """Return an XGBoost objective's counterpart, and the estimator parameters that it sets."""
    name = objective["name"].text()
    name = _SYNONYMS.get(name, name)
    if name in _FOREIGN:
        link = _FOREIGN[name]
        return Counterpart(link, _STAND_INS[link]), {"objective": name, "eval_metric": ["rmse"]}
    if name not in _SHARED:
        raise NotImplementedError(f"the objective {name!r:.60}")
    parameters: dict[str, Any] = {"objective": name}
    group, setting = _SETTINGS.get(name, ("", ""))
    if name == "reg:quantileerror" or (group in objective and setting != "num_class"):
        values = objective[group][setting].numbers_in_text().astype(str).astype(float).tolist()
        parameters[setting] = values[0] if len(values) == 1 else values
    return Counterpart(_SHARED[name], name), parameters


def margin_of(link: Link, scores: Any) -> HostArray:
    """Turn a base score into a margin by inverting the link in float32, as XGBoost does."""
    scores = as_float32(scores)
    if link == "sigmoid":
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError("its base_score is not a probability")
        return -_log(1 / np.clip(scores, _LEAST_CHANCE, 1 - _LEAST_CHANCE) - 1)
    if link == "exp":
        if not (scores > 0).all():
            raise ValueError("its base_score is not above 0")
        return _log(scores)
    return np.asarray(scores)


def score_near(link: Link, margin: float) -> np.float32:
    """Return a base score that XGBoost reads as this margin, or as near to it as is safe."""
    if link == "sigmoid":
        return np.float32(1 / (1 + numerics.exp(np.clip(-margin, -10, 10))))
    return np.float32(numerics.exp(np.clip(margin, -80, 80)) if link == "exp" else margin)


def _log(values: HostArray) -> HostArray:
    return as_float32(numerics.log(values.astype(np.float64)))

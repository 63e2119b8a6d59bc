"""Plots of learning curves and importances."""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import ParameterError
from hedgerow.toolkit import advising
from hedgerow.toolkit.models import feature_importances, model_of, target_importances

from .arguments import checked_limit, optional_library, position_of
from .curves import curves_of
from .words import percent, shortened, target_labels

#: Text properties under which matplotlib draws ``$`` and ``_`` as they are.
PLAIN: Final = {"parse_math": False, "usetex": False}

#: Taller pictures take long to draw and cannot be read.
MOST_ROWS: Final = 256


def new_axes(width: float, height: float) -> Any:
    """Return the axes of a new figure of this size, in inches."""
    pyplot = optional_library("matplotlib.pyplot")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def plot_learning_curves(model: Any, metric: str | None = None, *, ax: Any = None) -> Any:
    """Draw a metric by round, with a line for each evaluation set, and return the matplotlib axes.

    The default is the last metric, which is the one that early stopping watches.
    """
    fitted = model_of(model)
    if fitted.aggregation == "mean":
        raise ParameterError("A forest has no learning curves. Its oob_score measures it.")
    curves = curves_of(fitted)
    if not curves:
        raise ParameterError("This model has no learning curves: pass eval_set to fit.")
    metrics = list(dict.fromkeys(curve.metric for curve in curves))
    metric = metrics[-1 if metric is None else position_of("metric", metric, metrics)]

    ax = new_axes(6.4, 4) if ax is None else ax
    for data, own_metric, values in curves:
        if own_metric == metric:
            marker = "o" if len(values) < 20 else None
            ax.plot(list(values), list(values.values()), marker=marker, label=shortened(data))
    if (best := fitted.best_iteration) is not None:
        ax.axvline(best, color="grey", linestyle=":", label=f"best round: {best}")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.set_xlabel("round")
    ax.set_ylabel(shortened(metric), **PLAIN)
    ax.grid(alpha=0.3)
    for text in ax.legend().get_texts():
        text.set(**PLAIN)
    return ax


@advising
def plot_importances(
    model: Any, target: Any = None, *, max_features: int = 20, ax: Any = None
) -> Any:
    """Draw the most important features as bars, and return the matplotlib axes.

    They are `feature_importances_`, or with `target` its row of `target_importances_`. `target` is
    a name, a position or a class.
    """
    fitted = model_of(model)
    if target is None:
        shares, measure = feature_importances(fitted), "share of the gain"
    else:
        labels = target_labels(fitted)
        at = position_of("target", target, labels)
        shares = target_importances(fitted)[at]
        noun = "" if fitted.targets.classes is None else "class "
        measure = f"share in moving {noun}{shortened(labels[at])}"
    order = np.argsort(-shares, kind="stable")[: checked_limit("max_features", max_features)]
    if len(order) > MOST_ROWS:
        raise ParameterError(f"A plot has room for {MOST_ROWS} features: lower max_features.")
    if rest := len(shares) - len(order):
        measure += f" ({percent(np.delete(shares, order).sum())} in {rest:,} more)"

    names = [shortened(fitted.schema.label(feature)) for feature in order.tolist()]
    ax = new_axes(5.5 + 0.08 * max(map(len, names)), 1 + 0.25 * len(names)) if ax is None else ax
    bars = ax.barh(range(len(names)), shares[order], height=0.7)
    ax.bar_label(bars, list(map(percent, shares[order])), padding=3, fontsize="small", **PLAIN)
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlim(0, 1.15 * (shares.max() or 1))
    ax.set_xticks([])
    ax.set_xlabel(measure, **PLAIN)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    return ax

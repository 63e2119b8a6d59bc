"""A model's training curves: metric values by boosting round."""

from typing import NamedTuple

from hedgerow import Model


class Curve(NamedTuple):
    """One metric's values on one evaluation set."""

    data: str
    metric: str
    values: dict[int, float]  #: by round, counted from zero as `best_iteration_` is


def curves_of(model: Model) -> list[Curve]:
    """Return the curves. Each ends at the last round, and may start late after `init_model`."""
    return [
        Curve(data, metric, dict(enumerate(values, model.n_rounds - len(values))))
        for data, own in model.curves.items()
        for metric, values in own.items()
        if values
    ]

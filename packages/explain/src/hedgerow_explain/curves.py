"""A model's training curves: metric values by boosting round."""

from typing import NamedTuple

from hedgerow._model import FittedModel


class Curve(NamedTuple):
    data: str
    metric: str
    values: dict[int, float]  #: by round, counted from zero as `best_iteration_` is


def curves_of(model: FittedModel) -> list[Curve]:
    """The model's curves. Each ends at the last round, and may start late after `init_model`."""
    return [
        Curve(data, metric, dict(enumerate(values, model.n_rounds - len(values))))
        for data, own in model.curves.items()
        for metric, values in own.items()
        if values
    ]

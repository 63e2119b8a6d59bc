"""A model's training curves against its rounds."""

from typing import NamedTuple

from hedgerow._model import FittedModel


class Curve(NamedTuple):
    data: str
    metric: str
    values: dict[int, float]  #: by round, counted from zero as `best_iteration_` is


def curves_of(model: FittedModel) -> list[Curve]:
    """After `init_model` a curve may lack the earlier rounds, but it always ends at the last."""
    return [
        Curve(data, metric, dict(enumerate(values, model.n_rounds - len(values))))
        for data, own in model.curves.items()
        for metric, values in own.items()
        if values
    ]

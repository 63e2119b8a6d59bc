"""Metrics on the evaluation sets after each round."""

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model import (
    Curves,
    FittedModel,
    TargetScaling,
    initial_margins,
    predictions_from,
    unscaled,
)
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import Array, HostArray, Trees

from .inputs import BoostingInputs


def replayed_margins(layout: Layout, model: FittedModel, data: Rows) -> Array:
    """Of the rounds that predict, in the user's units and with the rows' own base margin."""
    margins = initial_margins(layout.backend, model.base_margin, len(data.labels))
    Replay(layout, data).add_trees(model.rounds(0, model.used_rounds), margins)
    return unscaled(layout.backend, model.scaling, margins, data.offsets)


class Evaluation:
    """The evaluation sets, with margins that follow the training."""

    def __init__(self, inputs: BoostingInputs, scaling: TargetScaling, base: HostArray) -> None:
        self._backend, self._datasets = inputs.layout.backend, inputs.evaluation
        self._metrics, self._objective, self._scaling = inputs.metrics, inputs.objective, scaling
        self._replays = [Replay(inputs.layout, data) for data in self._datasets]
        sizes = (len(data.labels) for data in self._datasets)
        self._margins = [initial_margins(self._backend, base, n_rows) for n_rows in sizes]

    def new_curves(self) -> Curves:
        return {
            f"validation_{index}": {metric.name: [] for metric in self._metrics}
            for index in range(len(self._datasets))
        }

    def add_trees(self, trees: Trees) -> None:
        for replay, margins in zip(self._replays, self._margins, strict=True):
            replay.add_trees(trees, margins)

    def watched_value(self, position: int) -> float:
        """Return the present value of the last metric on one of the sets."""
        return self._metrics[-1](self._datasets[position], self._predictions(position))

    def extend(self, curves: Curves) -> None:
        """Append the present value of each metric on each set."""
        for position, own in enumerate(curves.values()):
            predictions = self._predictions(position)
            for metric in self._metrics:
                own[metric.name].append(metric(self._datasets[position], predictions))

    def _predictions(self, position: int) -> Array:
        margins, offsets = self._margins[position], self._datasets[position].offsets
        return predictions_from(self._backend, self._objective, self._scaling, margins, offsets)

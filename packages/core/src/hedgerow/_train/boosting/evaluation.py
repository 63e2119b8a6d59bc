"""Metrics on the evaluation sets after each round."""

from collections.abc import Iterator

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model import (
    Curves,
    FittedModel,
    initial_margins,
    predictions_from,
    unscaled,
)
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import Array, Trees


def replayed_margins(layout: Layout, model: FittedModel, data: Rows) -> Array:
    """Return the model's margins on binned rows, in the user's units and with their offsets."""
    margins = initial_margins(layout.backend, model.base_margin, len(data.labels))
    Replay(layout, data).add_trees(model.rounds(0, model.used_rounds), margins)
    return unscaled(layout.backend, model.scaling, margins, data.offsets)


class Evaluation:
    """The evaluation sets, with margins that follow the training."""

    def __init__(self, fit: BoostingFit, model: FittedModel) -> None:
        self._backend, self._datasets = fit.layout.backend, fit.evaluation
        self._metrics, self._objective, self._scaling = fit.metrics, fit.objective, model.scaling
        self._replays = [Replay(fit.layout, data) for data in self._datasets]
        sizes = (len(data.labels) for data in self._datasets)
        self._margins = [
            initial_margins(self._backend, model.base_margin, n_rows) for n_rows in sizes
        ]

    def new_curves(self) -> Curves:
        return {
            f"validation_{index}": {metric.name: [] for metric in self._metrics}
            for index in range(len(self._datasets))
        }

    def add_trees(self, trees: Trees) -> None:
        for replay, margins in zip(self._replays, self._margins, strict=True):
            replay.add_trees(trees, margins)

    def add_in_turn(self, trees: Trees) -> Iterator[object]:
        """Add the trees to each set's margins, and yield after each round."""
        sets = zip(self._replays, self._margins, strict=True)
        return zip(*(replay.add_in_turn(trees, margins) for replay, margins in sets), strict=True)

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

"""Growing a forest, with the progress and the checkpoints that follow each tree."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from queue import SimpleQueue

import numpy as np

from hedgerow._dataset.class_weights import fixed_class_weights, with_class_weights
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scaling import find_scaling, scaled_rows
from hedgerow._dataset.subsets import side_by_side
from hedgerow._dataset.weight_units import in_users_weights, in_weight_units
from hedgerow._memory import machine_memory
from hedgerow._model import OUT_OF_BAG, FittedModel, TargetScaling
from hedgerow._params.config import ForestConfig
from hedgerow._progress import Progress, phase
from hedgerow._train.fingerprint import open_checkpoints
from hedgerow._train.fit import Fit, Trained
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import VALUE, Trees
from hedgerow.interfaces.formulas import fixed_scale

from .builder import ForestContext, ForestTreeBuilder
from .out_of_bag import OutOfBag
from .shares import share_of
from .tree_buffer import TreeBuffer


class ForestTraining:
    """Grows this rank's share of a forest's trees, side by side on its threads."""

    def __init__(self, fit: Fit[ForestConfig]) -> None:
        layout, config, start = fit.layout, fit.config, fit.start
        self.fit, self._buffer = fit, TreeBuffer(len(start.base_margin))
        rows, config = in_weight_units(fit.train, config.weight_unit), config.in_weight_units()
        if fit.objective.scales_targets:
            start = replace(start, scaling=_scaling(rows, config.scale_targets, fit.job.warn))
        self._checkpoints = open_checkpoints(fit)
        self._model, self._rows = start, scaled_rows(rows, start.scaling)
        by_class = None
        if not config.balances_each_tree:
            by_class = fixed_class_weights(self._rows, config.class_weights)
        means = self._rows.column_means(lambda labels: labels)

        self.numbers, layout, rows = share_of(layout, self._rows, config)
        self._out_of_bag = OutOfBag(rows) if config.oob_score else None
        self._builders: list[ForestTreeBuilder] = []
        if self.numbers:
            rows = with_class_weights(rows, by_class)
            table = rows.bins(layout, config.max_bin)
            most = len(self.numbers) if layout.ranks.size == 1 else 1
            teams = side_by_side(layout.backend, table.new_rows(layout.backend), most, len(means))
            budget = layout.histogram_budget() // len(teams)
            forest = ForestContext(config, table.cuts, fit.job.evaluator, budget, means, most)
            self._builders = [
                ForestTreeBuilder(
                    forest, replace(layout, backend=ops), binned, replace(rows, ops=ops)
                )
                for ops, binned in teams
            ]

    def run(self) -> FittedModel:
        """Grow the trees that no checkpoint has, and return the model with this rank's trees."""
        layout, numbers, n_trees = self.fit.layout, self.numbers, self.fit.config.n_estimators
        checkpoints, done = self._checkpoints, 0
        if checkpoints is not None and checkpoints.saved is not None:
            done = self._resume(checkpoints.saved.model.first_rounds(len(numbers)).trees)
        memory = layout.ranks.memory_limit or machine_memory()
        with phase("Training"), closing(self._trees(numbers[done:])) as trees:
            for count, tree in enumerate(trees, done + 1):
                self._buffer.add(tree)
                self._buffer.check_memory(count, len(numbers), memory)
                if checkpoints is not None:
                    make_model = partial(_with_trees, self._model, self._buffer.so_far())
                    checkpoints.record(count, make_model, final=count == len(numbers))
                for display in self.fit.job.displays:
                    # Ranks that grow their own trees are taken to keep pace with this one.
                    display(Progress(count * n_trees // len(numbers) - 1, n_trees, {}))
        self._builders.clear()
        return replace(self._model, trees=self._buffer.finish())

    def record_finished(self, model: FittedModel) -> None:
        """Save the model with what it has learned after its last tree, if that loses no trees."""
        checkpoints = self._checkpoints
        if checkpoints and not checkpoints.has_more_rounds_than(model):
            checkpoints.record(len(self.numbers), lambda: model, final=True)

    def _trees(self, numbers: range) -> Generator[Trees, None, None]:
        """Yield these trees in order, each batch from whichever builder is free."""
        size = min((builder.batch_size for builder in self._builders), default=1)
        batches = (numbers[start : start + size] for start in range(0, len(numbers), size))
        if len(self._builders) < 2:
            for batch in batches:
                yield from self._grow(self._builders[0], batch)
            return
        free: SimpleQueue[ForestTreeBuilder] = SimpleQueue()
        for builder in self._builders:
            free.put(builder)

        def grow(batch: range) -> list[Trees]:
            builder = free.get()
            try:
                return list(self._grow(builder, batch))
            finally:
                free.put(builder)

        threads = ThreadPoolExecutor(len(self._builders), "hedgerow-forest")
        try:
            # Only a few are asked for ahead, since there may be millions.
            asked = (threads.submit(grow, batch) for batch in batches)
            coming: deque[Future[list[Trees]]] = deque(islice(asked, 4 * len(self._builders)))
            while coming:
                coming.extend(islice(asked, 1))
                yield from coming.popleft().result()
        except BaseException:
            for builder in self._builders:
                builder.interrupt()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def _grow(self, builder: ForestTreeBuilder, numbers: range) -> Iterator[Trees]:
        for tree, row_nodes, sample in builder.grow(numbers):
            if self._out_of_bag is not None:
                ops = self.fit.layout.backend
                values = ops.xp.take(ops.to_device(tree.node_values()), row_nodes, axis=0)
                self._out_of_bag.add(values, sample)
            yield in_users_weights(tree, self.fit.config.weight_unit)

    def _resume(self, trees: Trees) -> int:
        """Take over a checkpoint's trees, and count them."""
        self._buffer.add(trees)
        if self._out_of_bag is not None:
            replay = Replay(self.fit.layout, self.fit.train)
            for number in range(len(trees)):
                values = self._rows.ops.xp.zeros(self._rows.labels.shape, dtype=VALUE)
                replay.add_trees(trees.between(number, number + 1), values)
                self._out_of_bag.add(values, self._builders[0].sample(number))
        return len(trees)

    def with_out_of_bag(self, model: FittedModel) -> Trained:
        """Return the finished model with the out-of-bag results, if they were asked for."""
        votes, layout = self._out_of_bag, self.fit.layout
        if votes is None:
            return Trained(model, self.numbers, None)
        if self.fit.config.data_split == "broadcast":
            first = self._rows.first_row
            votes.pool(layout.row_ranks, slice(first, first + len(self._rows.labels)))
        predictions = votes.predictions(model.scaling)
        if self.fit.train.kept is not None:
            kept = layout.backend.to_host(self.fit.train.kept)
            found, predictions = predictions, np.full((len(kept), predictions.shape[1]), np.nan)
            predictions[kept] = found
        curves = {OUT_OF_BAG: {"score": [votes.score(self._rows, model.threshold)]}}
        return Trained(replace(model, curves=curves), self.numbers, predictions)


def _scaling(rows: Rows, each_target: bool, warn: Callable[[str], None]) -> TargetScaling:
    """Scale as boosting does, and then by a power of two that brings every label within [-1, 1]."""
    scaling = find_scaling(rows, each_target, warn)
    largest = rows.magnitudes(scaled_rows(rows, scaling).labels).max(keepdims=True)
    return replace(scaling, scale=scaling.scale / fixed_scale(largest, 0))


def _with_trees(model: FittedModel, trees: Callable[[], Trees]) -> FittedModel:
    return replace(model, trees=trees())

"""A whole forest: its start, its trees on threads, and what is told of each."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import SimpleQueue

import numpy as np

from hedgerow._dataset.class_weights import balancing, with_class_weights
from hedgerow._dataset.fingerprint import open_checkpoints
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scaling import find_scaling, scaled_rows
from hedgerow._dataset.subsets import side_by_side
from hedgerow._dataset.weight_units import in_users_weights, in_weight_units
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._memory import machine_memory
from hedgerow._model import OUT_OF_BAG, FittedModel, TargetScaling
from hedgerow._params.config import ForestConfig
from hedgerow._progress import Displays, Progress, phase
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import VALUE, Floats, Trees
from hedgerow.interfaces.formulas import fixed_scale

from .builder import ForestContext, ForestTreeBuilder
from .out_of_bag import OutOfBag
from .shares import share_of
from .tree_buffer import TreeBuffer


@dataclass(frozen=True)
class GrownForest:
    model: FittedModel  #: with this rank's trees, which are all of them unless ranks grew apart
    numbers: range  #: of those trees in the forest
    out_of_bag: Floats | None  #: for the rows that this rank was given


class ForestTraining:
    """Gives trees to `start`, which has none."""

    def __init__(
        self, job: Job, layout: Layout, data: Rows, config: ForestConfig, start: FittedModel
    ) -> None:
        task, self._buffer = start.targets.task, TreeBuffer(len(start.base_margin))
        if config.data_split != "local" or layout.ranks.size == 1:
            with phase("Preparing the rows"):
                data = data.binned(layout, config.max_bin)
        self._job, self._layout, self._data, self._config = job, layout, data, config
        data, config = in_weight_units(data, config.weight_unit), config.in_weight_units()
        if task == "regression":
            start = replace(start, scaling=_scaling(data, config.scale_targets, job.warn))
        self._model, self._rows = start, scaled_rows(data, start.scaling)
        weights, config = _fixed_class_weights(self._rows, config, task == "multiclass")
        means = self._rows.column_means(lambda labels: labels)

        share = share_of(layout, self._rows, config)
        self._numbers, rows = share.trees, share.rows
        self._out_of_bag = OutOfBag(rows, task) if config.oob_score else None
        if weights is not None:
            rows = with_class_weights(rows, weights, task == "multiclass")
        self._builders: list[ForestTreeBuilder] = []
        if share.trees and (table := share.rows.binned(share.layout, config.max_bin).table):
            most = len(share.trees) if share.layout.ranks.size == 1 else 1
            teams = side_by_side(layout.backend, table.new_rows(layout.backend), most)
            budget = share.layout.histogram_budget() // len(teams)
            forest = ForestContext(config, task, table.cuts, job.evaluator, budget, means)
            for ops, binned in teams:
                own = replace(share.layout, backend=ops), binned, replace(rows, ops=ops)
                self._builders.append(ForestTreeBuilder(forest, *own, most))

    def run(self, displays: Displays) -> GrownForest:
        layout, numbers, n_trees = self._layout, self._numbers, self._config.n_estimators
        checkpoints, done = open_checkpoints(self._job, layout, self._model, [self._data]), 0
        if checkpoints is not None and checkpoints.saved is not None:
            done = self._resume(checkpoints.saved.model.first_rounds(len(numbers)).trees)
        memory = layout.ranks.memory_limit or machine_memory()
        with phase("Training"), closing(self._trees(numbers[done:])) as trees:
            for count, tree in enumerate(trees, done + 1):
                self._buffer.add(tree)
                self._buffer.check_room(count, len(numbers), memory)
                if checkpoints is not None:
                    make_model = partial(_with_trees, self._model, self._buffer.so_far())
                    checkpoints.record(count, make_model, final=count == len(numbers))
                for display in displays:
                    # Ranks that grow their own trees are taken to keep pace with this one.
                    display(Progress(count * n_trees // len(numbers) - 1, n_trees, {}))
        self._builders.clear()
        grown = self._finish(replace(self._model, trees=self._buffer.finish()))
        # The last tree's snapshot lacks the out-of-bag score.
        if checkpoints and self._out_of_bag and not checkpoints.has_more_rounds_than(grown.model):
            checkpoints.record(len(numbers), lambda: grown.model, final=True)
        return grown

    def _trees(self, numbers: range) -> Generator[Trees, None, None]:
        """These trees in order, each batch from whichever builder is free."""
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
                ops = self._layout.backend
                values = ops.xp.take(ops.to_device(tree.node_values()), row_nodes, axis=0)
                self._out_of_bag.add(values, sample)
            yield in_users_weights(tree, self._config.weight_unit)

    def _resume(self, trees: Trees) -> int:
        """Take over a checkpoint's trees, and count them."""
        self._buffer.add(trees)
        if self._out_of_bag is not None:
            replay = Replay(self._layout, self._data)
            for number in range(len(trees)):
                values = self._rows.ops.xp.zeros(self._rows.labels.shape, dtype=VALUE)
                replay.add_trees(trees.between(number, number + 1), values)
                self._out_of_bag.add(values, self._builders[0].sample(number))
        return len(trees)

    def _finish(self, model: FittedModel) -> GrownForest:
        votes, layout = self._out_of_bag, self._layout
        if votes is None:
            return GrownForest(model, self._numbers, None)
        if self._config.data_split == "broadcast":
            first = self._rows.first_row
            votes.pool(layout.row_ranks, slice(first, first + len(self._rows.labels)))
        predictions = votes.predictions(model.scaling)
        if self._data.kept is not None:
            kept = layout.backend.to_host(self._data.kept)
            found, predictions = predictions, np.full((len(kept), predictions.shape[1]), np.nan)
            predictions[kept] = found
        curves = {OUT_OF_BAG: {"score": [votes.score(self._rows)]}}
        return GrownForest(replace(model, curves=curves), self._numbers, predictions)


def _scaling(data: Rows, each_target: bool, warn: Callable[[str], None]) -> TargetScaling:
    """Scale as boosting does, and then by a power of two that brings every label within [-1, 1]."""
    rows, scaling = data, find_scaling(data, each_target, warn)
    largest = rows.magnitudes(scaled_rows(rows, scaling).labels).max(keepdims=True)
    return replace(scaling, scale=scaling.scale / fixed_scale(largest, 0))


def _fixed_class_weights(
    rows: Rows, config: ForestConfig, one_hot: bool
) -> tuple[Floats | None, ForestConfig]:
    """The class weights that hold for every tree, and a config with those that vary by tree."""
    choice = config.class_weight
    if isinstance(choice, str) and choice == "balanced_subsample":
        return None, config
    weights = balancing(rows, one_hot) if isinstance(choice, str) else choice
    return weights, replace(config, class_weight=None)


def _with_trees(model: FittedModel, trees: Callable[[], Trees]) -> FittedModel:
    return replace(model, trees=trees())

"""A whole forest: its start, its trees on threads, and what is told of each."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import SimpleQueue

import numpy as np

from hedgerow._data.limits import machine_memory
from hedgerow._model import OUT_OF_BAG, FittedModel, TargetScaling, initial_margins
from hedgerow.interfaces import VALUE, Floats, Journal, SplitEvaluator, Trees

from ..binning import FixedBins
from ..checkpoints import fingerprint_of, model_bytes, recall
from ..datasets import Dataset
from ..fit import Progress
from ..fixed_point import Rows, scales_for
from ..layout import Layout, node_values
from ..scaling import find_scaling, scaled_rows
from ..settings import ForestSettings, TreeSettings
from .class_weights import balancing, with_class_weights
from .grove import Grove
from .out_of_bag import OutOfBag
from .planter import Nursery, Planter
from .shares import share_of


@dataclass(frozen=True)
class ForestJob:
    layout: Layout
    train: Dataset
    evaluator: SplitEvaluator
    settings: ForestSettings
    tree_settings: TreeSettings
    journal: Journal | None


@dataclass(frozen=True)
class GrownForest:
    model: FittedModel  #: with this rank's trees, which are all of them unless ranks grew apart
    numbers: range  #: of those trees in the forest
    out_of_bag: Floats | None  #: for the rows that this rank was given


class ForestTraining:
    """Gives trees to `start`, which has none."""

    def __init__(self, job: ForestJob, start: FittedModel) -> None:
        layout, settings, task = job.layout, job.settings, start.targets.task
        self._job, self._grove = job, Grove(len(start.base_margin))
        if task == "regression":
            start = replace(start, scaling=_scaling(job.train.rows, settings.scale_targets))
        self._model, self._rows = start, scaled_rows(job.train.rows, start.scaling)
        weights, settings = _fixed_class_weights(self._rows, settings, task == "multiclass")
        means = self._rows.column_means(lambda labels: labels)

        data = replace(job.train, rows=self._rows)
        # It is not kept, so that features which were gathered go once they are binned.
        share = share_of(layout, data, settings.n_estimators, settings.data_split)
        self._numbers, rows = share.trees, share.data.rows
        self._out_of_bag = OutOfBag(rows, task) if settings.oob_score else None
        if weights is not None:
            rows = with_class_weights(rows, weights, task == "multiclass")
        self._planters: list[Planter] = []
        if share.trees:
            bins = FixedBins(share.layout, share.data, start.schema.n_categories, settings.max_bin)
            most = len(share.trees) if share.layout.ranks.size == 1 else 1
            teams = layout.backend.side_by_side(bins.rows, most)
            budget = share.layout.histogram_budget() // len(teams)
            nursery = Nursery(
                settings, job.tree_settings, task, bins.cuts, job.evaluator, budget, means
            )
            self._planters = [
                Planter(nursery, replace(share.layout, backend=ops), binned, replace(rows, ops=ops))
                for ops, binned in teams
            ]

    def run(self, displays: Sequence[Callable[[Progress], object]]) -> GrownForest:
        job, numbers, n_trees = self._job, self._numbers, self._job.settings.n_estimators
        fingerprint, done = None, 0
        if job.journal is not None:
            fingerprint = fingerprint_of(job.layout, self._model, job.train, [])
            done = self._resume(recall(job.layout, job.journal, self._model, fingerprint))
        memory = job.layout.ranks.memory_limit or machine_memory()
        with closing(self._trees(numbers[done:])) as trees:
            for count, tree in enumerate(trees, done + 1):
                self._grove.add(tree)
                self._grove.check_room(count, len(numbers), memory)
                if job.journal is not None:
                    snapshot = partial(_snapshot, self._model, self._grove.so_far(), fingerprint)
                    with job.layout.ranks.together():
                        job.journal.record(count, snapshot, final=count == len(numbers))
                for display in displays:
                    # Ranks that grow apart are taken to keep pace with this one.
                    display(Progress(count * n_trees // len(numbers) - 1, n_trees, {}))
        self._planters.clear()
        return self._finish(replace(self._model, trees=self._grove.finish()))

    def _trees(self, numbers: range) -> Generator[Trees, None, None]:
        """In order, each from whichever planter is free."""
        if len(self._planters) < 2:
            yield from (self._grow(self._planters[0], number) for number in numbers)
            return
        free: SimpleQueue[Planter] = SimpleQueue()
        for planter in self._planters:
            free.put(planter)

        def grow(number: int) -> Trees:
            planter = free.get()
            try:
                return self._grow(planter, number)
            finally:
                free.put(planter)

        threads = ThreadPoolExecutor(len(self._planters), "hedgerow-forest")
        try:
            # Only a few are asked for ahead, since there may be millions.
            asked = (threads.submit(grow, number) for number in numbers)
            coming: deque[Future[Trees]] = deque(islice(asked, 4 * len(self._planters)))
            while coming:
                coming.extend(islice(asked, 1))
                yield coming.popleft().result()
        except BaseException:
            for planter in self._planters:
                planter.interrupt()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def _grow(self, planter: Planter, number: int) -> Trees:
        sample = planter.sample(number)
        tree, row_nodes = planter.grow(number, sample)
        if self._out_of_bag is not None:
            ops = self._job.layout.backend
            values = ops.xp.take(ops.to_device(node_values(tree)), row_nodes, axis=0)
            self._out_of_bag.add(values, sample)
        return tree

    def _resume(self, earlier: FittedModel | None) -> int:
        """Take over a checkpoint's trees, and count them."""
        if earlier is None:
            return 0
        trees, job = earlier.first_rounds(len(self._numbers)).trees, self._job
        self._grove.add(trees)
        if self._out_of_bag is not None:
            zeros, n_rows = np.zeros(len(earlier.base_margin), VALUE), len(self._rows.labels)
            for number in range(len(trees)):
                values = initial_margins(job.layout.backend, zeros, n_rows)
                tree = trees.between(number, number + 1)
                job.layout.add_trees(tree, job.train.features, values)
                self._out_of_bag.add(values, self._planters[0].sample(number))
        return len(trees)

    def _finish(self, model: FittedModel) -> GrownForest:
        votes, job = self._out_of_bag, self._job
        if votes is None:
            return GrownForest(model, self._numbers, None)
        if job.settings.data_split == "broadcast":
            first = self._rows.first_row
            votes.pool(job.layout.row_ranks, slice(first, first + len(self._rows.labels)))
        predictions = votes.predictions(model.scaling)
        if job.train.kept is not None:
            kept = job.layout.backend.to_host(job.train.kept)
            found, predictions = predictions, np.full((len(kept), predictions.shape[1]), np.nan)
            predictions[kept] = found
        curves = {OUT_OF_BAG: {"score": [votes.score(self._rows)]}}
        return GrownForest(replace(model, curves=curves), self._numbers, predictions)


def _scaling(rows: Rows, each_target: bool) -> TargetScaling:
    """As for boosting, and then by a power of two that brings every label within [-1, 1]."""
    scaling = find_scaling(rows, each_target)
    largest = rows.magnitudes(scaled_rows(rows, scaling).labels).max(keepdims=True)
    return replace(scaling, scale=scaling.scale / scales_for(largest, 0))


def _fixed_class_weights(
    rows: Rows, settings: ForestSettings, one_hot: bool
) -> tuple[Floats | None, ForestSettings]:
    """Those that hold for every tree, and the settings with any others."""
    choice = settings.class_weight
    if isinstance(choice, str) and choice == "balanced_subsample":
        return None, settings
    weights = balancing(rows, one_hot) if isinstance(choice, str) else choice
    return weights, replace(settings, class_weight=None)


def _snapshot(
    model: FittedModel, trees: Callable[[], Trees], fingerprint: dict[str, str] | None
) -> bytes:
    return model_bytes(replace(model, trees=trees()), fingerprint)

"""A whole boosting fit: its start, its rounds, and what is told of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hedgerow._model import Curves, FittedModel, map_curves
from hedgerow.interfaces import Journal, Metric, Objective, SplitEvaluator, Trees

from .boosting import Booster
from .checkpoints import fingerprint_of, model_bytes, recall
from .datasets import Dataset
from .evaluation import EarlyStopping, Evaluation
from .layout import Layout
from .scaling import find_scaling, less_offsets
from .settings import BoostingSettings, TreeSettings


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round."""

    iteration: int  #: the round that has just ended, from 0
    n_rounds: int  #: how many the model will have, unless it stops early
    evals_result: Curves  #: to read, not to change


@dataclass(frozen=True)
class BoostingJob:
    layout: Layout
    train: Dataset
    evaluation: Sequence[Dataset]
    objective: Objective
    metrics: Sequence[Metric]
    evaluator: SplitEvaluator
    settings: BoostingSettings
    tree_settings: TreeSettings
    callbacks: Sequence[Callable[[Progress], object]]
    journal: Journal | None


class Training:
    """Adds rounds to `start`. If that has no trees, its scaling and base margin are found here."""

    def __init__(self, job: BoostingJob, start: FittedModel) -> None:
        layout, settings, train = job.layout, job.settings, job.train
        self._job, self._first_round = job, start.n_rounds
        self._n_rounds = start.n_rounds + settings.n_estimators
        model, self._fingerprint = start, None
        if job.journal is not None:
            self._fingerprint = fingerprint_of(layout, start, train, job.evaluation)
            model = recall(layout, job.journal, start, self._fingerprint) or start
            model = model.first_rounds(self._n_rounds)

        # The user's base margin takes the place of ours.
        estimates_base = model.n_rounds == 0 and train.offsets is None
        if job.objective.scales_targets:
            train = less_offsets(train)
            if model.n_rounds == 0:
                scaling = find_scaling(train.rows, settings.scale_targets)
                centre = scaling.centre if estimates_base else model.scaling.centre
                model = replace(model, scaling=replace(scaling, centre=centre))

        self._booster = booster = Booster(
            layout,
            train,
            model.schema.n_categories,
            job.objective,
            job.evaluator,
            settings,
            job.tree_settings,
            model.scaling,
            None if estimates_base else model.base_margin,
        )
        self._evaluation = evaluation = Evaluation(
            layout, job.evaluation, job.metrics, job.objective, model.scaling, booster.base_margin
        )
        if model.n_rounds:
            booster.replay(model.trees)
            evaluation.add_trees(model.trees)
        model = replace(model, base_margin=booster.base_margin)
        self._history = _History(model, start.n_rounds, evaluation.new_curves(), job)
        self.finished = self._history.exhausted or model.n_rounds == self._n_rounds

    @property
    def curves(self) -> Curves:
        return self._history.curves

    @property
    def metrics(self) -> Sequence[Metric]:
        return self._job.metrics

    def step(self) -> Progress:
        job, history = self._job, self._history
        trees = self._booster.boost(history.n_rounds)
        self._evaluation.add_trees(trees)
        self._evaluation.extend(history.curves)
        history.add(trees)
        progress = Progress(history.n_rounds - 1, self._n_rounds, history.curves)
        stopped = _call_back(job, progress)
        self.finished = stopped or history.exhausted or history.n_rounds == self._n_rounds
        if job.journal is not None:
            snapshot = partial(_snapshot, history.model_maker(), self._fingerprint)
            with job.layout.ranks.together():
                job.journal.record(
                    history.n_rounds - self._first_round, snapshot, final=self.finished
                )
        return progress

    def run(self, displays: Sequence[Callable[[Progress], object]]) -> FittedModel:
        while not self.finished:
            progress = self.step()
            for display in displays:
                display(progress)
        return self._history.model_maker()()


def _call_back(job: BoostingJob, progress: Progress) -> bool:
    """Whether any callback on any rank asks to stop. Ranks may have different callbacks."""
    ranks = job.layout.ranks
    with ranks.together():
        wishes = [bool(callback(progress)) for callback in job.callbacks]
    return bool(ranks.allreduce(np.array([any(wishes)], np.int64), "max")[0])


class _History:
    """The trees and curves so far, and what early stopping makes of them."""

    def __init__(
        self, model: FittedModel, first_round: int, curves: Curves, job: BoostingJob
    ) -> None:
        self._model = model
        self._parts = [model.trees]
        self.n_rounds = model.n_rounds
        # An earlier fit's curves go on if they are of the same sets and metrics.
        continues = _names(model.curves) == _names(curves)
        self.curves = map_curves(model.curves, list) if continues else curves
        self._stopping = None
        if patience := job.settings.early_stopping_rounds:
            self._stopping = EarlyStopping(patience, job.metrics[-1].higher_is_better)
            self._watched = list(self.curves.values())[-1][job.metrics[-1].name]
            for round_number in range(first_round, self.n_rounds):
                self._stopping.observe(round_number, self._watched[round_number - self.n_rounds])

    @property
    def exhausted(self) -> bool:
        return self._stopping is not None and self._stopping.exhausted

    def add(self, tree: Trees) -> None:
        """Take the next round, whose metrics are already in `curves`."""
        if self._stopping is not None:
            self._stopping.observe(self.n_rounds, self._watched[-1])
        self._parts.append(tree)
        self.n_rounds += 1

    def model_maker(self) -> Callable[[], FittedModel]:
        """Cheap now; when called, it gives the model as of now, however many rounds follow."""
        n_parts = len(self._parts)
        lengths = [len(values) for own in self.curves.values() for values in own.values()]
        best = self._stopping.best_round if self._stopping else None
        return lambda: replace(
            self._model,
            trees=Trees.concatenate(self._parts[:n_parts]),
            best_iteration=best,
            curves=map_curves(self.curves, lambda values: values[: lengths[0]]),
        )


def _snapshot(make_model: Callable[[], FittedModel], fingerprint: dict[str, str] | None) -> bytes:
    return model_bytes(make_model(), fingerprint)


def _names(curves: Curves) -> dict[str, list[str]]:
    return {data: list(own) for data, own in curves.items()}

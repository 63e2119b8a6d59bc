"""A whole boosting fit: its start, its rounds, and what is told of each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hedgerow._dataset.scaling import less_offsets, scaling_for
from hedgerow._dataset.weight_units import in_users_weights, in_weight_units
from hedgerow._model import Curves, FittedModel, Validation, map_curves
from hedgerow._model.checkpoints import Checkpoints
from hedgerow._model.file import without_notes
from hedgerow._progress import Displays, Progress
from hedgerow.interfaces import Metric, Trees

from .blend import Blend
from .edits import refuse_edited_metrics, refuse_edited_objective
from .evaluation import Evaluation
from .inputs import BoostingInputs
from .stopping import EarlyStopping


class Training:
    """Adds rounds to `start`. If that has no trees, its scaling and base margin are found here."""

    def __init__(
        self, inputs: BoostingInputs, start: FittedModel, checkpoints: Checkpoints | None = None
    ) -> None:
        layout, config, train, job = inputs.layout, inputs.config, inputs.train, inputs.job
        self.inputs, self.start = inputs, start
        self.n_members = len(inputs.members)
        self._n_rounds = job.most_rounds or start.n_rounds + config.n_estimators * self.n_members
        model, self._checkpoints, self._was_stopped = start, checkpoints, False
        if checkpoints is not None and (saved := checkpoints.saved) is not None:
            # A callback's decision stands until the user takes the callbacks away.
            has_callbacks = any(layout.ranks.allgather_objects(bool(job.parameters["callbacks"])))
            if saved.was_stopped and has_callbacks:
                self._was_stopped = True
                self._n_rounds = min(self._n_rounds, saved.model.n_rounds)
            model = saved.model.first_rounds(self._n_rounds)

        train = in_weight_units(train, config.weight_unit)
        if inputs.objective.scales_targets:
            train = less_offsets(train, inputs.objective.has_spread)
            if model.n_rounds == 0:
                scaling = scaling_for(inputs.objective, train, config.scale_targets, job.warn)
                # The user's base margin takes the place of our centre.
                centre = scaling.centre if inputs.train.offsets is None else model.scaling.centre
                model = replace(model, scaling=replace(scaling, centre=centre))

        if checkpoints is not None:
            refuse_edited_objective(checkpoints, inputs, train, start.n_rounds)
        self._booster = booster = Blend(inputs, train, model, start.n_rounds)
        self._evaluation = evaluation = Evaluation(inputs, model.scaling, booster.base_margin)
        at_start = evaluation.new_curves()
        if config.early_stopping_rounds and (watched := inputs.watched):
            constant = evaluation.watched_value(watched.position)
            found = Validation(
                metric=inputs.metrics[-1].name,
                score=constant,
                baseline=constant,
                scheme=watched.scheme,
                rows=inputs.evaluation[watched.position].n_rows,
            )
            model = replace(model, validation=found)
        if start.n_rounds:
            evaluation.add_trees(start.trees)
            if config.early_stopping_rounds:
                evaluation.extend(at_start)
        if model.n_rounds > start.n_rounds:
            evaluation.add_trees(model.rounds(start.n_rounds, model.n_rounds))
        if checkpoints is not None:
            refuse_edited_metrics(checkpoints, evaluation, model)
        model = replace(model, base_margin=booster.base_margin)
        self._history = _History(model, start.n_rounds, at_start, inputs)
        self.finished = self._history.exhausted or model.n_rounds == self._n_rounds

    @property
    def curves(self) -> Curves:
        return self._history.curves

    @property
    def resolved(self) -> dict[str, Any]:
        return self._history.model_maker()().resolved or {}

    @property
    def metrics(self) -> Sequence[Metric]:
        return self.inputs.metrics

    def step(self) -> Progress:
        """Run a round, or several if nothing needs to see each one."""
        inputs, history = self.inputs, self._history
        is_watched = inputs.evaluation or inputs.job.parameters["callbacks"] or self._checkpoints
        most = 1 if is_watched else self._n_rounds - history.n_rounds
        trees = self._booster.boost(history.n_rounds, most)
        self._evaluation.add_trees(trees)
        self._evaluation.extend(history.curves)
        history.add(in_users_weights(trees, inputs.config.weight_unit))
        progress = Progress(history.n_rounds - 1, self._n_rounds, history.curves)
        # A repeated attempt on a cluster is told the round at which the callbacks stopped.
        stopped = _call_back(inputs, progress) or history.n_rounds == inputs.job.most_rounds
        self._was_stopped = stopped
        self.finished = stopped or history.exhausted or history.n_rounds == self._n_rounds
        if self._checkpoints is not None:
            self._checkpoints.record(
                rounds=history.n_rounds - self.start.n_rounds,
                make_model=history.model_maker(),
                final=self.finished,
                was_stopped=stopped,
                awaits_calibration=inputs.calibrates,
            )
        return progress

    def run(self, displays: Displays) -> FittedModel:
        while not self.finished:
            progress = self.step()
            for display in displays:
                display(progress)
        model = self._history.model_maker()()
        return replace(model, trees=without_notes(model.trees))

    def record_finished(self, model: FittedModel) -> None:
        """Save the model with what it has learned after its last round, if that loses no rounds."""
        if self._checkpoints is None or self._checkpoints.has_more_rounds_than(model):
            return
        raw = self._history.model_maker()()
        self._checkpoints.record(
            rounds=model.n_rounds - self.start.n_rounds,
            make_model=lambda: replace(model, trees=raw.trees),
            final=True,
            was_stopped=self._was_stopped,
            raw_scaling=raw.scaling,
        )


def _call_back(inputs: BoostingInputs, progress: Progress) -> bool:
    """Whether any callback on any rank asks to stop. Ranks may have different callbacks."""
    callbacks = inputs.job.parameters["callbacks"] or ()
    wishes = inputs.layout.ranks.allgather_results(lambda: [bool(c(progress)) for c in callbacks])
    return any(map(any, wishes))


class _History:
    """The trees and curves so far, and what early stopping makes of them."""

    def __init__(
        self, model: FittedModel, first_round: int, at_start: Curves, inputs: BoostingInputs
    ) -> None:
        """`at_start` has the metrics of `init_model`, which a new round must beat."""
        self._model = model
        self._parts = [model.trees]
        self.n_rounds = model.n_rounds
        # An earlier fit's curves go on if they are of the same sets and metrics.
        continues = _names(model.curves) == _names(at_start)
        self.curves = (
            map_curves(model.curves, list) if continues else map_curves(at_start, lambda _: [])
        )
        self._stopping = None
        if (patience := inputs.config.early_stopping_rounds) and inputs.watched:
            self._stopping = EarlyStopping(
                patience * len(inputs.members), inputs.metrics[-1].higher_is_better
            )
            data, metric = list(self.curves)[inputs.watched.position], inputs.metrics[-1].name
            self._watched = self.curves[data][metric]
            for value in at_start[data][metric]:
                self._stopping.observe(first_round - 1, value)
            for round_number in range(first_round, self.n_rounds):
                self._stopping.observe(round_number, self._watched[round_number - self.n_rounds])

    @property
    def exhausted(self) -> bool:
        return self._stopping is not None and self._stopping.exhausted

    def add(self, trees: Trees) -> None:
        """Take the next rounds, whose metrics are already in `curves`."""
        if self._stopping is not None:
            self._stopping.observe(self.n_rounds, self._watched[-1])
        self._parts.append(trees)
        self.n_rounds += len(trees) // self._model.trees_per_round

    def model_maker(self) -> Callable[[], FittedModel]:
        """Cheap now; when called, it gives the model as of now, however many rounds follow."""
        n_parts = len(self._parts)
        lengths = [len(values) for own in self.curves.values() for values in own.values()]
        best, validation = None, self._model.validation
        if self._stopping and validation:
            best = self._stopping.best_round
            validation = replace(validation, score=self._stopping.best_value).if_finite()
        return lambda: replace(
            self._model,
            trees=Trees.concatenate(self._parts[:n_parts]),
            best_iteration=best,
            validation=validation,
            curves=map_curves(self.curves, lambda values: values[: lengths[0]]),
        )


def _names(curves: Curves) -> dict[str, list[str]]:
    return {data: list(own) for data, own in curves.items()}

"""The rounds of a boosting fit, with the metrics, callbacks and checkpoints that follow each."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from hedgerow._dataset.constants import constant_predictions, starts_from_a_poor_constant
from hedgerow._dataset.scaling import less_offsets, scaling_for
from hedgerow._dataset.weight_units import in_users_weights, in_weight_units
from hedgerow._model import Curves, FittedModel, Validation, map_curves
from hedgerow._model.file import without_notes
from hedgerow._progress import Progress
from hedgerow._train.fit import BoostingFit
from hedgerow.interfaces import Finishing, Trees

from .blend import Blend
from .edits import refuse_edited_metrics, refuse_edited_objective
from .evaluation import Evaluation
from .stopping import EarlyStopping


class Training:
    """Adds rounds to a fit's `start`, or to the model that its checkpoint has saved."""

    def __init__(self, fit: BoostingFit) -> None:
        config, start, checkpoints = fit.config, fit.start, fit.checkpoints
        self.fit, self._was_stopped, model = fit, False, start
        self._n_rounds = config.most_rounds or start.n_rounds + config.n_estimators * len(
            fit.members
        )
        self._has_callbacks = any(fit.layout.ranks.allgather_objects(bool(config.callbacks)))
        if checkpoints is not None and (saved := checkpoints.saved) is not None:
            # A callback's decision stands until the user takes the callbacks away.
            if saved.was_stopped and self._has_callbacks:
                self._was_stopped = True
                self._n_rounds = min(self._n_rounds, saved.model.n_rounds)
            model = saved.model.first_rounds(self._n_rounds)

        rows = in_weight_units(fit.train, config.weight_unit)
        if fit.objective.scales_targets:
            rows = less_offsets(rows, fit.objective)
            if model.n_rounds == 0:
                scaling = scaling_for(fit.objective, rows, config.scale_targets, fit.job.warn)
                # The user's base margin takes the place of our centre.
                centre = scaling.centre if fit.train.offsets is None else model.scaling.centre
                model = replace(model, scaling=replace(scaling, centre=centre))
        refuse_edited_objective(fit, rows)
        self.blend = Blend(fit, rows, model)
        model = replace(model, base_margin=self.blend.base_margin)
        self._evaluation = Evaluation(fit, model)
        self._history = self._history_until(model)
        self._grown: Iterator[Trees] = iter(())
        self.finished = self._history.exhausted or model.n_rounds == self._n_rounds

    def _history_until(self, model: FittedModel) -> "_History":
        """Take the evaluation sets through the rounds that the model has already."""
        fit, start, evaluation = self.fit, self.fit.start, self._evaluation
        if watched := fit.watched:
            first = constant = evaluation.watched_value(watched.position)
            if starts_from_a_poor_constant(fit.objective, rows := fit.evaluation[watched.position]):
                constant = fit.metrics[-1](rows, constant_predictions(fit.objective, rows))
            found = Validation(
                metric=fit.metrics[-1].name,
                score=first,
                baseline=constant,
                scheme=watched.scheme,
                rows=rows.n_rows,
            )
            model = replace(model, validation=found)
        at_start = evaluation.new_curves()
        if start.n_rounds:
            evaluation.add_trees(start.trees)
            if watched:
                evaluation.extend(at_start)
        if model.n_rounds > start.n_rounds:
            evaluation.add_trees(model.rounds(start.n_rounds, model.n_rounds))
        refuse_edited_metrics(fit.checkpoints, evaluation, model)
        return _History(fit, model, at_start)

    @property
    def curves(self) -> Curves:
        """Each metric on each evaluation set, after each round so far."""
        return self._history.curves

    def step(self, certain_rounds: int | None = None) -> Progress:
        """Add a round, or several if nothing needs to see each one.

        A caller that may stop early says how many more rounds it is sure to ask for.
        """
        fit, history = self.fit, self._history
        if (trees := next(self._grown, None)) is None:
            most = min(certain_rounds or self._n_rounds, self._certain_rounds())
            self._grown = self._in_steps(self.blend.boost(history.n_rounds, most))
            trees = next(self._grown)
        self._evaluation.extend(history.curves)
        history.add(in_users_weights(trees, fit.config.weight_unit))
        progress = Progress(history.n_rounds - 1, self._n_rounds, history.curves)
        # A repeated attempt on a cluster is told the round at which the callbacks stopped.
        stopped = self._has_callbacks and _call_back(fit, progress)
        stopped = stopped or history.n_rounds == fit.config.most_rounds
        self._was_stopped = stopped
        self.finished = stopped or history.exhausted or history.n_rounds == self._n_rounds
        if fit.checkpoints is not None:
            fit.checkpoints.record(
                rounds=history.n_rounds - fit.start.n_rounds,
                make_model=history.model_maker(),
                final=self.finished,
                was_stopped=stopped,
                awaits_calibration=finishing_of(fit) in ("spreads", "quantiles"),
            )
        return progress

    def _certain_rounds(self) -> int:
        """Return how many rounds may be grown in one go, since nothing can stop the fit sooner."""
        fit, history = self.fit, self._history
        # A replicated table is small, so a checkpoint can wait for several of its rounds.
        is_awaited = fit.checkpoints or fit.layout.ranks.size > 1
        if self._has_callbacks or (is_awaited and not self.blend.is_replicated):
            return 1
        left = self._n_rounds - history.n_rounds
        return left if history.stopping is None else min(left, history.stopping.certain_rounds)

    def _in_steps(self, trees: Trees) -> Iterator[Trees]:
        """Yield each round's trees once the evaluation sets have them, or all trees at once."""
        if not self.fit.evaluation:
            return iter([trees])
        size, rounds = self.fit.start.trees_per_round, self._evaluation.add_in_turn(trees)
        return (trees.between(at * size, (at + 1) * size) for at, _ in enumerate(rounds))

    def run(self) -> FittedModel:
        """Run all the remaining rounds, and return the model as the last one leaves it."""
        while not self.finished:
            progress = self.step()
            for display in self.fit.job.displays:
                display(progress)
        model = self._history.model_maker()()
        return replace(model, trees=without_notes(model.trees))

    def record_finished(self, model: FittedModel) -> None:
        """Save the model with what it has learned after its last round, if that loses no rounds."""
        fit = self.fit
        if fit.checkpoints is None or fit.checkpoints.has_more_rounds_than(model):
            return
        raw = self._history.model_maker()()
        fit.checkpoints.record(
            rounds=model.n_rounds - fit.start.n_rounds,
            make_model=lambda: replace(model, trees=raw.trees),
            final=True,
            was_stopped=self._was_stopped,
            raw_scaling=raw.scaling,
        )


def finishing_of(fit: BoostingFit) -> Finishing | None:
    """Return what the fit learns after its last round. Quantiles tuned by hand stay as they are."""
    finishing = fit.objective.finishing
    return None if finishing == "quantiles" and fit.config.is_tuned_by_hand else finishing


def _call_back(fit: BoostingFit, progress: Progress) -> bool:
    """Call this rank's callbacks, and return whether one on any rank asks to stop."""
    callbacks = fit.config.callbacks or ()
    wishes = fit.layout.ranks.allgather_results(lambda: [bool(c(progress)) for c in callbacks])
    return any(map(any, wishes))


class _History:
    """The trees and curves so far, and what early stopping makes of them."""

    def __init__(self, fit: BoostingFit, model: FittedModel, at_start: Curves) -> None:
        """Go on from `model`. A new round must beat `at_start`, the metrics of `init_model`."""
        self._model, first_round = model, fit.start.n_rounds
        self._parts = [model.trees]
        self.n_rounds = model.n_rounds
        # An earlier fit's curves go on if they are of the same sets and metrics.
        continues = _names(model.curves) == _names(at_start)
        self.curves = (
            map_curves(model.curves, list) if continues else map_curves(at_start, lambda _: [])
        )
        self.stopping = None
        if (patience := fit.config.early_stopping_rounds) and fit.watched:
            self.stopping = EarlyStopping(
                patience * len(fit.members), fit.metrics[-1].higher_is_better
            )
            data, metric = list(self.curves)[fit.watched.position], fit.metrics[-1].name
            self._watched = self.curves[data][metric]
            for value in at_start[data][metric]:
                self.stopping.observe(first_round - 1, value)
            for round_number in range(first_round, self.n_rounds):
                self.stopping.observe(round_number, self._watched[round_number - self.n_rounds])

    @property
    def exhausted(self) -> bool:
        return self.stopping is not None and self.stopping.exhausted

    def add(self, trees: Trees) -> None:
        """Take the next rounds, whose metrics are already in `curves`."""
        if self.stopping is not None:
            self.stopping.observe(self.n_rounds, self._watched[-1])
        self._parts.append(trees)
        self.n_rounds += len(trees) // self._model.trees_per_round

    def model_maker(self) -> Callable[[], FittedModel]:
        """Return a function that builds the model as it is now, however many rounds follow."""
        n_parts = len(self._parts)
        lengths = [len(values) for own in self.curves.values() for values in own.values()]
        best, validation = None, self._model.validation
        if self.stopping and validation:
            best = self.stopping.best_round
            validation = replace(validation, score=self.stopping.best_value).if_finite()
        return lambda: replace(
            self._model,
            trees=Trees.concatenate(self._parts[:n_parts]),
            best_iteration=best,
            validation=validation,
            curves=map_curves(self.curves, lambda values: values[: lengths[0]]),
        )


def _names(curves: Curves) -> dict[str, list[str]]:
    return {data: list(own) for data, own in curves.items()}

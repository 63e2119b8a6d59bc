"""Trying settings: a short fit on each fold, until the held-out loss stops falling."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any, Final, Self, TypeAlias

import numpy as np

from hedgerow._dataset.class_weights import favour_positives
from hedgerow._dataset.constants import constant_predictions, starts_from_a_poor_constant
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scaling import less_offsets, scaled_rows, scaling_for
from hedgerow._dataset.splitting import Splitter
from hedgerow._dataset.weight_units import in_weight_units
from hedgerow._distributed.layout import Layout
from hedgerow._model import TargetScaling, Validation, initial_margins, predictions_from
from hedgerow._objectives.normal import OfMeans
from hedgerow._params.execution import open_backend, thread_count
from hedgerow._params.losses import metric_named
from hedgerow._params.matching import Spelling
from hedgerow._params.resolving import resolve_boosting
from hedgerow._train.boosting.booster import Booster
from hedgerow._train.deriving import with_combinations
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import (
    Array,
    DataError,
    FeatureBins,
    Flags,
    Floats,
    HostArray,
    Metric,
    PluginError,
    SingleRank,
)
from hedgerow.interfaces.numerics import ordered_sum

from .findings import validation_of
from .sample import draw_sample

#: A value for each parameter that is "auto".
Settings: TypeAlias = dict[str, Any]

FOLDS: Final = 5

#: Features that were chosen by the labels are judged on at most so many folds, which had no say.
_JUDGING_FOLDS: Final = 2

#: Under a robust loss, a held-out label counts as at most this many spreads from the median.
_FARTHEST: Final = 2.0**20

#: A held-out row weighs at most as much as this many ordinary ones, or one in this many of all.
_HEAVY: Final = 64.0

#: A rare event, a query and a group each tell at most as much as this many usual rows.
_ROWS_PER_EVENT, _ROWS_PER_QUERY, _ROWS_PER_GROUP = 8, 2, 4


@dataclass
class Trial:
    """The held-out losses of some settings."""

    settings: Settings
    rounds: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    #: The held-out margins at the least loss, fold after fold.
    margins: HostArray | None = None

    @property
    def loss(self) -> float:
        return min(self.losses, default=math.inf)

    @property
    def best_round(self) -> int:
        return self.rounds[self.losses.index(self.loss)]


class Pilots:
    """The sample in folds. Any rank and any back end finds the same losses on it."""

    def __init__(self, fit: BoostingFit) -> None:
        self.fit, config, job = fit, fit.config, fit.job
        self._n_threads, self._backend, self._is_cpu = 1, job.backend, False
        # Small fits are fastest there, wherever the large one runs.
        with suppress(PluginError):
            count = thread_count(config.n_jobs, job.ranks)
            self._backend, self._n_threads, self._is_cpu = open_backend("cpu", count), count, True
        sample, self.entries_per_row = draw_sample(fit, self._backend)
        sample, objective = in_weight_units(sample, config.weight_unit), fit.objective
        self.n_rows, self.n_outputs = sample.labels.shape
        self._scaling = TargetScaling.identity(self.n_outputs)
        if objective.scales_targets:
            sample = less_offsets(sample, objective)
            self._scaling = scaling_for(objective, sample, config.scale_targets, lambda _: None)
        layout = Layout.of(
            self._backend, SingleRank(), "row", range(len(fit.start.schema.features))
        )
        #: The fit as if it had only the sample, on one rank.
        self.alone = replace(fit, layout=layout, train=sample, evaluation=[])
        key = tree_keys(config.random_state, 1)[Purpose.PILOTS]
        self._splitter = Splitter.of(sample, sample.table)
        self.scheme, self._dealt = self._splitter.scheme, self._splitter.folds(key, FOLDS)
        # Few groups or times may leave a fold empty, which then comes last.
        self._folds = np.unique_inverse(self._dealt.numbers).inverse_indices
        # A copy is held out with its original, but is no further evidence, so it is not scored.
        self._scored_folds = np.where(self._splitter.is_copy, FOLDS, self._folds)
        slope = {"huber_slope": config.huber_slope / float(self._scaling.scale.max())}
        self._metric = metric_named(objective.default_metric, {**config.parameters, **slope})
        self.n_folds, self.worth = 1, self._row_worth()
        self._held_out: list[tuple[Array, Rows]] = []
        self._first_margins: HostArray | None = None  # The held-out ones, before any tree.

    @property
    def sample(self) -> Rows:
        return self.alone.train

    @property
    def bins(self) -> FeatureBins:
        assert self.sample.table is not None
        return self.sample.table.cuts.bins

    def spare_rows(self) -> Rows:
        """Return the rows from which features may be chosen, since `combining` holds out others."""
        is_spare = self._folds >= min(self.n_folds, _JUDGING_FOLDS)
        return self.sample.subset(is_spare & ~self._splitter.is_copy)

    def combining(self, wanted: Sequence[Spelling]) -> Self:
        """Return pilots whose sample has these combinations too. They hold out the first folds."""
        wider = copy(self)
        wider.alone = with_combinations(self.alone, wanted)
        wider.use_folds(min(self.n_folds, _JUDGING_FOLDS))
        wider._first_margins = None
        return wider

    def use_folds(self, count: int) -> None:
        """Hold out each of the first `count` folds in turn, or as many as there are."""
        self.n_folds = min(count, int(self._folds.max()) + 1)
        folds = [self._scored_folds == fold for fold in range(self.n_folds)]
        to_device = self._backend.to_device
        self._held_out = [(to_device(np.flatnonzero(own)), self._to_score(own)) for own in folds]

    def _to_score(self, chosen: Flags) -> Rows:
        """Return these rows of the sample, with the labels and weights for a pilot's loss."""
        xp, rows = self._backend.xp, scaled_rows(self.sample.subset(chosen), self._scaling)
        rows = favour_positives(rows, self.fit.config.scale_pos_weight)
        if self.fit.objective.is_robust:
            labels = xp.clip(xp.astype(rows.labels, xp.float64), -_FARTHEST, _FARTHEST)
            rows = replace(rows, labels=labels)
        if rows.weights is not None:
            # One heavy row must not be the whole score.
            heaviest, wide = max(_HEAVY, rows.n_rows / _HEAVY), xp.astype(rows.weights, xp.float64)
            rows = replace(rows, weights=xp.astype(xp.clip(wide, None, heaviest), xp.float32))
        return rows

    def _row_worth(self) -> float:
        """Return how much a row tells, as a share of a usual row. Rare events tell it all."""
        rows, xp = self.sample, self._backend.xp
        share: float = self._splitter.n_units / self.n_rows
        if rows.queries is not None:
            return min(1.0, _ROWS_PER_QUERY * share)
        if rows.groups is not None:
            share = min(1.0, _ROWS_PER_GROUP * share)
        if rows.task not in ("binary", "survival") and self.fit.objective.label_rule is None:
            return share
        count = int(xp.sum(xp.astype(xp.astype(rows.labels, xp.float64) > 0, xp.int64)))
        count = min(count, self.n_rows - count) if rows.task == "binary" else count
        return float(min(share, _ROWS_PER_EVENT * max(count, 1) / self.n_rows))

    @property
    def n_held_out(self) -> int:
        return int(np.count_nonzero(self._folds < self.n_folds))

    def mean_hessian(self) -> float:
        """Return a row's mean Hessian before the first tree, which is the penalties' unit."""
        rows = scaled_rows(self.sample, self._scaling)
        objective = self.fit.objective.scaled(self._scaling.scale)
        margins = initial_margins(
            rows.ops, objective.base_margin(rows).astype(np.float32), self.n_rows
        )
        sums = rows.column_sums(objective.weighted_lanes(rows, margins))[self.n_outputs :]
        weights = rows.total_weights
        return float(ordered_sum(sums) / len(sums) / (ordered_sum(weights) / len(weights)))

    def held_out(self, margins: HostArray) -> tuple[Rows, Floats]:
        """Return the rows that were held out, and a trial's margins in their order."""
        return self.sample.subset(self._is_held), self._in_order(margins)

    def validation(self, trial: Trial) -> Validation | None:
        """Return how well a trial did beside a constant, in the user's units. All ranks call it."""

        def find() -> Validation | None:
            if trial.margins is None or self._first_margins is None:
                return None
            ops, objective = self._backend, self.fit.objective
            model, constant = (
                predictions_from(ops, objective, self._scaling, ops.to_device(self._in_order(own)))
                for own in (trial.margins, self._first_margins)
            )
            rows = self.sample.subset(self._is_held)
            if objective.has_spread:  # The metric wants each label twice, not a spread's zero.
                rows = replace(rows, labels=ops.xp.repeat(rows.labels[:, ::2], 2, axis=1))
            if starts_from_a_poor_constant(objective, rows):
                constant = constant_predictions(objective, rows)
            return validation_of(
                rows=rows,
                folds=self._dealt.of_rows(self._is_held),
                scheme=self.scheme,
                metric=self._reported_metric(),
                predictions=(model, constant),
                worth=self.worth,
            )

        return next(filter(None, self.fit.job.ranks.allgather_results(find)), None)

    def loss_on_single_rows(self, trial: Trial) -> float:
        """Return a trial's loss on the rows that were held out singly. All ranks call it."""
        is_single = self._is_held & ~self._dealt.in_runs

        def find() -> float:
            if trial.margins is None or not is_single.any():
                return math.inf
            margins = self._in_order(trial.margins)[is_single[self._is_held]]
            return self._loss(self._to_score(is_single), self._backend.to_device(margins))

        losses = self.fit.job.ranks.allgather_results(find)
        return min(filter(math.isfinite, losses), default=math.inf)

    def _reported_metric(self) -> Metric:
        """Return the metric to report. A pilot's spreads are uncalibrated, so they are left out."""
        objective = self.fit.objective
        if objective.has_spread:
            return OfMeans(metric_named("rmse", self.fit.config.parameters))
        return metric_named(objective.default_metric, self.fit.config.parameters)

    @property
    def _is_held(self) -> Flags:
        return self._scored_folds < self.n_folds

    def _in_order(self, margins: HostArray) -> Floats:
        ordered = np.empty(margins.shape)
        ordered[self._folds[self._is_held].argsort(stable=True)] = margins
        return ordered

    def loss_of(self, margins: HostArray) -> float:
        """Return the held-out loss of margins that are laid out as a trial's, of any more folds."""
        ends = np.cumsum([len(places) for places, _ in self._held_out])
        parts = map(self._backend.to_device, np.split(margins, ends)[:-1])
        return self._mean(
            [self._loss(rows, own) for (_, rows), own in zip(self._held_out, parts, strict=True)]
        )

    def run(
        self,
        candidates: Sequence[Settings],
        next_round: Callable[[Trial], int | None],
    ) -> list[Trial]:
        """Try the candidates, shared among the ranks. `next_round` says when to take a loss."""
        ranks, n_threads, cancelled = self.fit.job.ranks, self._n_threads, Event()
        trials = [Trial(settings) for settings in candidates[ranks.rank :: ranks.size]]
        # Each fit has its own memory, so only enough to keep the threads evenly busy run at once.
        at_once = max(-(-2 * n_threads // self.n_folds), 2 * (self.n_folds == FOLDS))
        with ranks.together(), ThreadPoolExecutor(n_threads) as pool:
            each = pool.map if n_threads > 1 else map
            try:
                for start in range(0, len(trials), at_once):
                    some = trials[start : start + at_once]
                    self._run_in_step(some, next_round, each, cancelled)
            finally:
                cancelled.set()
        gathered = ranks.allgather_objects(trials)
        return [gathered[at % ranks.size][at // ranks.size] for at in range(len(candidates))]

    def _run_in_step(
        self,
        trials: list[Trial],
        next_round: Callable[[Trial], int | None],
        each: Callable[..., Iterable[Any]],
        cancelled: Event,
    ) -> None:
        pairs = [(trial, fold) for trial in trials for fold in range(self.n_folds)]
        start = partial(self._start, max(1, self._n_threads // len(pairs)))
        fits: list[_FoldFit] = list(each(start, *zip(*pairs, strict=True)))
        while fits:
            results = list(each(partial(self._advance, cancelled), fits))
            going = []
            for first in range(0, len(fits), self.n_folds):
                own, trial = fits[first : first + self.n_folds], fits[first].trial
                losses, margins = zip(*results[first : first + self.n_folds], strict=True)
                if (loss := self._mean(losses)) < trial.loss:
                    trial.margins = np.concatenate(list(map(self._backend.to_host, margins)))
                    if not trial.rounds:
                        self._first_margins = trial.margins
                trial.rounds.append(own[0].stop)
                trial.losses.append(loss)
                if math.isfinite(loss) and (stop := next_round(trial)):
                    for fit in own:
                        fit.stop = stop
                    going += own
            fits = going

    def _start(self, n_threads: int, trial: Trial, fold: int) -> "_FoldFit":
        """Start a fold's fit. Its held-out rows stay with no weight, so they get margins too."""
        backend = open_backend("cpu", n_threads) if self._is_cpu else self._backend
        flags = backend.to_device((self._folds != fold).astype(np.float32)[:, None])
        rows = replace(self.sample, ops=backend).reweighted(flags)
        return _FoldFit(trial, self.booster(replace(self.alone, train=rows), trial.settings), fold)

    def booster(self, fit: BoostingFit, settings: Settings) -> Booster:
        """Start to boost a fit like `alone` with these settings, on the back end of its rows."""
        rows, schema = fit.train, fit.start.schema
        (config,), _ = resolve_boosting(fit.config, settings, schema, self.n_rows, self.n_outputs)
        job = replace(fit.job, evaluator=rows.ops.split_evaluator())
        fit = replace(fit, job=job, layout=replace(fit.layout, backend=rows.ops))
        base = None if rows.offsets is None else np.zeros(self.n_outputs)
        return Booster(fit, rows, config.in_weight_units(), self._scaling, base)

    def _advance(self, cancelled: Event, fit: "_FoldFit") -> tuple[float, Array]:
        try:
            while fit.n_rounds < fit.stop and not cancelled.is_set():
                fit.n_rounds += fit.booster.advance(fit.n_rounds, fit.stop - fit.n_rounds)
        except DataError:
            # These settings diverge. If all do, the fit itself will say so.
            return math.inf, None
        margins = self._backend.xp.take(fit.booster.margins, self._held_out[fit.fold][0], axis=0)
        return self._loss(self._held_out[fit.fold][1], margins), margins

    def _loss(self, rows: Rows, margins: Array) -> float:
        xp, objective = self._backend.xp, self.fit.objective
        predictions = objective.predict(rows.ops, xp.astype(margins, xp.float64))
        own = objective.scaled(self._scaling.scale).pilot_loss(rows, predictions)
        return self._metric(rows, predictions) if own is None else own

    def _mean(self, losses: Sequence[float]) -> float:
        """Return the mean of the folds' losses, each weighted by its rows."""
        sizes = np.array([rows.n_rows for _, rows in self._held_out])
        mean = float(ordered_sum(np.array(losses) * sizes)) / int(sizes.sum())
        return math.inf if math.isnan(mean) else mean


@dataclass
class _FoldFit:
    trial: Trial
    booster: Booster
    fold: int
    n_rounds: int = 0
    stop: int = 0  #: the round at which its loss is taken next

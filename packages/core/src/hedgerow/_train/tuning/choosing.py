"""Which pilots run, one stage after another, and what the fit takes from them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import LEAST_QUERIES
from hedgerow._model import Validation
from hedgerow._objectives.queries import query_sizes
from hedgerow._objectives.ranking import NothingToOrderError
from hedgerow._params.defaults import boosting_choices
from hedgerow._params.matching import Spelling, spelled
from hedgerow._progress import PilotProgress
from hedgerow._train.boosting.category_statistics import takes_statistics
from hedgerow._train.fit import BoostingFit
from hedgerow.interfaces import Floats

from .blending import MEMBERS, blend_members, member_rounds
from .budget import Budget
from .candidates import LARGE, MIDDLING, SMALL, Candidate, Translator
from .clocks import seasonal_columns, without_clocks
from .schedule import Planner
from .screening import may_combine, promising_combinations
from .trials import Pilots, Settings, Trial

#: Fewer rows say too little about any settings.
_LEAST_ROWS: Final = 100

#: A table whose best length is shorter is mostly noise, and wants small trees.
_SHORT: Final = 7.0

#: By luck, a held-out loss can fall by about this many rows' worth.
_LUCKY_ROWS: Final = 1.5

#: A fit on all five folds goes this much further than one on four.
_REFIT: Final = 1.45

#: A tree for each output makes a slower model, so it must gain this share of the loss for each
#: doubling of the outputs. Under the second share, a gain is too often luck.
_SLOWER, _LEAST_GAIN = 0.001, 0.005

#: After a step that leaves this share of the loss, the next one in that direction is tried too.
_CLEAR_GAIN: Final = 0.95
_MOST_STEPS: Final = 2

#: Where later rows are known to be later, clocks must gain this share of the loss to be kept, since
#: even the latest held-out rows are nearer to the training rows than those will be.
_CLOCKS_GAIN: Final = 0.1

#: Clocks that gain less than the first share of the loss wait for the second share of the rounds.
_NEARLY, _BEFORE_CLOCKS = 0.3, 0.4

#: Combinations must gain this share of the loss, over the root of the number of held-out rows.
_LUCKY_COMBINATIONS: Final = 0.5

#: Where the rounds are open, high effort has this many times the members, and the rounds for each.
_HIGHER: Final = 2

#: The members of a blend have these parameters in common.
_SHARED: Final = ("multi_strategy", "interaction_constraints")

#: The most leaves of a pilot, and of a fit on many more rows than the sample has.
_LARGEST, _MOST_LEAVES = 256, 512


class Choice(NamedTuple):
    settings: Settings  #: a value for each "auto", and any `blend`
    validation: Validation | None = None  #: how well the best pilot did, if any ran


def choose_automatic_values(fit: BoostingFit) -> Choice:
    """Choose by pilot fits where they can run, and otherwise by the size of the table."""
    rows, config, fixed = fit.train, fit.config, {}
    if fit.init_model is not None and "multi_strategy" in config.automatic:
        fixed = {"multi_strategy": fit.init_model.parameters["multi_strategy"]}
    if config.effort != "low" and config.blend is None:
        if obstacle := _obstacle(fit):
            if config.effort == "high":
                fit.job.warn(f"effort='high' has no effect, since {obstacle}.")
        elif _has_enough(rows):
            # A sample may lack the few queries that have an order. If all do, the fit will say so.
            with suppress(NothingToOrderError):
                if chosen := Search(replace(fit, config=config.with_values(fixed))).run():
                    return Choice(chosen.settings | fixed, chosen.validation)
    n_categories, weight = fit.start.schema.n_categories, float(rows.total_weights.min())
    return Choice(boosting_choices(config, rows.task, rows.n_rows, n_categories, weight) | fixed)


def _has_enough(rows: Rows) -> bool:
    if rows.queries is not None and np.count_nonzero(query_sizes(rows)) < LEAST_QUERIES:
        return False
    return rows.n_rows >= _LEAST_ROWS


def _obstacle(fit: BoostingFit) -> str | None:
    if fit.config.is_tuned_by_hand:
        return "learning_rate or the trees' shape is set"
    if not fit.objective.built_in_name:
        return "pilot fits do not know the loss of this objective"
    if "split_evaluator" in fit.start.parameters:
        return "pilot fits do not use this split_evaluator"
    return None


class Search:
    """The candidates that have been tried, and the rules for which to try next."""

    def __init__(self, fit: BoostingFit) -> None:
        config = fit.config
        self._fit, self._is_high = fit, config.effort == "high"
        self._may_constrain = config.interaction_constraints is None and fit.init_model is None
        is_open = "n_estimators" in config.automatic and not config.early_stopping_rounds
        self._chooses_rounds = is_open and fit.init_model is None
        warm_up: int | None = config.warm_up
        if "warm_up" in config.automatic:
            # A fit that goes on from another is past its first steps.
            warm_up = 0 if fit.init_model else None
        self._planner = Planner(config.planned_rounds, warm_up)
        self._pilots = pilots = Pilots(fit)
        self._budget = Budget(pilots, self._planner.pilot_rounds)
        bins = pilots.bins
        self._translate = Translator(
            fit=fit,
            n_rows=pilots.n_rows,
            hessian=pilots.mean_hessian(),
            has_thresholds=bool((bins.sizes - bins.has_missing - bins.levels > 2).any()),
            without_clocks=self._without_clocks(),
        )
        pilots.use_folds(self._budget.n_folds)
        self._trials: dict[Candidate, Trial] = {}

    def run(self) -> Choice | None:
        """Run the stages of pilots and return their choice, or None if none has a finite loss."""
        self._budget.reserve(MIDDLING)
        self._try(MIDDLING)
        if not math.isfinite(self._trials[self._best].loss):
            return None
        delays_clocks = self._try_without_clocks()
        treatments = list(self._treatments(self._best))
        # One constraint cannot both delay the clocks and leave out the derived features for good.
        if self._may_leave_out_derived() and not delays_clocks:
            treatments.append(replace(self._best, ignores_derived=True))
        self._try(treatments)
        is_noisy = self._length(best := self._best) < _SHORT
        shapes = [*SMALL] if is_noisy else [LARGE[best.random_thresholds], SMALL[0]]
        shapes += [*LARGE, *SMALL, *MIDDLING] * self._is_high
        treated = [one.treated_as(best) for one in shapes]
        # Large shared trees may do what a tree for each output does, at less cost.
        self._try([replace(treated[0], tree_for_each=False), *treated])

        gained, best = self._has_clearly_gained(best), self._best
        further = []
        if gained and best.size == LARGE[0].size:
            further = [replace(best, leaves=_LARGEST)]
        elif best.depth and not is_noisy:
            # Little noise and small trees: the effects are smooth, and add up.
            further = [replace(best, depth=best.depth - 1), replace(best, random_thresholds=True)]
        self._try([*further, *self._penalties(best, is_noisy)])
        for _ in range(_MOST_STEPS):
            if not (self._has_clearly_gained(best) and self._best.lambda_rows < best.lambda_rows):
                break
            best = self._best
            self._try([best.with_penalties(1 / 36), best.with_penalties(1 / 6)])
        combinations, validation = self._try_combinations()
        return Choice(self._settings(combinations, delays_clocks), validation)

    def _settings(self, combinations: list[Spelling], delays_clocks: bool) -> Settings:
        """Return the settings of the best candidate, or of a blend that it leads."""
        members = blend_members(self._pilots, self._trials, self._best, self._n_members())
        lengths = list(map(self._length, members))
        settings, planner = dict[str, Any](), self._planner
        if self._chooses_rounds and len(members) > 1:
            factor = _HIGHER if self._is_high else 1
            planner = planner.for_rounds(factor * member_rounds(max(lengths)))
            settings["n_estimators"] = planner.n_rounds
        if combinations:
            settings["derived_features"] = spelled(combinations, self._fit.start.schema)
        if delays_clocks:
            delay = {"rounds": round(planner.n_rounds * _BEFORE_CLOCKS)}
            settings["interaction_constraints"] = self._translate.without_clocks | delay
        each = [self._for_fit(*own, planner) for own in zip(members, lengths, strict=True)]
        if len(each) > 1:
            settings["blend"] = [{k: v for k, v in own.items() if k not in _SHARED} for own in each]
        return settings | each[0]

    def _n_members(self) -> int:
        """Return the size of the blend. At normal effort there is one only if it costs little."""
        if self._is_high:
            return MEMBERS * (_HIGHER if self._chooses_rounds else 1)
        more = MEMBERS * member_rounds(self._length(self._best)) - self._planner.n_rounds
        is_cheap = self._chooses_rounds and self._budget.affords_rounds(self._best, more)
        return MEMBERS if is_cheap else 1

    def _try_combinations(self) -> tuple[list[Spelling], Validation | None]:
        """Return any combinations that clearly help, and how well the best candidate does."""
        best, pilots, wanted = self._best, self._pilots, list[Spelling]()
        plain = self._trials[best]
        if may_combine(self._fit) and self._budget.affords(best):
            wanted = promising_combinations(pilots, plain.settings, self._length(best) * _REFIT)
        if wanted:
            wider = pilots.combining(wanted)
            (trial,) = wider.run([plain.settings], self._planner.next_round)
            assert plain.margins is not None
            loss = wider.loss_of(plain.margins)
            luck = _LUCKY_COMBINATIONS / math.sqrt(wider.n_held_out * wider.worth)
            if trial.loss < loss - luck * self._usual(loss):
                validation = wider.validation(trial)
                if self._is_high:
                    self._try_again(wider)
                return wanted, validation
        return [], pilots.validation(plain)

    def _try_again(self, wider: Pilots) -> None:
        """Compare the candidates anew, since a combination does the work of several splits."""
        best, trials = self._best, self._trials
        others = sorted(filter(best.may_blend_with, trials), key=lambda one: trials[one].loss)
        wider.use_folds(self._pilots.n_folds)
        self._pilots, self._trials = wider, {}
        self._budget.reserve((best,))
        self._try([best, *others])

    def held_out_margins(self) -> tuple[Rows, Floats] | None:
        """Return the held-out rows and margins of one middling pilot, unless it diverges."""
        settings = self._for_pilot(MIDDLING[0])
        margins = self._pilots.run([settings], self._planner.next_round)[0].margins
        return None if margins is None else self._pilots.held_out(margins)

    def _try_without_clocks(self) -> bool:
        """Try the best candidate without clocks, and return whether the fit should delay them.

        With no hint, later rows may lie among the training rows or after them. If the fit could
        nearly do without its clocks, the other columns go first. What they can explain is
        credited to them, and so carries over to later rows.
        """
        if not self._translate.without_clocks:
            return False
        best, timeless = self._best, replace(self._best, ignores_clocks=True)
        self._budget.reserve((timeless,))
        self._try([timeless])
        if self._pilots.scheme == "time":
            return False
        # Single rows show what the clocks are worth among the training rows, where runs hide it.
        loss, without = (
            self._pilots.loss_on_single_rows(self._trials[one]) for one in (best, timeless)
        )
        has_rounds = round(self._planner.n_rounds * _BEFORE_CLOCKS) > 0
        return has_rounds and without <= loss + _NEARLY * self._usual(loss)

    def _without_clocks(self) -> Settings:
        """Return a constraint that leaves out the clocks, if there are any and it may be set."""
        if not (self._may_constrain and self._pilots.scheme in ("rows", "time")):
            return {}
        return without_clocks(self._pilots.sample, self._fit.start.schema)

    def _may_leave_out_derived(self) -> bool:
        """Return whether there are derived features, and held-out rows can show their worth.

        They cannot for seasons. Among the training days the date itself tells those as well.
        """
        schema = self._fit.start.schema
        return bool(schema.readings) and self._may_constrain and not seasonal_columns(schema)

    def _has_clearly_gained(self, before: Candidate) -> bool:
        return self._trials[self._best].loss < _CLEAR_GAIN * self._trials[before].loss

    def _treatments(self, best: Candidate) -> Iterator[Candidate]:
        """Yield other ways to treat categories and outputs, which can change the best shape."""
        bins, config = self._pilots.bins, self._fit.config
        if bins.levels.max() > config.max_cat_to_onehot:
            yield replace(best, cat_penalty=best.cat_penalty * 8)
        if takes_statistics(bins).any() and config.tree_method == "hist":
            yield replace(best, cat_statistics=True)
            yield replace(best, cat_penalty=best.cat_penalty / 4)
        # These three say how targets share a tree, so whoever sets one wants it shared.
        sets_sharing = config.target_weights or "split_outputs" not in config.automatic
        is_open = not sets_sharing and config.scale_targets and self._fit.train.task != "multiclass"
        if self._pilots.n_outputs > 1 and is_open:
            yield replace(best, tree_for_each=True)

    def _penalties(self, best: Candidate, is_noisy: bool) -> Iterator[Candidate]:
        """Yield other penalties, the likeliest gain first in case the budget runs out."""
        stronger, lighter = best.with_penalties(4), best.with_penalties(1 / 6)
        yield stronger if is_noisy else lighter
        if self._is_high or self._fit.objective.leaf_quantiles:
            yield lighter if is_noisy else stronger
        if self._is_high:
            yield replace(best, is_sampled=False)

    def _try(self, candidates: Sequence[Candidate]) -> None:
        """Run those that the budget affords, unless the user's settings make them repeats."""
        known, new = [trial.settings for trial in self._trials.values()], {}
        for candidate in candidates:
            settings = self._for_pilot(candidate)
            if settings not in known and self._budget.affords(candidate):
                known.append(settings)
                new[candidate] = settings
        for display in self._fit.job.displays:
            display(PilotProgress(len(self._trials), len(known)))
        trials = self._pilots.run(list(new.values()), self._planner.next_round)
        for candidate, trial in zip(new, trials, strict=True):
            self._trials[candidate] = trial
            self._budget.refund(candidate, trial.rounds[-1])

    @property
    def _best(self) -> Candidate:
        handicap = max(_SLOWER * int(self._pilots.n_outputs).bit_length(), _LEAST_GAIN)
        head_start = _CLOCKS_GAIN * (self._pilots.scheme == "time")

        def handicapped(candidate: Candidate) -> float:
            loss = self._trials[candidate].loss
            share = candidate.tree_for_each * handicap - candidate.ignores_clocks * head_start
            return loss + share * self._usual(loss)

        return min(self._trials, key=handicapped)

    def _usual(self, loss: float) -> float:
        """Return the part of a loss that can fall. A robust loss over one spread is outliers'."""
        return min(loss, 1.0) if self._fit.objective.is_robust else abs(loss)

    def _length(self, candidate: Candidate) -> float:
        trial = self._trials[candidate]
        luck = self._usual(trial.loss) * _LUCKY_ROWS / self._pilots.n_held_out / self._pilots.worth
        return self._planner.length(trial, luck)

    def _for_pilot(self, candidate: Candidate) -> Settings:
        rate, warm_up = self._planner.pilot
        return self._translate(candidate, rate, warm_up) | {"warm_up": warm_up}

    def _for_fit(self, candidate: Candidate, length: float, planner: Planner) -> Settings:
        """Return the settings for the fit, whose extra rows bear more length and larger trees."""
        n_rows = self._fit.train.n_rows
        growth = math.sqrt(n_rows / self._pilots.n_rows)
        if length > _SHORT and candidate.leaves:
            candidate = replace(candidate, leaves=min(int(candidate.leaves * growth), _MOST_LEAVES))
        elif length > _SHORT and candidate.depth:
            candidate = replace(candidate, depth=candidate.depth + int(growth).bit_length() - 1)
        length *= _REFIT * (math.sqrt(growth) if length > _SHORT else growth)
        translate = replace(self._translate, n_rows=n_rows)
        return translate(candidate, *planner.schedule(length))

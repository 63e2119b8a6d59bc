"""What a model learns after its last round, such as a baseline hazard or calibrated intervals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel, TargetScaling
from hedgerow._objectives.cox import cox_baseline
from hedgerow._progress import phase
from hedgerow._train.fit import BoostingFit
from hedgerow._train.held_out import LEAST_ROWS, HeldOut, Refit, held_out_rows
from hedgerow._train.profiling import boosted_moments, with_profile
from hedgerow._train.threshold import with_chosen_threshold
from hedgerow.interfaces import Floats, numerics

from .calibration import Line, quantile_line, spread_line
from .evaluation import replayed_margins
from .training import Training, finishing_of

#: The held-out rows that spreads want, with which their coverage is known to about half a percent.
#: And the least folds: a fit on fewer of the rows would err more than the model does.
_SPREAD_ROWS, _SPREAD_FOLDS = 3000, 10

#: A blend takes several times as long to repeat, and with half the folds covers only a point more.
_BLEND_SPREAD_FOLDS: Final = 5

#: The rows and the folds for quantiles, whose trees take longer.
_QUANTILE_ROWS, _QUANTILE_FOLDS = 2000, 5

#: An extreme quantile wants this many held-out rows beyond it.
_TAIL_ROWS: Final = 50

#: Extreme levels, missing labels and uneven weights each ask for at most this many times the rows.
_MOST_GROWTH: Final = 10

#: With fewer fitted values for each row, a quantile covers new rows as it does its own, to about
#: half a percent.
_HARMLESS_FREEDOM: Final = 0.0125

#: On rows that `init_model` has seen, a tail is made at most this much thinner than its level says.
_THINNEST_TAIL: Final = 0.25


def finish(training: Training, model: FittedModel) -> FittedModel:
    """Return the model with what it learns after the last round, and record it."""
    fit, last_margins = training.fit, training.blend.finish()
    match finishing_of(fit):
        case "baseline":
            margins = replayed_margins(fit.layout, model, fit.train)
            model = replace(model, baseline=cox_baseline(fit.train, margins))
        case "spreads":
            with phase("Calibrating the spreads"):
                model = _with_calibrated_spreads(fit, model)
        case "quantiles":
            with phase("Calibrating the quantiles"):
                model = _with_calibrated_quantiles(fit, model)
    if isinstance(fit.config.threshold, str):
        model = with_chosen_threshold(fit, model, _on_folds(fit, partial(_refit, fit, model)))
    if fit.init_model and model.validation and model.validation.scheme != "eval_set":
        model = replace(model, validation=replace(model.validation, scheme="continued"))
    model = with_profile(fit, model, partial(boosted_moments, model, last_margins))
    training.record_finished(model)
    return model


def with_log_factors(model: FittedModel, logs: Floats | float) -> FittedModel:
    """Return the model with its spreads' calibration replaced by factors of these logarithms."""
    centre, scale = model.scaling.centre.copy(), model.scaling.scale.copy()
    centre[1::2], scale[1::2] = logs, 1.0
    return replace(model, scaling=TargetScaling(centre, scale))


def _with_calibrated_spreads(fit: BoostingFit, model: FittedModel) -> FittedModel:
    layout, train, earlier = fit.layout, fit.train, fit.init_model
    usual = _mean_log_spreads(layout, model, train)

    def refit(rest: Rows) -> FittedModel:
        trial = _refit(fit, model, rest)
        # How far the spreads have shrunk on the training rows differs by chance from fit to fit.
        return with_log_factors(trial, usual - _mean_log_spreads(layout, trial, rest))

    n_folds = _SPREAD_FOLDS if len(fit.members) == 1 else _BLEND_SPREAD_FOLDS
    held_out = _held_out(fit, refit, _SPREAD_ROWS, n_folds)
    least_logs = np.full(len(usual), -np.inf)
    if earlier is not None:
        # `init_model` may have seen the held-out rows, which makes the spreads look too wide. So
        # the factor on a usual row's spread stays at least what that model gave it.
        before, scaling = _mean_log_spreads(layout, fit.start, train), earlier.scaling
        least_logs = usual + (scaling.scale[1::2] - 1) * before + scaling.centre[1::2]
    lines = []
    for target in range(len(usual)):
        mean, spread = 2 * target, 2 * target + 1
        own, line = held_out.labelled_for(mean), Line()
        if len(own.labels) >= LEAST_ROWS:
            line = spread_line(
                fitted=own.margins[:, spread],
                offsets=own.offsets[:, spread],
                errors=abs(own.labels[:, mean] - own.offsets[:, mean] - own.margins[:, mean]),
                weights=own.weights[:, mean],
            )
        elif earlier is None and not fit.config.is_tuned_by_hand:
            train.refuse(
                f"reg:normal needs at least {LEAST_ROWS} held-out labels to measure a spread, "
                f"but target {target} has {len(own.labels)}. Give it more labelled rows, or "
                "use reg:squarederror."
            )
        least_shift = least_logs[target] - line.slope * usual[target]
        lines += [Line(), Line(line.slope, max(line.shift, least_shift))]
    return _through(lines, model)


def _mean_log_spreads(layout: Layout, model: FittedModel, data: Rows) -> Floats:
    """Return each target's mean log spread on these rows, without the user's base margin."""
    margins = replayed_margins(layout, model, replace(data, offsets=None))
    return data.column_means(lambda _, own: own, margins)[1::2]


def _with_calibrated_quantiles(fit: BoostingFit, model: FittedModel) -> FittedModel:
    rows = fit.train
    levels = np.resize(fit.objective.leaf_quantiles, len(model.base_margin))
    for_tails = _TAIL_ROWS / np.minimum(levels, 1 - levels).min()
    wanted = min(max(_QUANTILE_ROWS, for_tails), _QUANTILE_ROWS * _MOST_GROWTH)
    if fit.start.n_rounds:
        levels = _levels_after(fit.start, fit, levels)
    may_overfit = _freedom(fit, model) > _HARMLESS_FREEDOM * _effective_rows(rows)

    def refit(rest: Rows) -> FittedModel:
        return _refit(fit, model, rest) if may_overfit else model

    held_out, signs = _held_out(fit, refit, wanted, _QUANTILE_FOLDS), _signs(fit.train)
    lines = []
    for output, unit in enumerate(model.scaling.scale):
        own, line = held_out.labelled_for(output), Line()
        if len(own.labels) >= LEAST_ROWS:
            # In the target's spreads, so that no square overflows.
            line = quantile_line(
                fitted=own.margins[:, output] / unit,
                labels=(own.labels[:, output] - own.offsets[:, output]) / unit,
                weights=own.weights[:, output],
                level=levels[output],
                sign=signs[output],
            )
        lines.append(Line(line.slope, line.shift * unit))
    return _through(lines, model)


def _freedom(fit: BoostingFit, model: FittedModel) -> float:
    """Return about how many values an output has fitted: its leaves, each counted by its rate."""
    rounds = np.arange(model.used_rounds // len(fit.members) + 1)
    length = max(float(own.rates(rounds).cumsum()[-1]) for own in fit.members)
    return length * len(model.trees.values) / max(len(model.trees), 1)


def _levels_after(earlier: FittedModel, fit: BoostingFit, levels: Floats) -> Floats:
    """Return the levels to aim at on rows that `init_model` may have seen.

    Its quantiles hold on new rows. So if they leave too few of these rows in their tails, it has
    fitted these rows, and the longer model must leave as few.
    """
    rows, n_levels = fit.train, len(fit.objective.leaf_quantiles)
    xp, sides = rows.ops.xp, np.sign(levels - 0.5)
    outwards = rows.ops.to_device(sides)
    shares = rows.column_means(
        lambda labels, margins: xp.astype((labels - margins) * outwards >= 0, xp.float64),
        replayed_margins(fit.layout, earlier, fit.train),
    )
    tails = np.minimum(levels, 1 - levels)
    found, stated = (
        numerics.ordered_sum((own * abs(sides)).reshape(-1, n_levels)) for own in (shares, tails)
    )
    thinning = (found / np.where(stated > 0, stated, 1.0)).clip(_THINNEST_TAIL, 1.0)
    return np.asarray(levels + sides * tails * (1 - thinning.repeat(n_levels)))


def _signs(rows: Rows) -> list[int]:
    """Return for each output 1 if no label is negative, -1 if none is positive, and else 0."""
    xp = rows.ops.xp
    if rows.offsets is not None:
        # The trees then predict a difference, which may have either sign.
        return [0] * rows.labels.shape[1]
    negative = rows.column_means(lambda labels: xp.astype(labels < 0, xp.float64))
    positive = rows.column_means(lambda labels: xp.astype(labels > 0, xp.float64))
    return [int(up > 0) - int(down > 0) for up, down in zip(positive, negative, strict=True)]


def _through(lines: Sequence[Line], model: FittedModel) -> FittedModel:
    """Return the model with each output put through its line, which changes only the scaling."""
    (slopes, shifts), scaling = np.array(lines).T, model.scaling
    return replace(
        model, scaling=TargetScaling(slopes * scaling.centre + shifts, slopes * scaling.scale)
    )


def _refit(fit: BoostingFit, model: FittedModel, rest: Rows) -> FittedModel:
    """Repeat the fit of `model` on fewer rows, for as many rounds and unseen by the user."""
    quiet = replace(
        fit,
        job=fit.job.silent(),
        config=replace(fit.config, callbacks=None, most_rounds=model.used_rounds),
        train=rest,
        evaluation=[],
        watched=None,
        checkpoints=None,
    )
    return Training(quiet).run()


def _on_folds(fit: BoostingFit, refit: Callable[[Rows], FittedModel]) -> Refit:
    return lambda rest, fold: replayed_margins(fit.layout, refit(rest), replace(fold, offsets=None))


def _held_out(
    fit: BoostingFit, refit: Callable[[Rows], FittedModel], wanted: float, least_folds: int
) -> HeldOut:
    """Return held-out rows that tell about as much as `wanted` rows of equal weight."""
    wanted *= min(fit.train.n_rows / _effective_rows(fit.train), _MOST_GROWTH)
    return held_out_rows(fit, _on_folds(fit, refit), wanted, least_folds)


def _effective_rows(rows: Rows) -> float:
    """Return how many rows of equal weight would tell as much, for the target with the fewest."""
    if rows.weights is None:
        return rows.n_rows
    # The weighted mean of the weights is the sum of their squares over their sum.
    means = rows.column_means(lambda _, weights: weights, rows.weights)
    return max(float((rows.total_weights / means).min()), 1.0)

"""Choosing the distribution and the scale of an accelerated failure time model."""

from dataclasses import replace
from typing import Any, Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._objectives.aft import AcceleratedFailure
from hedgerow._objectives.hosted import column_on_host, mean_over
from hedgerow._objectives.noise import NOISES
from hedgerow._params.config import BoostingConfig
from hedgerow._params.defaults import AUTOMATIC
from hedgerow._train.fit import BoostingFit
from hedgerow.interfaces import Floats

from .choosing import Search
from .sample import draw_sample

NOISE_PARAMETERS: Final = ("aft_loss_distribution", "aft_loss_distribution_scale")

#: A scale is sought in steps of these factors, one after another, within the limits.
_FACTORS: Final = (2.0, 1.4, 1.18, 1.08, 1.04)
_LEAST_SCALE, _MOST_SCALE = 0.01, 100.0

#: Two numbers need no more events than this, nor more rows.
_ENOUGH_EVENTS, _MOST_ROWS = 2000, 20_000

#: Pilots run at any effort, since a scale without the features would count their effects as noise.
#: They need only enough rows to hold some out.
_LEAST_ROWS: Final = 10

_MOST_PILOTS: Final = 3
_USUAL: Final = {"n_estimators": 100, "blend": None, "effort": "normal"}

#: Another pilot runs while one leaves less than this share of the scale.
_SHRINKING: Final = 0.75


def choose_noise(fit: BoostingFit) -> dict[str, Any]:
    """Return the likeliest distribution and scale that are not set, around a pilot's margins."""
    config = fit.config
    wanted = [name for name in NOISE_PARAMETERS if getattr(config, name) is None]
    if fit.objective.built_in_name != AcceleratedFailure.name or not wanted:
        return {}
    if fit.init_model is not None:
        return {name: fit.init_model.loss_parameters[name] for name in wanted}
    rows, _ = draw_sample(fit, fit.job.backend)
    margins = np.zeros(rows.n_rows) if rows.offsets is None else column_on_host(rows, rows.offsets)
    best = _likeliest(rows, margins, config)
    # The scale is a property of the data, which settings of the user's own should not move.
    usual = replace(config.with_values(_USUAL), automatic=config.automatic | AUTOMATIC)
    for _ in range(_MOST_PILOTS if rows.n_rows >= _LEAST_ROWS else 0):
        search = Search(replace(fit, config=usual, objective=best))
        if (held_out := search.held_out_margins()) is None:
            break
        before, best = best, _likeliest(held_out[0], held_out[1][:, 0], config)
        if best.scale > _SHRINKING * before.scale:
            break
    chosen = dict(zip(NOISE_PARAMETERS, (best.distribution, best.scale), strict=True))
    return {name: chosen[name] for name in wanted}


def _likeliest(rows: Rows, margins: Floats, config: BoostingConfig) -> AcceleratedFailure:
    n_events = int(column_on_host(rows, rows.labels).sum())
    stride = max(1, min(n_events // _ENOUGH_EVENTS, -(-rows.n_rows // _MOST_ROWS)))
    chosen = np.arange(rows.n_rows) % stride == 0
    rows, margins = rows.subset(chosen), margins[chosen]
    distribution, scale = config.aft_loss_distribution, config.aft_loss_distribution_scale
    names = list(NOISES) if distribution is None else [distribution]
    fits = [_likeliest_scale(rows, margins, name, scale) for name in names]
    return min(fits, key=lambda fit: fit[0])[1]


def _likeliest_scale(
    rows: Rows, margins: Floats, distribution: str, scale: float | None
) -> tuple[float, AcceleratedFailure]:
    def tried(scale: float, start: float | None) -> tuple[float, AcceleratedFailure, float]:
        model = AcceleratedFailure(distribution, scale)
        shift = model.best_shift(rows, margins, start)
        return mean_over(rows, model.terms(rows, margins + shift).loss), model, shift

    loss, best, shift = tried(scale or 1.0, None)
    for factor in () if scale else _FACTORS:
        for step in (1 / factor, factor):
            while _LEAST_SCALE <= (other := round(best.scale * step, 4)) <= _MOST_SCALE:
                if not (fit := tried(other, shift))[0] < loss:
                    break
                loss, best, shift = fit
    return loss, best

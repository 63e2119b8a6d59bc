"""Finding the few combinations of two columns that are worth a pilot.

A short fit is offered every combination of the leading columns, and those that it splits on most
are kept. It sees only rows that the pilot will not be judged on.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Final

import numpy as np

from hedgerow._data.derived.combinations import PAIRED
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import sample_of
from hedgerow._dataset.state import SMALL_CELLS
from hedgerow._params.matching import Spelling
from hedgerow._train.deriving import with_combinations
from hedgerow._train.fit import BoostingFit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import LEAF, DataError, Floats

from .clocks import find_clocks
from .trials import Pilots, Settings

#: Of the table, and of the short fit, which few groups or times may leave with none.
_LEAST_ROWS, _LEAST_SPARE_ROWS = 200, 50

#: A fit of fewer rounds would spend most of its time here. It is also so short of splits that any
#: feature which serves two columns at once would pass.
_LEAST_ROUNDS: Final = 100

#: So many columns of numbers and of categories are combined, and so many features are kept.
_LEADING_NUMBERS, _LEADING_CATEGORIES, _KEPT = 12, 10, 12

#: A combination with less than this share of the best one's gain would only blur the model.
_LEAST_SHARE: Final = 0.05

#: So many columns are also compared with the one nearest in value, as so many rows show it.
_COMPARED_COLUMNS, _COMPARED_ROWS = 64, 512

#: Trees find the combinations of columns with fewer values, or fewer categories, by themselves.
_LEAST_VALUES, _LEAST_CATEGORIES = 8, 24

#: A sum or a difference is nearly its wider term, if that is spread this many times as wide.
_WIDER: Final = 10

_ROUNDS, _BINS, _MOST_CELLS = 40, 64, 2**20

#: The short fit's rate is this share of the real fit's length, within the limit.
_RATE_SHARE, _HIGHEST_RATE = 0.02, 0.3

#: With a share of the features for each tree, the best one does not hide those that resemble it.
_SHORT_FIT: Final = {
    "max_depth": 4,
    "max_leaves": None,
    "grow_policy": "depthwise",
    "random_thresholds": False,
    "warm_up": 0,
    "subsample": 0.6,
    "colsample_bytree": 0.3,
    "colsample_bynode": 1.0,
    "cat_statistics": False,
    "multi_strategy": "multi_output_tree",
}


def may_combine(fit: BoostingFit) -> bool:
    """Return whether the pilots may add combinations, which is the same however the table came."""
    config, rows = fit.config, fit.train
    # A combination would let two columns meet that the user's constraints keep apart.
    is_open = config.derived_features == "auto" and config.interaction_constraints is None
    is_small = _LEAST_ROWS <= rows.n_rows <= SMALL_CELLS / len(fit.start.schema)
    is_long = config.planned_rounds >= _LEAST_ROUNDS
    return is_open and is_small and is_long and fit.init_model is None


def promising_combinations(pilots: Pilots, settings: Settings, length: float) -> list[Spelling]:
    """Return the best of those that a short fit finds, which has the penalties in `settings`.

    `length` is the sum of the real fit's learning rates. All ranks call it.
    """
    numbers, categories = _combinable_columns(pilots)
    if max(len(numbers), len(categories)) < 2:
        return []
    if (spare := pilots.spare_rows()).n_rows < _LEAST_SPARE_ROWS:
        return []
    fit = replace(pilots.alone, train=spare, config=replace(pilots.fit.config, max_bin=_BINS))
    rate = min(_RATE_SHARE * length, _HIGHEST_RATE)
    settings = settings | _SHORT_FIT | {"learning_rate": rate}

    worth = np.zeros(len(fit.start.schema))
    if len(numbers) > _LEADING_NUMBERS or len(categories) > _LEADING_CATEGORIES:
        plain = _gains(pilots, _bounded(fit, 0), settings | {"colsample_bytree": 0.6})
        worth = plain[fit.start.schema.places[:-1]]
    categories = _leading(categories, worth, _LEADING_CATEGORIES)
    arithmetic = {
        *_arithmetic(spare, _leading(numbers, worth, _LEADING_NUMBERS)),
        *_with_nearest(spare, _leading(numbers, worth, _COMPARED_COLUMNS)),
    }
    wanted = sorted(arithmetic)
    wanted += [(left, PAIRED, right) for left, right in combinations(categories, 2)]
    fit = with_combinations(_bounded(fit, len(wanted)), wanted)
    gains, schema = _gains(pilots, fit, settings), fit.start.schema
    found = {own.spelling: gains[schema.numbers_of(own)].max() for own in schema.combinations}
    best = sorted(found, key=found.__getitem__, reverse=True)[:_KEPT]
    return sorted(own for own in best if found[own] > _LEAST_SHARE * found[best[0]])


def _combinable_columns(pilots: Pilots) -> tuple[list[int], list[int]]:
    """Return the positions of the columns of numbers, and of categories, that may be combined."""
    fit, bins = pilots.fit, pilots.bins
    schema, signs = fit.start.schema, fit.config.signs
    # Through a combination, a clock that is left out would come back, and a sign would not hold.
    is_free = ~find_clocks(pilots.sample)
    if signs is not None:
        is_free &= ~signs.any(axis=1)
    free = [
        (at, schema.columns[at], place)
        for at, place in enumerate(schema.places[:-1])
        if is_free[place]
    ]
    has_values = fit.train.is_small and all(own.given_values for own in fit.evaluation)
    numbers = [
        at for at, own, place in free if own.is_number and bins.sizes[place] >= _LEAST_VALUES
    ]
    categories = [
        at
        for at, own, place in free
        if own.is_unordered and bins.levels[place] >= _LEAST_CATEGORIES
    ]
    # A pair's statistics would carry later labels to earlier rows.
    return numbers * has_values, categories * (pilots.scheme != "time")


def _leading(positions: list[int], worth: Floats, count: int) -> list[int]:
    return sorted(sorted(positions, key=worth.__getitem__, reverse=True)[:count])


def _bounded(fit: BoostingFit, n_combinations: int) -> BoostingFit:
    """Return the fit on as many of its rows as a short fit affords with so many more features."""
    rows, width = fit.train, len(fit.start.schema.features) + n_combinations
    if rows.n_rows <= (most := _MOST_CELLS / width):
        return fit
    key = tree_keys(fit.config.random_state, 2)[Purpose.PILOTS]
    return replace(fit, train=rows.subset(sample_of(rows, key, most)))


def _arithmetic(rows: Rows, positions: list[int]) -> Iterator[Spelling]:
    if len(positions) < 2:
        return
    spreads = dict(zip(positions, map(_spread, rows.values(positions).T), strict=True))
    for left, right in combinations(positions, 2):
        narrow, wide = sorted((spreads[left], spreads[right]))
        yield from ((left, own, right) for own in ("/*-+" if wide < _WIDER * narrow else "/*"))


def _with_nearest(rows: Rows, positions: list[int]) -> Iterator[Spelling]:
    """Compare each column with the one that most often has nearly its value.

    Such columns, like an amount billed and an amount paid, look the same to a tree. So at most one
    of them leads, and what tells is how they differ.
    """
    if len(positions) <= _LEADING_NUMBERS:
        return
    values = rows.values(positions)[:: rows.n_rows // _COMPARED_ROWS + 1].astype(np.float64)
    for place, at in enumerate(positions):
        with np.errstate(all="ignore"):
            gaps = np.sort(np.abs(values - values[:, [place]]), axis=0)[len(values) // 4]
        other = next(positions[own] for own in gaps.argsort(stable=True) if own != place)
        yield from ((min(at, other), own, max(at, other)) for own in "/-")


def _spread(values: Floats) -> float:
    """Return the range of the middle four fifths of the finite values."""
    known = np.sort(values[np.isfinite(values)])
    return float(known[~(len(known) // 10)]) - float(known[len(known) // 10]) if len(known) else 0.0


def _gains(pilots: Pilots, fit: BoostingFit, settings: Settings) -> Floats:
    """Return the gain of each feature's splits in a short fit."""
    booster, done = pilots.booster(fit, settings), 0
    gains = np.zeros(len(fit.start.schema.features))
    # A short fit that diverges is no reason to end the real one.
    with suppress(DataError):
        while done < _ROUNDS:
            trees = booster.boost(done, _ROUNDS - done)
            splits = trees.feature != LEAF
            np.add.at(gains, trees.feature[splits], trees.gain[splits])
            done += len(trees)
    return gains

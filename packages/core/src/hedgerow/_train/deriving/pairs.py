"""Learning how the labels lie for each pair of two columns' categories."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

import numpy as np

from hedgerow._data.derived import PairStatistics
from hedgerow._data.derived.combinations import pair_keys
from hedgerow._dataset.gathering import joined
from hedgerow._dataset.splitting import Splitter
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Floats, HostArray, Sums

from .ridge import whole
from .targets import targets_of

_FOLDS: Final = 10

#: A pair's mean is drawn towards the table's as if it had this many more ordinary rows.
_PRIOR_ROWS: Final = 2.0

#: A statistic counts in these parts of the labels' standard deviation. Coarse steps hide the small
#: differences by which a tree could tell a pair's folds apart.
_STEPS, _MOST_STEPS = 8, 127


def pair_statistics(
    fit: Fit[Any], pairs: Sequence[tuple[int, int]], codes: Mapping[int, Floats]
) -> Iterator[tuple[PairStatistics, HostArray]]:
    """Yield each pair of columns' statistics, and their (outputs, rows) values on this rank.

    A training row's values leave out its own fold, or a tree would find the row's label in them.
    """
    if not pairs:
        return
    rows, ranks = fit.train, fit.train.collective
    targets = targets_of(fit, np.ones(len(rows.labels), bool), (), with_ends=False)
    sums, units = whole(np.hstack((targets.values * targets.weights, targets.weights)))
    splitter = Splitter.of(rows, rows.bins(fit.layout, fit.config.max_bin))
    key = tree_keys(fit.config.random_state, 1)[Purpose.STATISTICS]
    folds = joined(ranks, splitter.folds(key, _FOLDS).numbers)
    own = slice(rows.first_row, rows.first_row + len(rows.labels))
    for columns in pairs:
        keys = joined(ranks, pair_keys(*(codes[at] for at in columns)))
        known, numbers = np.unique(keys, return_inverse=True)
        cells = np.unique_inverse(numbers * _FOLDS + folds).inverse_indices
        totals = _sums_by(numbers, sums)
        others = totals[numbers[own]] - _sums_by(cells, sums)[cells[own]]
        statistics = PairStatistics.of(columns, targets.names, known, _steps(totals * units))
        yield statistics, _steps(others * units).T


def _sums_by(groups: Sums, whole_numbers: Floats) -> Floats:
    return np.column_stack([np.bincount(groups, own) for own in whole_numbers.T])


def _steps(sums: Floats) -> HostArray:
    """Return the statistics for the weighted sums of each target, and then of its weights."""
    labels, weights = np.split(sums, 2, axis=1)
    steps = np.rint(_STEPS * labels / (weights + _PRIOR_ROWS)).clip(-_MOST_STEPS, _MOST_STEPS)
    return np.asarray(steps + 0.0, np.float32)

"""Margins for training rows by fits that lacked them, from which a finished model learns more."""

from collections.abc import Callable, Iterator
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import Splitter
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Array, Floats

#: With fewer labels, a fit that lacks one of them has seen no spread at all.
LEAST_ROWS: Final = 3

#: Fits on the first rows, and returns its margins for the second, without the user's base margin.
Refit: TypeAlias = Callable[[Rows, Rows], Array]


class HeldOut(NamedTuple):
    """The held-out rows of all ranks, as (rows, outputs) arrays in the user's units."""

    labels: Floats
    weights: Floats
    offsets: Floats  #: the user's base margin, or zeros
    margins: Floats  #: without the offsets, by a fit that lacked the row

    def labelled_for(self, output: int) -> "HeldOut":
        """Return the rows that have a label for this output."""
        is_labelled = self.weights[:, output] > 0
        return HeldOut._make(values[is_labelled] for values in self)


def held_out_rows(fit: Fit[Any], refit: Refit, wanted: float, least_folds: int) -> HeldOut:
    """Return about `wanted` rows, each with its margins by a `refit` without its fold."""
    ops, n_outputs = fit.train.ops, fit.train.labels.shape[1]
    parts = [np.empty((len(HeldOut._fields), 0, n_outputs))]
    for rest, fold in _folds(fit, wanted, least_folds):
        own = np.broadcast_arrays(
            ops.to_host(fold.labels),
            1.0 if fold.weights is None else ops.to_host(fold.weights),
            0.0 if fold.offsets is None else ops.to_host(fold.offsets),
            ops.to_host(refit(rest, fold)),
        )
        parts += fold.collective.allgather_objects(np.stack(own))
    return HeldOut._make(np.concatenate(parts, axis=1))


def _folds(fit: Fit[Any], wanted: float, least_folds: int) -> Iterator[tuple[Rows, Rows]]:
    """Yield the rows to fit and those to hold out, until about `wanted` have been held out."""
    train, n_rows = fit.train, fit.train.n_rows
    if n_rows < LEAST_ROWS:
        return
    n_folds = max(least_folds, int(n_rows / wanted))
    key = tree_keys(fit.config.random_state, 1)[Purpose.VALIDATION]
    splitter = Splitter(train, train.bins(fit.layout, fit.config.max_bin))
    folds, n_held_out = splitter.folds(key, n_folds).numbers, 0
    for number in range(n_folds):
        fold = train.subset(folds == number)
        # A fit without most of the rows would say little about the model.
        if 0 < fold.n_rows < n_rows * 2 / 3:
            yield train.subset(folds != number), fold
            n_held_out += fold.n_rows
        if n_held_out + n_rows / n_folds / 2 >= wanted:
            return

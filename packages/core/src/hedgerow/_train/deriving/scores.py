"""A fit's text scores: which columns get them, and their values on the training rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.derived import TextScores
from hedgerow._dataset.raw_columns import RawColumns
from hedgerow._dataset.splitting import Splitter
from hedgerow._params.execution import thread_count
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Floats, HostArray, Sums

from .fitting import FOLDS, FoldScores, fit_scores, has_seen
from .targets import targets_of
from .texts import TextSample


@dataclass(frozen=True)
class OutOfFold:
    """One column's scores for the training rows, each by the model that has not seen its fold."""

    scores: FoldScores
    folds: Sums  #: of this rank's rows

    def values(self, raw: RawColumns, position: int) -> HostArray:
        """Return the (scores, rows) values."""
        values = np.empty((len(self.scores.outputs), len(self.folds)), np.float32)
        for places, cells in raw.pieces(position):
            for fold in range(FOLDS):
                own = np.flatnonzero(self.folds[places] == fold)
                values[:, places[own]] = self.scores.without_fold(fold, cells.take(own).coded())
        return values


def score_texts(
    fit: Fit[Any], schema: Schema, samples: Mapping[int, TextSample], dates: Iterable[Floats]
) -> dict[int, OutOfFold]:
    """Return by column this rank's scores that tell anything. All ranks call it together.

    If the schema has a column's scores already, they are an earlier model's. It then gets stand-ins
    only if those were fitted on these rows, where they would be far better than on later ones.
    """
    rows, layout, config, fitted = fit.train, fit.layout, fit.config, {}
    if not any(layout.column_ranks.allgather_objects(bool(samples))):
        return {}
    # No copies can be found by cuts that differ from rank to rank.
    splitter = Splitter(rows, None if fit.has_own_cuts else rows.bins(layout, config.max_bin))
    folds = splitter.folds(tree_keys(config.random_state, 0)[Purpose.TEXTS], FOLDS).numbers
    # A copy is no further evidence. The rows of a group are, since their texts differ.
    worth = splitter.n_units / rows.n_rows if splitter.scheme == "rows" else 1.0
    n_threads = thread_count(config.n_jobs, layout.ranks)
    earlier = {own.columns[0]: own for own in schema.derived if isinstance(own, TextScores)}
    for at, sample in samples.items():
        if not sample.texts:
            continue
        targets = targets_of(fit, sample.is_chosen, dates)
        sample_folds = np.concatenate(layout.row_ranks.allgather(folds[sample.is_chosen]))
        if at not in earlier:
            scores = fit_scores(sample.texts, targets, sample_folds, n_threads)
            fitted[at] = scores and scores.if_telling(worth)
        elif has_seen(earlier[at], sample.texts, targets := targets.named(earlier[at].outputs)):
            fitted[at] = fit_scores(sample.texts, targets, sample_folds, n_threads)
    return {at: OutOfFold(scores, folds) for at, scores in fitted.items() if scores is not None}

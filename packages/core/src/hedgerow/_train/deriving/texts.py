"""Choosing how each open column of text is read, from a sample that all ranks have."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np

from hedgerow._data import Feature, Schema
from hedgerow._data.agreement import pick_columns
from hedgerow._data.columns import Column
from hedgerow._data.derived import Derivation, Length, Spelled, TextScores
from hedgerow._data.ranks import pool_levels
from hedgerow._data.spellings import SPELLINGS
from hedgerow._data.tables import column_label
from hedgerow._dataset.splitting import Splitter
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Flags, HostArray
from hedgerow.interfaces.numerics import draw

from .scores import FOLDS, FoldScores, fit_scores, has_seen
from .targets import targets_of

T = TypeVar("T")

#: A sample has at most so many rows and characters, and takes this many from the start of a text.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _TEXT_CHARACTERS = 100_000, 2**24, 2**13

#: A text is a category if this many rows share it, and if it is no longer than this.
_SHARING_ROWS, _LONGEST_CATEGORY = 3, 200

#: A category of this many rows speaks for itself. Words are read if this share of rows has none.
_ENOUGH_ROWS, _RARE_SHARE = 10, 0.01

#: A column spells numbers or dates if this share of its first distinct texts does.
_SPELLING_SHARE, _SPELLED_TEXTS = 0.8, 1000


@dataclass(frozen=True)
class _Sample:
    """Some rows of one column, and how often their texts occur in the whole table."""

    is_chosen: Flags  #: for each of this rank's rows
    texts: list[str]  #: of all ranks' chosen rows, none of which is missing
    counts: dict[str, int]
    n_present: int  #: the whole table's rows that have a text
    has_lengths: bool  #: whether the rows differ in their length, or in having a text


class TextLearner:
    """Learns from the open columns that each rank has. All ranks call its methods together."""

    def __init__(self, fit: Fit[Any], read: Schema) -> None:
        assert fit.train.raw is not None
        self._fit, self._read, self._rows, self._raw = fit, read, fit.train, fit.train.raw
        self._ranks, self._peers = fit.layout.row_ranks, fit.layout.column_ranks
        self._key = tree_keys(fit.config.random_state, 0)[Purpose.TEXTS]
        self._own = [at for at in read.open_columns if at in fit.layout.columns]

    def learn(self) -> tuple[Schema, list[Derivation], dict[int, Callable[[], HostArray]]]:
        """Return the columns, their derivations, and this rank's out-of-fold scores by column."""
        schema, config = self._read, self._fit.config
        named = pick_columns(config.text_features, schema.names, len(schema))
        kept_whole = pick_columns(config.categorical_features, schema.names, len(schema))
        samples = {at: self._sample(at) for at in self._own if at not in kept_whole}
        columns, derived, wordy = {}, dict[int, list[Derivation]](), {}
        for at, sample in samples.items():
            column = columns[at] = _as_column(schema.columns[at], sample)
            common = sum(count for count in sample.counts.values() if count >= _ENOUGH_ROWS)
            if column.spelling:
                derived[at] = [Spelled((at,))]
            elif at in named or common < (1 - _RARE_SHARE) * sample.n_present:
                derived[at], wordy[at] = [Length((at,))] * sample.has_lengths, sample
            elif sum(map(sample.counts.__getitem__, column.categories)) == sample.n_present > 0:
                columns[at] = replace(column, is_open=False)
        fitted = self._fit_scores(wordy, {})
        for at, scores in fitted.items():
            derived[at].append(scores.for_later_rows(at))
        schema = whole_columns(self._fit, schema, kept_whole).changed(self._merged(columns))
        return schema, [*chain(*self._merged(derived).values())], self._out_of_fold(fitted)

    def scores_for_seen_rows(self, schema: Schema) -> dict[int, Callable[[], HostArray]]:
        """Return out-of-fold stand-ins for the scores that an earlier model fitted on these rows.

        Its own would be far better here than on later rows, and new trees would trust them.
        """
        earlier = {own.columns[0]: own for own in schema.derived if isinstance(own, TextScores)}
        samples = {at: self._sample(at) for at in self._own if at in earlier}
        return self._out_of_fold(self._fit_scores(samples, earlier))

    def _sample(self, at: int) -> _Sample:
        rows, ranks, raw = self._rows, self._ranks, self._raw
        lengths = raw.map(
            at, lambda cells: cells.of_texts(partial(map, len), -1), np.empty(len(rows.labels), int)
        )
        own = [np.count_nonzero(lengths >= 0), lengths.clip(0, _TEXT_CHARACTERS).sum()]
        n_present, n_characters = ranks.allreduce(np.array(own, np.int64)).tolist()
        ends = np.array([lengths.max(initial=-1), (-lengths).max(initial=-(2**62))])
        share = min(_SAMPLE_ROWS / (n_present + 1), _SAMPLE_CHARACTERS / (n_characters + 1))
        draws = draw(draw(self._key, 1), rows.numbers if rows.queries is None else rows.queries)
        is_chosen = (lengths >= 0) & (draws < share * 2.0**64)

        def first_characters(cells: Column) -> HostArray:
            starts = [text[:_TEXT_CHARACTERS] for text in cells.values.tolist()]
            return np.array(starts, object)[cells.codes]

        chosen = raw.of_rows(np.flatnonzero(is_chosen))
        own_texts = chosen.map(at, first_characters, np.empty(is_chosen.sum(), object)).tolist()
        texts = list(chain(*ranks.allgather_objects(own_texts)))
        short = [text for text in dict.fromkeys(texts) if len(text) <= _LONGEST_CATEGORY]
        places = {text: place for place, text in enumerate(short)}
        counts = np.zeros(len(short) + 1, np.int64)
        for _, cells in raw.pieces(at):
            found = cells.of_texts(lambda own: map(places.get, own, repeat(-1)), -1)
            counts += np.bincount(found + 1, minlength=len(counts))
        return _Sample(
            is_chosen=is_chosen,
            texts=texts,
            counts=dict(zip(short, ranks.allreduce(counts)[1:].tolist(), strict=True)),
            n_present=n_present,
            has_lengths=bool(ranks.allreduce(ends, "max").sum() > 0),
        )

    def _fit_scores(
        self, samples: dict[int, _Sample], earlier: dict[int, TextScores]
    ) -> dict[int, FoldScores]:
        """Return the scores that tell anything, or else stand-ins for the `earlier` ones."""
        if not any(self._peers.allgather_objects(bool(samples))):
            return {}
        rows, layout, config, fitted = self._rows, self._fit.layout, self._fit.config, {}
        # Ranks that keep their rows apart have their own cuts, by which no copies can be found.
        is_apart = config.data_split == "local" and layout.ranks.size > 1
        splitter = Splitter(rows, None if is_apart else rows.bins(layout, config.max_bin))
        self._folds = splitter.folds(self._key, FOLDS).numbers
        # A copy is no further evidence. The rows of a group are, since their texts differ.
        worth = splitter.n_units / rows.n_rows if splitter.scheme == "rows" else 1.0
        for at, sample in samples.items():
            targets = targets_of(self._fit, sample.is_chosen)
            folds = np.concatenate(self._ranks.allgather(self._folds[sample.is_chosen]))
            if at not in earlier:
                scores = fit_scores(sample.texts, targets, folds)
                fitted[at] = scores and scores.if_telling(worth)
            elif has_seen(earlier[at], sample.texts, targets := targets.named(earlier[at].outputs)):
                fitted[at] = fit_scores(sample.texts, targets, folds)
        return {at: scores for at, scores in fitted.items() if scores is not None}

    def _out_of_fold(self, fitted: dict[int, FoldScores]) -> dict[int, Callable[[], HostArray]]:
        def scores_of(at: int) -> HostArray:
            values = np.empty((len(fitted[at].outputs), len(self._folds)), np.float32)
            for places, cells in self._raw.pieces(at):
                for fold in range(FOLDS):
                    own = np.flatnonzero(self._folds[places] == fold)
                    values[:, places[own]] = fitted[at].without_fold(fold, cells.take(own).coded())
            return values

        return {at: partial(scores_of, at) for at in fitted}

    def _merged(self, own: dict[int, T]) -> dict[int, T]:
        """Return the entries of all ranks that have other columns."""
        return {at: one for part in self._peers.allgather_objects(own) for at, one in part.items()}


def whole_columns(fit: Fit[Any], schema: Schema, chosen: set[int] | None = None) -> Schema:
    """Return the schema with a category for each text of the `chosen` open columns, or of all."""
    layout, raw, columns = fit.layout, fit.train.raw, {}
    assert raw is not None
    for at in schema.open_columns:
        if chosen is None or at in chosen:
            label = column_label(schema.names, at, "X")
            own = (cells.levels() for _, cells in (raw.pieces(at) if at in layout.columns else ()))
            parts = layout.ranks.allgather_results(partial(pool_levels, own, label))
            with layout.ranks.together():
                levels = tuple(sorted(pool_levels(parts, label)))
            columns[at] = replace(schema.columns[at], categories=levels, is_open=not levels)
    return schema.changed(columns)


def _as_column(column: Feature, sample: _Sample) -> Feature:
    """Return an open column with the categories that rows share, and the way that it spells."""
    shared = sorted(text for text, count in sample.counts.items() if count >= _SHARING_ROWS)
    texts = list(dict.fromkeys(sample.texts))
    texts = texts[:: len(texts) // _SPELLED_TEXTS + 1]
    n_read = {
        name: sum(not math.isnan(read(text)) for text in texts) for name, read in SPELLINGS.items()
    }
    best = max(n_read, key=n_read.__getitem__)
    is_spelled = n_read[best] > _SPELLING_SHARE * len(texts)
    return replace(column, categories=tuple(shared), spelling=best if is_spelled else None)

"""Choosing how each open column of text is read, from a sample that all row ranks have."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain, compress, repeat
from typing import Any

import numpy as np

from hedgerow._data import Feature, Schema
from hedgerow._data.agreement import pick_columns
from hedgerow._data.columns import Column
from hedgerow._data.derived import Derivation, Length, Spelled
from hedgerow._data.ranks import pool_levels
from hedgerow._data.spellings import DATE_SPELLINGS, SPELLINGS
from hedgerow._data.tables import column_label
from hedgerow._data.units import unit_of
from hedgerow._data.values import numbered
from hedgerow._dataset.raw_columns import RawColumns
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Collective, Flags, Floats, HostArray, Sums
from hedgerow.interfaces.numerics import draw

from .date_order import with_date_order
from .ridge import exact_totals, whole
from .targets import targets_of

#: A sample's most rows, labels and characters, and the characters that it takes of one text.
_SAMPLE_ROWS, _SAMPLE_LABELS, _SAMPLE_CHARACTERS, _TEXT_CHARACTERS = 100_000, 2**24, 2**24, 2**13

#: A text is a category if this many rows share it, and if it is no longer than this.
_SHARING_ROWS, _LONGEST_CATEGORY = 3, 200

#: A category of this many rows speaks for itself. Words are read if this share of rows has none.
_ENOUGH_ROWS, _RARE_SHARE = 10, 0.01

#: A column spells numbers or dates if this share of about so many of its distinct texts does.
_SPELLING_SHARE, _SPELLED_TEXTS = 0.8, 500

#: Whole numbers are quantities if the mean labels of neighbouring values have this correlation, and
#: if that is this many standard errors.
_ALIKE, _SURE = 0.15, 3.0


@dataclass(frozen=True)
class TextSample:
    """Some training rows of one column, and how often their texts occur in the whole table."""

    is_chosen: Flags  #: for each of this rank's rows
    distinct: list[str]  #: the texts of all ranks' chosen rows, as they first occur
    codes: HostArray  #: each of those rows' place among `distinct`. None is missing.
    counts: Sums  #: of `distinct` in the whole table, or zero if too long for a category
    n_present: int  #: the whole table's rows that have a text
    has_lengths: bool  #: whether the rows differ in their length, or in having a text

    @cached_property
    def texts(self) -> list[str]:
        """The text of each of all ranks' chosen rows."""
        return list(np.array(self.distinct, object)[self.codes].tolist())

    @property
    def has_rare_texts(self) -> bool:
        """Whether enough rows have a text that is too rare for its category to speak for it."""
        return self.rows_in_texts_of(_ENOUGH_ROWS) < (1 - _RARE_SHARE) * self.n_present

    def rows_in_texts_of(self, least: int) -> int:
        """Return how many of the table's rows have a sampled text that `least` rows share."""
        return int(self.counts[self.counts >= least].sum())


def sample_texts(fit: Fit[Any], position: int) -> TextSample:
    """Draw a sample of one of this rank's columns, together with the other row ranks."""
    rows, ranks, raw = fit.train, fit.layout.row_ranks, fit.train.raw
    lengths = raw.map(position, lambda cells: cells.of_texts(partial(map, len), -1), np.int64)
    own = [np.count_nonzero(lengths >= 0), lengths.clip(0, _TEXT_CHARACTERS).sum()]
    n_present, n_characters = ranks.allreduce(np.array(own, np.int64)).tolist()
    ends = np.array([lengths.max(initial=-1), (-lengths).max(initial=-(2**62))])
    most_rows = min(_SAMPLE_ROWS, _SAMPLE_LABELS // fit.start.targets.n_outputs)
    share = min(most_rows / (n_present + 1), _SAMPLE_CHARACTERS / (n_characters + 1))
    is_chosen = lengths >= 0
    if share < 1:
        draws = draw(tree_keys(fit.config.random_state, 1)[Purpose.TEXTS], rows.numbers)
        is_chosen &= draws < share * 2.0**64
    codes, distinct = _gathered(ranks, raw.of_rows(np.flatnonzero(is_chosen)), position)
    # A sample of all the rows has the table's counts already.
    counts = np.bincount(codes) if len(codes) == n_present else _counted(fit, position, distinct)
    is_short = np.fromiter(map(len, distinct), np.int64, len(distinct)) <= _LONGEST_CATEGORY
    return TextSample(
        is_chosen=is_chosen,
        distinct=distinct,
        codes=codes,
        counts=counts * is_short,
        n_present=n_present,
        has_lengths=bool(ranks.allreduce(ends, "max").sum() > 0),
    )


def _counted(fit: Fit[Any], position: int, texts: list[str]) -> Sums:
    """Return how many of all ranks' rows have each of these texts."""
    places = {text: place for place, text in enumerate(texts)}

    def places_of(cells: Column) -> HostArray:
        return cells.of_texts(lambda own: map(places.get, own, repeat(len(texts))), len(texts))

    counts = np.bincount(fit.train.raw.map(position, places_of, np.int64), minlength=len(texts) + 1)
    return np.asarray(fit.layout.row_ranks.allreduce(counts)[:-1])


def _gathered(ranks: Collective, raw: RawColumns, position: int) -> tuple[HostArray, list[str]]:
    """Return the starts of all ranks' texts as codes, and as distinct texts in the rows' order.

    Only distinct texts are handled in Python, since a column of codes has far fewer than rows.
    """
    texts: list[str] = []

    def places_of(cells: Column) -> HostArray:
        first = len(texts)
        texts.extend([text[:_TEXT_CHARACTERS] for text in cells.values.tolist()])
        return np.asarray(cells.codes, np.int64) + first

    own = raw.map(position, places_of, np.int64)
    all_texts, all_places = zip(*ranks.allgather_objects((texts, own)), strict=True)
    starts = accumulate(map(len, all_texts), initial=0)
    places = np.concatenate([part + start for part, start in zip(all_places, starts, strict=False)])
    joined = np.array(list(chain(*all_texts)), object)
    first_rows = np.full(len(joined), len(places))
    np.minimum.at(first_rows, places, np.arange(len(places)))
    used = places[np.sort(first_rows[first_rows < len(places)])]
    codes = np.zeros(len(joined), np.int32)
    codes[used], distinct = numbered(joined[used].tolist())
    return codes[places], distinct


def read_texts(
    fit: Fit[Any], schema: Schema, positions: list[int]
) -> tuple[Schema, dict[int, TextSample]]:
    """Return the schema with all but text scores, and samples of the texts that may get them.

    `positions` are this rank's open columns.
    """
    named = pick_columns(fit.config.text_features, schema.names, len(schema))
    columns, derived, samples, kept_whole = {}, list[Derivation](), {}, []
    labels_of = _SampleLabels(fit).of
    for at in positions:
        sample = sample_texts(fit, at)
        column = columns[at] = _as_column(schema.columns[at], sample)
        if column.is_date:
            if settled := with_date_order(fit, at, column, sample.distinct):
                columns[at] = settled
                derived.append(Spelled((at,)))
            else:
                kept_whole.append(at)
        elif column.spelling and at not in named and _holds_codes(column, sample, labels_of):
            kept_whole.append(at)
        elif column.spelling:
            derived.append(Spelled((at,)))
        elif at in named or sample.has_rare_texts:
            derived += [Length((at,))] * sample.has_lengths
            samples[at] = sample
        elif sample.rows_in_texts_of(_SHARING_ROWS) == sample.n_present > 0:
            columns[at] = replace(column, is_open=False)
    parts = fit.layout.column_ranks.allgather_objects((columns, derived, kept_whole))
    for own_columns, own_derived, own_whole in parts:
        schema = with_whole_columns(fit, schema.changed(own_columns), own_whole)
        schema = schema.deriving(own_derived)
    return schema, samples


def with_whole_columns(fit: Fit[Any], schema: Schema, positions: list[int]) -> Schema:
    """Return the schema with a category for every text of these open columns, on any rank."""
    layout, columns = fit.layout, {}
    for at in positions:
        label = column_label(schema.names, at, "X")
        pieces = fit.train.raw.pieces(at) if at in layout.columns else ()
        own = partial(pool_levels, (cells.levels() for _, cells in pieces), label)
        parts = layout.ranks.allgather_results(own)
        with layout.ranks.together():
            levels = tuple(sorted(pool_levels(parts, label)))
        columns[at] = Feature(schema.columns[at].name, "text", levels, is_open=not levels)
    return schema.changed(columns)


class _SampleLabels:
    """The labels of a sample's rows. They are kept, since most columns sample the same rows."""

    def __init__(self, fit: Fit[Any]) -> None:
        self._fit, self._labels = fit, np.zeros((0, 0))
        self._is_chosen: Flags | None = None

    def of(self, sample: TextSample) -> Floats:
        """Return (targets, rows) whole numbers, which are zero where a label has no weight."""
        is_same = self._is_chosen is not None and np.array_equal(self._is_chosen, sample.is_chosen)
        if not all(self._fit.layout.row_ranks.allgather_objects(is_same)):
            targets = targets_of(self._fit, sample.is_chosen, ())
            self._labels = (whole(targets.values)[0] * (targets.weights > 0)).T
            self._is_chosen = sample.is_chosen
        return self._labels


def _holds_codes(
    column: Feature, sample: TextSample, labels_of: Callable[[TextSample], Floats]
) -> bool:
    """Return whether digits only name things: rows share them, and neighbours are not alike."""
    codes, texts = sample.codes, sample.distinct
    counts, n_digits = np.bincount(codes), sum(map(str.isdecimal, texts))
    if 2 * n_digits < len(texts) or 2 * counts[sample.counts >= _SHARING_ROWS].sum() < len(codes):
        return False
    read = float if n_digits == len(texts) else column.read_text
    numbers = np.fromiter(map(read, texts), np.float64, len(texts))
    sums = np.column_stack([np.bincount(codes, own) for own in labels_of(sample)])
    means = (sums / counts[:, None])[numbers.argsort(stable=True)]
    means -= exact_totals(means) / len(means)
    likeness = exact_totals(means[1:] * means[:-1]) / exact_totals(means * means).clip(1.0)
    return bool(likeness.max() < max(_ALIKE, _SURE / math.sqrt(len(means))))


def _as_column(column: Feature, sample: TextSample) -> Feature:
    """Return an open column with the categories that rows share, and the way that it spells."""
    shared = sorted(compress(sample.distinct, (sample.counts >= _SHARING_ROWS).tolist()))
    texts = sample.distinct[:: len(sample.distinct) // _SPELLED_TEXTS + 1]
    n_read = {}
    for name, read in SPELLINGS.items():
        n_read[name] = sum(not math.isnan(read(text)) for text in texts)
        if n_read[name] == len(texts):
            break
    best = max(n_read, key=n_read.__getitem__)
    plain = replace(column, categories=tuple(shared), spelling=None)
    if n_read[best] <= _SPELLING_SHARE * len(texts):
        return plain
    spelled = replace(plain, spelling=best)
    return spelled if best in DATE_SPELLINGS else _with_unit(spelled, texts) or plain


def _with_unit(column: Feature, texts: list[str]) -> Feature | None:
    """Return a column of numbers with the unit that most texts have, or None if they share none."""
    read = SPELLINGS[str(column.spelling)]
    units = Counter(unit_of(text) for text in texts if not math.isnan(read(text)))
    needed = _SPELLING_SHARE * len(texts)
    # A unit counts the bare numbers as its own, so a few odd cells must not give them one.
    if units.pop("", 0) > needed:
        return column
    column = replace(column, unit=max(units, key=units.__getitem__))
    n_read = sum(not math.isnan(number) for number in map(column.read_text, texts))
    return column if n_read > needed else None

"""Choosing how each open column of text is read, from a sample that all row ranks have."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from hedgerow._data import Feature, Schema
from hedgerow._data.agreement import pick_columns
from hedgerow._data.columns import Column
from hedgerow._data.derived import Derivation, Length, Spelled
from hedgerow._data.ranks import pool_levels
from hedgerow._data.spellings import DATE_SPELLINGS, SPELLINGS
from hedgerow._data.tables import column_label
from hedgerow._data.values import numbered
from hedgerow._train.fit import Fit
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import Flags, HostArray
from hedgerow.interfaces.numerics import draw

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
    texts: list[str]  #: of all ranks' chosen rows, none of which is missing
    distinct: list[str]  #: those without their repeats
    codes: HostArray  #: each text's place among `distinct`
    counts: dict[str, int]  #: of those that are short enough for a category
    n_present: int  #: the whole table's rows that have a text
    has_lengths: bool  #: whether the rows differ in their length, or in having a text


def sample_texts(fit: Fit[Any], position: int) -> TextSample:
    """Draw a sample of one of this rank's columns, together with the other row ranks."""
    rows, ranks, raw = fit.train, fit.layout.row_ranks, fit.train.raw
    lengths = raw.map(position, lambda cells: cells.of_texts(partial(map, len), -1), np.int64)
    own = [np.count_nonzero(lengths >= 0), lengths.clip(0, _TEXT_CHARACTERS).sum()]
    n_present, n_characters = ranks.allreduce(np.array(own, np.int64)).tolist()
    ends = np.array([lengths.max(initial=-1), (-lengths).max(initial=-(2**62))])
    most_rows = min(_SAMPLE_ROWS, _SAMPLE_LABELS // fit.start.targets.n_outputs)
    share = min(most_rows / (n_present + 1), _SAMPLE_CHARACTERS / (n_characters + 1))
    draws = draw(tree_keys(fit.config.random_state, 1)[Purpose.TEXTS], rows.numbers)
    is_chosen = (lengths >= 0) & (draws < share * 2.0**64)

    def first_characters(cells: Column) -> HostArray:
        starts = [text[:_TEXT_CHARACTERS] for text in cells.values.tolist()]
        return np.array(starts, object)[cells.codes]

    chosen = raw.of_rows(np.flatnonzero(is_chosen)).map(position, first_characters, object)
    texts = list(chain(*ranks.allgather_objects(chosen.tolist())))
    codes, distinct = numbered(texts)
    short = [text for text in distinct if len(text) <= _LONGEST_CATEGORY]
    places = {text: place for place, text in enumerate(short)}

    def places_of(cells: Column) -> HostArray:
        return cells.of_texts(lambda own: map(places.get, own, repeat(len(short))), len(short))

    counts = np.bincount(raw.map(position, places_of, np.int64), minlength=len(short) + 1)
    return TextSample(
        is_chosen=is_chosen,
        texts=texts,
        distinct=distinct,
        codes=codes,
        counts=dict(zip(short, ranks.allreduce(counts)[:-1].tolist(), strict=True)),
        n_present=n_present,
        has_lengths=bool(ranks.allreduce(ends, "max").sum() > 0),
    )


def read_texts(
    fit: Fit[Any], schema: Schema, positions: list[int]
) -> tuple[Schema, dict[int, TextSample]]:
    """Return the schema with all but text scores, and samples of the texts that may get them.

    `positions` are this rank's open columns.
    """
    named = pick_columns(fit.config.text_features, schema.names, len(schema))
    columns, derived, samples, codes = {}, list[Derivation](), {}, []
    for at in positions:
        sample = sample_texts(fit, at)
        column = columns[at] = _as_column(schema.columns[at], sample)
        common = sum(count for count in sample.counts.values() if count >= _ENOUGH_ROWS)
        if column.spelling == "month first" and (example := _two_dates(sample)):
            fit.job.warn(
                f"The {column_label(schema.names, at, 'X')} has dates such as {example!r}, which "
                "all fit with the day or the month first. They were read with the month first. If "
                "that is wrong, convert the column to dates, as pandas.to_datetime does."
            )
        if column.spelling and at not in named and _holds_codes(fit, column, sample):
            codes.append(at)
        elif column.spelling:
            derived.append(Spelled((at,)))
        elif at in named or common < (1 - _RARE_SHARE) * sample.n_present:
            derived += [Length((at,))] * sample.has_lengths
            samples[at] = sample
        elif sum(map(sample.counts.__getitem__, column.categories)) == sample.n_present > 0:
            columns[at] = replace(column, is_open=False)
    parts = fit.layout.column_ranks.allgather_objects((columns, derived, codes))
    for own_columns, own_derived, own_codes in parts:
        schema = with_whole_columns(fit, schema.changed(own_columns), own_codes)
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


def _holds_codes(fit: Fit[Any], column: Feature, sample: TextSample) -> bool:
    """Return whether digits only name things: rows share them, and neighbours are not alike."""
    codes, texts = sample.codes, sample.distinct
    n_shared = np.count_nonzero(np.array([text in column.positions for text in texts])[codes])
    if 2 * sum(map(str.isdecimal, texts)) < len(texts) or 2 * n_shared < len(codes):
        return False
    targets = targets_of(fit, sample.is_chosen, ())
    numbers, (values, _) = (
        np.array(list(map(SPELLINGS[str(column.spelling)], texts))),
        whole(targets.values),
    )
    sums = np.column_stack([np.bincount(codes, own) for own in (values * (targets.weights > 0)).T])
    means = (sums / np.bincount(codes)[:, None])[numbers.argsort(stable=True)]
    means -= exact_totals(means) / len(means)
    likeness = exact_totals(means[1:] * means[:-1]) / exact_totals(means * means).clip(1.0)
    return bool(likeness.max() < max(_ALIKE, _SURE / math.sqrt(len(means))))


def _two_dates(sample: TextSample) -> str | None:
    """Return a text that can be two dates, unless another one shows that the month is first."""
    example = None
    for text in _some_texts(sample):
        ours, other = (SPELLINGS[name](text) for name in DATE_SPELLINGS)
        if math.isnan(other) and not math.isnan(ours):
            return None
        example = text if abs(ours - other) > 0 else example
    return example


def _some_texts(sample: TextSample) -> list[str]:
    return sample.distinct[:: len(sample.distinct) // _SPELLED_TEXTS + 1]


def _as_column(column: Feature, sample: TextSample) -> Feature:
    """Return an open column with the categories that rows share, and the way that it spells."""
    shared = sorted(text for text, count in sample.counts.items() if count >= _SHARING_ROWS)
    texts = _some_texts(sample)
    n_read = {}
    for name, read in SPELLINGS.items():
        n_read[name] = sum(not math.isnan(read(text)) for text in texts)
        if n_read[name] == len(texts):
            break
    best = max(n_read, key=n_read.__getitem__)
    is_spelled = n_read[best] > _SPELLING_SHARE * len(texts)
    return replace(column, categories=tuple(shared), spelling=best if is_spelled else None)

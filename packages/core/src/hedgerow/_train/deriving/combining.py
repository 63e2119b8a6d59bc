"""The step of a fit that adds combinations of two columns: those named, or an earlier model's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.derived import Arithmetic, Combination, PairStatistics
from hedgerow._data.derived.combinations import PAIRED
from hedgerow._dataset.blocks import category_codes
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.state import MOST_COLUMNS
from hedgerow._dataset.widening import NewFeature, widened
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import Config
from hedgerow._params.matching import Spelling, combinations
from hedgerow._params.resolving import for_features
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Cuts, Floats, HostArray, SingleRank

from .pairs import pair_statistics

#: By combination, its features' values on this rank's training rows.
Learned: TypeAlias = dict[Combination, Iterable[HostArray]]


def with_listed_combinations(fit: Fit[Config]) -> Fit[Config]:
    """Return the fit with the combinations that its `derived_features` lists."""
    # A fit that continues a model keeps that model's features.
    if fit.init_model or not isinstance(fit.config.derived_features, list):
        return fit
    with fit.job.ranks.together():
        wanted = combinations(fit.config, fit.start.schema)
    return with_combinations(fit, wanted)


def with_combinations(fit: Fit[Config], wanted: Sequence[Spelling]) -> Fit[Config]:
    """Return the fit with these combinations in its schema and its rows. All ranks call it."""
    return _widened_fit(fit, learn(fit, wanted)) if wanted else fit


def with_known_combinations(fit: Fit[Config], known: Sequence[Combination]) -> Fit[Config]:
    """Return the fit with an earlier model's combinations, which stay as they are."""
    if not known:
        return fit
    inputs = _inputs(fit, fit.train, {at for own in known for at in own.columns})
    fit = _widened_fit(fit, _computed(known, inputs))
    # The earlier model may have seen these rows, whose labels are then in its statistics.
    schema, spent = fit.start.schema, np.zeros(len(fit.start.schema.features), bool)
    for own in known:
        spent[schema.numbers_of(own)] = isinstance(own, PairStatistics)
    values: dict[str, Any] = {"spent_features": spent} if spent.any() else {}
    return replace(fit, config=replace(fit.config, **values))


def learn(fit: Fit[Any], wanted: Sequence[Spelling]) -> Learned:
    """Return the combinations with their values, which are out of fold where labels make them."""
    inputs = _inputs(fit, fit.train, {at for left, _, right in wanted for at in (left, right)})
    columns = {own: (min(own[::2]), max(own[::2])) for own in wanted}
    arithmetic = [
        Arithmetic(at, own[1], own[0] > own[2]) for own, at in columns.items() if own[1] != PAIRED
    ]
    pairs = [at for own, at in columns.items() if own[1] == PAIRED]
    return _computed(arithmetic, inputs) | dict(pair_statistics(fit, pairs, inputs))


def _computed(known: Iterable[Combination], inputs: Mapping[int, Floats]) -> Learned:
    return {own: own.compute(*map(inputs.get, own.columns)) for own in known}


def _widened_fit(fit: Fit[Config], learned: Learned) -> Fit[Config]:
    layout, before = fit.layout, fit.start.schema
    schema, columns = before.deriving(learned), {at for own in learned for at in own.columns}
    numbers = {own: schema.numbers_of(own) for own in learned}
    new = [number for own in numbers.values() for number in own]
    #: Each old feature's new number, and then the number of features.
    moved = np.delete(np.arange(len(schema.features) + 1), new)
    first, stop = moved[[layout.columns.start, layout.columns.stop]].tolist()
    if fit.has_own_cuts:
        layout = replace(layout, row_ranks=SingleRank())

    def wider(rows: Rows, values: Learned, like: Cuts | int) -> Rows:
        features = [
            NewFeature(number, own)
            for combination, each in values.items()
            for number, own in zip(numbers[combination], each, strict=True)
            if first <= number < stop
        ]
        table = rows.table and widened(layout, rows.table, moved, features, like)
        source = None
        # Only a fit that will find other cuts needs the values again.
        if rows.source is not None and (rows.table is None or fit.init_model is not None):
            derived = {int(moved[number]): own for number, own in rows.source.derived.items()}
            derived |= {number: rows.by_given_row(own) for number, own, _ in features}
            source = rows.source._replace(schema=schema, derived=derived)
        return replace(rows, table=table, source=source, made={})

    train = wider(fit.train, learned, fit.config.max_bin)
    like = train.table.cuts if train.table else fit.config.max_bin
    evaluation = [
        wider(own, _computed(learned, _inputs(fit, own, columns)), like) for own in fit.evaluation
    ]
    return replace(
        fit,
        config=for_features(fit.config, schema, before.places),
        layout=replace(fit.layout, columns=range(first, stop)),
        start=replace(fit.start, schema=schema),
        train=train,
        evaluation=evaluation,
    )


def _inputs(fit: Fit[Any], rows: Rows, positions: set[int]) -> dict[int, Floats]:
    """Return by position some input columns of this rank's rows, whichever rank has them."""
    layout, schema = fit.layout, fit.start.schema
    numbers = {at for at in positions if schema.columns[at].is_number}
    own = _numbers(layout, schema, rows, numbers) if numbers else {}
    if categories := positions - numbers:
        is_wanted = np.isin(np.arange(len(schema.features)), schema.places[list(categories)])
        for feature, codes in category_codes(rows.bins(layout, fit.config.max_bin), is_wanted):
            is_known = codes < schema.n_categories[feature]
            own[int(schema.places.searchsorted(feature))] = np.where(is_known, codes, np.nan)
    parts = layout.column_ranks.allgather_objects(own)
    return {at: values for part in parts for at, values in part.items()}


def _numbers(layout: Layout, schema: Schema, rows: Rows, positions: set[int]) -> dict[int, Floats]:
    """Return those of the columns of numbers that this rank has."""
    if rows.given_values is None:
        rows.refuse(
            "Arithmetic between columns needs their values, and a Dataset this large keeps only "
            "bins. Pass X and y, or make an evaluation set with like=the training Dataset."
        )
    if len(schema) > MOST_COLUMNS:
        rows.refuse(
            f"Arithmetic between columns is for tables of at most {MOST_COLUMNS:,} columns, since "
            "it would make a sparse one dense. Add those features to X yourself."
        )
    owned = schema.columns_with(layout.columns)
    own = sorted(at for at in positions if at in owned)
    with layout.ranks.together():
        some = rows.values([at - owned.start for at in own]) if own else np.empty((0, 0))
    return dict(zip(own, np.ascontiguousarray(some.T, np.float64), strict=True))

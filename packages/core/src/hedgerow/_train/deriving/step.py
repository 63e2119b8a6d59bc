"""The step of a fit that derives features from its dates and texts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from hedgerow._data import Schema
from hedgerow._data.agreement import pick_columns
from hedgerow._data.derived import Derivation, TextScores
from hedgerow._dataset.binning import Values
from hedgerow._dataset.raw_columns import RawColumns
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.widening import NewFeature, widened
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import Config
from hedgerow._progress import phase
from hedgerow._train.fit import Fit
from hedgerow.interfaces import Cuts, Floats, HostArray

from .calendars import date_features
from .texts import TextLearner, whole_columns

#: Gives the (scores, rows) values that the training rows have in place of a model's text scores.
OutOfFold = Callable[[], HostArray]


def with_derived_features(fit: Fit[Config], read: Schema) -> Fit[Config]:
    """Return the fit with the final schema, and with its features in all the sets of rows.

    `read` is the schema by which the rows were read. Its open columns have no categories yet.
    """
    if fit.train.raw is None:
        return fit
    with phase("Deriving features"):
        opened = read.open_columns
        if fit.config.derived_features is not None:
            kept_whole = pick_columns(fit.config.categorical_features, read.names, len(read))
            own = [at for at in opened if at in fit.layout.columns and at not in kept_whole]
            train, *evaluation = (rows.with_texts(own) for rows in (fit.train, *fit.evaluation))
            fit = replace(fit, train=train, evaluation=evaluation)
        schema, out_of_fold = _learned(fit, read)
        add = partial(_with_features, fit, schema, opened) if schema.derived or opened else _as_read
        train = add(fit.train, out_of_fold, fit.config.max_bin)
        like = train.table.cuts if train.table else fit.config.max_bin
        evaluation = [add(rows, {}, like) for rows in fit.evaluation]
    columns = fit.layout.columns
    return replace(
        fit,
        layout=replace(
            fit.layout, columns=range(*schema.places[[columns.start, columns.stop]].tolist())
        ),
        start=replace(fit.start, schema=schema),
        train=train,
        evaluation=evaluation,
    )


def _learned(fit: Fit[Config], read: Schema) -> tuple[Schema, dict[int, OutOfFold]]:
    """Return the model's schema, and the training rows' scores for each of this rank's texts."""
    schema = fit.start.schema
    if fit.init_model is not None:
        return schema, TextLearner(fit, read).scores_for_seen_rows(schema)
    if fit.config.derived_features is None:
        return whole_columns(fit, schema), {}
    schema, of_texts, out_of_fold = TextLearner(fit, read).learn()
    of_dates = date_features(fit, schema, _dates(fit.layout, schema, fit.train))
    derived = sorted([*of_texts, *of_dates], key=lambda own: own.columns[-1])
    return replace(schema, derived=tuple(derived)), out_of_fold


def _dates(layout: Layout, schema: Schema, rows: Rows) -> dict[int, Floats]:
    """Return the seconds in all columns of dates, whichever rank has them."""
    wanted = [at for at in schema.raw_columns if schema.columns[at].is_date]
    parts = layout.column_ranks.allgather_results(
        lambda: {at: _floats(schema, rows, at) for at in wanted if at in layout.columns}
    )
    return {at: seconds for part in parts for at, seconds in part.items()}


def _floats(schema: Schema, rows: Rows, position: int) -> Floats:
    return _raw(rows).map(position, schema.columns[position].reading, np.empty(len(rows.labels)))


def _raw(rows: Rows) -> RawColumns:
    assert rows.raw is not None
    return rows.raw


def _as_read(rows: Rows, *_: object) -> Rows:
    return replace(rows, raw=None)


def _with_features(
    fit: Fit[Config],
    schema: Schema,
    opened: list[int],
    rows: Rows,
    out_of_fold: Mapping[int, OutOfFold],
    like: Cuts | int,
) -> Rows:
    """Return the rows with the derived features and the categories of the `opened` columns."""
    layout, raw, n_rows = fit.layout, _raw(rows), len(rows.labels)
    dates, unknown = _dates(layout, schema, rows), fit.config.unknown_category

    def values_of(own: Derivation) -> Iterator[HostArray]:
        at = own.columns[-1]
        column = schema.columns[at]
        if not column.is_words:
            inputs = (dates[j] if j in dates else _floats(schema, rows, j) for j in own.columns)
            yield from own.compute(*inputs)
        elif isinstance(own, TextScores) and at in out_of_fold:
            yield from out_of_fold[at]()
        else:
            into = np.empty((len(own.features(column)), n_rows), np.float32)
            yield from raw.map(at, lambda cells: own.compute(column.reading(cells)), into)

    def derived() -> Iterator[NewFeature]:
        for own in schema.derived:
            if own.columns[-1] in layout.columns:
                numbers = [n for n, (by, _) in schema.derived_features.items() if by is own]
                yield from map(NewFeature, numbers, values_of(own))

    def categories() -> Iterator[NewFeature]:
        for at in filter(layout.columns.__contains__, opened):
            column = schema.columns[at]
            with layout.row_ranks.together():
                encode = partial(column.encode, unknown_category=unknown)
                codes = raw.map(at, encode, np.empty(n_rows, np.float32))
            yield NewFeature(int(schema.places[at]), codes, len(column.categories))

    with layout.ranks.together():
        # Under "approx" nothing has looked at an evaluation set's types yet.
        for at in filter(layout.columns.__contains__, schema.raw_columns if rows.source else ()):
            for _, cells in raw.pieces(at):
                schema.columns[at].check_kind(cells)
    source, features = None, derived()
    # Only a fit that will find other cuts needs the values again.
    if rows.source is not None and (rows.table is None or fit.init_model is not None):
        kept = list(features)
        source, features = _with_values(rows.source, schema, raw, kept), iter(kept)
    table = rows.table and widened(
        layout, rows.table, schema.places, chain(categories(), features), like
    )
    return replace(rows, table=table, source=source, raw=None, made={})


def _with_values(source: Values, schema: Schema, raw: RawColumns, kept: list[NewFeature]) -> Values:
    """Return the user's table with the values of derived features for the rows that a fit uses."""
    values = {own.number: np.zeros(source.table.n_rows, own.values.dtype) for own in kept}
    for own in kept:
        values[own.number][raw.rows] = own.values
    return source._replace(schema=schema, derived=values)

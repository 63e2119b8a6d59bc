"""The step of a fit that derives features from its dates and texts."""

from dataclasses import replace
from itertools import chain

from hedgerow._data import Schema
from hedgerow._data.agreement import pick_columns
from hedgerow._data.derived import TextScores
from hedgerow._params.config import Config
from hedgerow._progress import phase
from hedgerow._train.fit import Fit

from .calendars import date_features, read_dates
from .columns import FeatureAdder
from .scores import score_texts
from .texts import read_texts, sample_texts, with_whole_columns


def with_derived_features(fit: Fit[Config], read: Schema) -> Fit[Config]:
    """Return the fit with the model's schema, and with its features in all the sets of rows.

    `read` is the schema by which the rows were read. Its open columns have no categories yet.
    A fit that continues a model keeps that model's features.
    """
    config, layout, schema = fit.config, fit.layout, fit.start.schema
    is_new, derives = fit.init_model is None, config.derived_features is not None
    if not (read.open_columns or schema.derived or (read.raw_columns and is_new and derives)):
        return fit
    with phase("Deriving features"):
        if is_new:
            named = pick_columns(config.categorical_features, read.names, len(read))
            whole = [at for at in read.open_columns if at in named or not derives]
            texts = [at for at in read.open_columns if at in layout.columns and at not in whole]
            schema, samples = read_texts(fit, with_whole_columns(fit, schema, whole), texts)
        else:
            scored = [own.columns[0] for own in schema.derived if isinstance(own, TextScores)]
            samples = {at: sample_texts(fit, at) for at in scored if at in layout.columns}
        texts = [at for at in schema.open_columns if at in layout.columns]
        train, *evaluation = (rows.with_texts(texts) for rows in (fit.train, *fit.evaluation))
        fit, dates = replace(fit, train=train), read_dates(layout, schema, train)
        out_of_fold = score_texts(fit, schema, samples, dates.values())
        if is_new and derives:
            own_scores = [own.scores.for_later_rows(at) for at, own in out_of_fold.items()]
            scores = chain(*layout.column_ranks.allgather_objects(own_scores))
            schema = schema.deriving([*scores, *date_features(fit, schema, dates)])

        adder = FeatureAdder(fit, schema, read.open_columns)
        train = adder.add(train, dates, out_of_fold, config.max_bin)
        like = train.table.cuts if train.table else config.max_bin
        evaluation = [
            adder.add(own, read_dates(layout, schema, own), {}, like) for own in evaluation
        ]
    first, stop = schema.places[[layout.columns.start, layout.columns.stop]].tolist()
    return replace(
        fit,
        layout=replace(layout, columns=range(first, stop)),
        start=replace(fit.start, schema=schema),
        train=train,
        evaluation=evaluation,
    )

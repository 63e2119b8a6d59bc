"""What a package needs of the core to compare later rows with a model's training rows."""

from collections.abc import Iterator
from typing import Any

from hedgerow import _registry
from hedgerow._data import Table, records_in
from hedgerow._data.derived import Calendar, DaysBetween, TextScores
from hedgerow._data.names import find_columns
from hedgerow._data.records import table_of_records
from hedgerow._data.sources import built_in_source, frame_of, naming
from hedgerow._model import Model, predictions_from
from hedgerow._model.profile import FeatureProfile, Profile
from hedgerow._model.suspects import Suspects
from hedgerow._progress import counted_phase
from hedgerow.interfaces import Batch, Features, Floats, Roles, SourceRequest

__all__ = [
    "Calendar",
    "DaysBetween",
    "FeatureProfile",
    "Profile",
    "Suspects",
    "Table",
    "TextScores",
    "encoded_batches",
    "find_columns",
    "outputs_for",
]


def encoded_batches(model: Model, given: Any) -> Iterator[tuple[Table, Features]]:
    """Yield each batch of a table, of records or of a source, as it came and as it is encoded."""
    schema, names = model.schema, model.schema.names
    if records := records_in(given, schema):
        given = table_of_records(records, schema)
    request = SourceRequest(roles=Roles(), schema=schema, targets=model.targets)
    is_empty = isinstance(given, list | tuple) and not given
    source = None if is_empty else _registry.source_for(given, request)
    if source is None and not (callable(given) or hasattr(given, "collect_batches")):
        for rows in schema.batches(given):
            yield frame_of(Batch("X", rows)), model.encode(rows)
        return
    source = source or built_in_source(given)
    with counted_phase("Reading", source.n_rows, "row", True) as advance:
        for batch in source.batches(lambda name: names is None or name in names):
            with naming(batch.origin):
                table, features = frame_of(batch), model.encode(batch.frame)
            yield table, features
            advance(table.n_rows)


def outputs_for(model: Model, features: Features) -> Floats:
    """Return the (rows, outputs) values or probabilities of encoded rows, with no base margin."""
    predictor = model._predictor(None, features.shape[0])
    ops, margins = predictor.backend, predictor.margins(features)
    return ops.to_host(predictions_from(ops, model.link_objective, model.scaling, margins))

"""Choosing the columns of categories that a fit reads in their declared order."""

from hedgerow._data import Feature, Schema
from hedgerow._data.tables import column_label
from hedgerow._dataset.ordering import in_order
from hedgerow._dataset.state import DatasetState
from hedgerow._model import FittedModel
from hedgerow._params.config import TreeConfig
from hedgerow._params.matching import signed_columns
from hedgerow._words import listed
from hedgerow.interfaces import DataError, TreeBackend


def with_ordered_columns(
    dataset: DatasetState, ops: TreeBackend, config: TreeConfig, init_model: FittedModel | None
) -> DatasetState:
    """Return the data set with an order for the columns that have a sign, or that had one before.

    No other column uses its declared order: sets of categories can fit more than thresholds.
    """
    choice = config.monotone_constraints
    if init_model is None and choice is None:
        return dataset
    schema = dataset.schema
    with dataset.ranks.together():
        if init_model is None:
            signed = [at for at in signed_columns(choice, schema) if at in schema.declared_orders]
            ordered = {at: schema.ordered(at) for at in signed}
        else:
            ordered = _earlier_orders(init_model.schema, schema)
    return in_order(dataset, ops, ordered, config.max_bin)


def _earlier_orders(earlier: Schema, schema: Schema) -> dict[int, Feature]:
    """Return an earlier model's ordered columns, by their positions in the new data."""
    ordered, by_name = {}, {name: at for at, name in enumerate(schema.names or ())}
    for position, old in earlier.ordered_columns.items():
        at = by_name.get(str(old.name), len(schema)) if by_name and old.name else position
        # Joining the two schemas names a column that is absent or of another kind.
        if at < len(schema) and schema.columns[at].kind == old.kind:
            if new := [own for own in schema.columns[at].categories if own not in old.positions]:
                raise DataError(
                    f"The {column_label(schema.names, at, 'X')} has {listed(new)}, for which "
                    "init_model's order has no place. Train anew, or make those values missing."
                )
            ordered[at] = old
    return ordered

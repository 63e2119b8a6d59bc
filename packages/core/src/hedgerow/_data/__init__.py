"""From what the user passes to encoded features, labels and weights that all ranks agree on."""

from .agreement import agree_schema
from .inputs import as_table
from .schema import Feature, Schema
from .sharding import shard
from .tables import Table
from .targets import Targets, agree_targets
from .weights import read_weights

__all__ = [
    "Feature",
    "Schema",
    "Table",
    "Targets",
    "agree_schema",
    "agree_targets",
    "as_table",
    "read_weights",
    "shard",
]

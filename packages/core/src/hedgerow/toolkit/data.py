"""What a package that reads files and trains on them needs of the core, beside the interfaces."""

from hedgerow._data import agree_schema, agree_targets, as_table
from hedgerow._data.columns import Column
from hedgerow._data.feature import folded
from hedgerow._data.limits import MAX_FEATURES, check_outputs
from hedgerow._data.names import is_row_index
from hedgerow._data.schema import marked_numbers
from hedgerow._data.spellings import SPELLINGS, has_much_to_read
from hedgerow._dataset.scanning.scan import Scratch
from hedgerow._distributed.thread_ranks import run_ranks
from hedgerow._files import unwinding_on_termination
from hedgerow._model.validation import SCHEMES
from hedgerow._params.execution import open_collective

__all__ = [
    "MAX_FEATURES",
    "SCHEMES",
    "SPELLINGS",
    "Column",
    "Scratch",
    "agree_schema",
    "agree_targets",
    "as_table",
    "check_outputs",
    "folded",
    "has_much_to_read",
    "is_row_index",
    "marked_numbers",
    "open_collective",
    "run_ranks",
    "unwinding_on_termination",
]

"""What a package that reads files and trains on them needs of the core, beside the interfaces."""

from typing import TYPE_CHECKING, Any

from hedgerow._data import agree_schema, agree_targets, as_table
from hedgerow._data.columns import Column
from hedgerow._data.feature import folded
from hedgerow._data.limits import MAX_FEATURES, check_outputs
from hedgerow._data.names import is_row_index
from hedgerow._data.schema import marked_numbers
from hedgerow._data.spellings import SPELLINGS, has_much_to_read
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.scanning.scan import Scratch
from hedgerow._distributed.thread_ranks import run_ranks
from hedgerow._files import unwinding_on_termination
from hedgerow._memory import free_memory
from hedgerow._model.validation import SCHEMES
from hedgerow._params.checking import checked_together
from hedgerow._params.execution import open_collective

if TYPE_CHECKING:
    from hedgerow._estimators.holding_out import HeldOutParts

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
    "check_parameters",
    "folded",
    "free_memory",
    "has_much_to_read",
    "held_out_parts",
    "is_row_index",
    "marked_numbers",
    "open_collective",
    "run_ranks",
    "unwinding_on_termination",
]


def check_parameters(estimator: Any) -> None:
    """Raise now what `fit` would raise for the estimator's parameters, before any rows are read."""
    checked_together(estimator._parameters, estimator._type.is_forest)


def held_out_parts(estimator: Any, X: Any, y: Any = None, **per_row: Any) -> "HeldOutParts":
    """Return the splitter of the rows that a fit in one process would use, given its arguments."""
    # Only here is scikit-learn needed.
    from hedgerow._estimators import holding_out

    return holding_out.HeldOutParts(estimator, X, GivenLabels(y, **per_row))

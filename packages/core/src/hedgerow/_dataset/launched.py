"""Which of the `Batches` that a launcher gives a rank are scanned, and which are joined."""

from collections.abc import Mapping
from typing import Any

from hedgerow._distributed.job import Job
from hedgerow.interfaces import Batches

from .given import GivenLabels
from .memory_budget import check_joining

#: A share of this size is one batch anyway, and is read faster without a scan.
JOINED_BYTES = 2**24


def joined(table: Any) -> Any:
    return table.joined() if isinstance(table, Batches) else table


def ready_to_fit(job: Job, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `fit`, with the labels joined, and the features unless they are scanned."""
    ranks, X, y = job.ranks, arguments["X"], arguments["y"]
    eval_set = arguments.get("eval_set") or []
    labels = [name for name in GivenLabels._fields if name in arguments]
    features = [X, *(own[0] for own in eval_set)]
    others = [*(arguments[name] for name in labels), *(t for own in eval_set for t in own[1:])]
    is_large = any(ranks.allgather_objects(_size(features + others) > JOINED_BYTES))
    # Either of these has other cuts than a scan finds, and so needs the values.
    needs_values = job.parameters.get("tree_method") == "approx" or arguments.get("init_model")
    scans = is_large and not needs_values and isinstance(X, Batches)

    with ranks.together():
        if is_large:
            n_rows = sum(table.shape[0] for table in features)
            n_outputs = (*getattr(y, "shape", (0,)), 1)[1]
            check_joining(ranks, n_rows, n_outputs, _size(others), 0 if scans else _size(features))
        X, *held_out = features if scans else map(joined, features)
        ready = {**arguments, "X": X} | {name: joined(arguments[name]) for name in labels}
        if eval_set:
            pairs = zip(held_out, eval_set, strict=True)
            ready["eval_set"] = [(table, *map(joined, own[1:])) for table, own in pairs]
    return ready


def _size(tables: list[Any]) -> int:
    return sum(table.n_bytes for table in tables if isinstance(table, Batches))

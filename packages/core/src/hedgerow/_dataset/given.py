"""The arguments that have a value for each row of `X`, each of which may name columns of `X`."""

from typing import Any, Final, NamedTuple

import numpy as np
from narwhals import dependencies as libraries

from hedgerow._data.named_columns import (
    check_named,
    columns_of,
    labels_of,
    names_of,
    without_columns,
)
from hedgerow._data.names import column_names_in, read_names
from hedgerow.interfaces import Collective, DataError, SingleRank

#: A column of this name holds a ranker's queries unless others are given, as it does for XGBoost.
_USUAL_QUERY_NAME: Final = "qid"


class GivenLabels(NamedTuple):
    """One rank's labels and their like, in any container."""

    y: Any
    sample_weight: Any = None
    base_margin: Any = None
    qid: Any = None
    groups: Any = None
    timestamps: Any = None


class GivenData(NamedTuple):
    """One rank's part of a training or evaluation set, as the user gave it."""

    X: Any  #: a table, a launcher's `Batches`, or a `Dataset`, which has its own labels
    labels: GivenLabels


def query_column(X: Any, qid: Any) -> str | None:
    """Return the name of the column of `X` that `qid` means, if it means one."""
    if qid is None:
        return _USUAL_QUERY_NAME if _USUAL_QUERY_NAME in names_of(X) else None
    return qid if isinstance(qid, str) else None


def with_named_columns(
    X: Any, given: GivenLabels, ranks: Collective | None = None, data_split: str = "row"
) -> GivenData:
    """Return the features, and the arguments with columns of `X` in place of their names.

    A named column is no longer a feature, unless it only holds the timestamps. Under column split,
    the rank that has it sends it to the others. All ranks call this together.
    """
    ranks = ranks or SingleRank()
    sharing = ranks if data_split == "column" else SingleRank()
    own_names = names_of(X)
    names = list(dict.fromkeys(n for own in sharing.allgather_objects(own_names) for n in own))
    named, columns = {}, dict[str, Any]()
    is_blank = ranks.size > sharing.size and _is_blank(X)
    with ranks.together():
        read_names(own_names, "X")  # It refuses a repeated name.
        for argument, value in given._asdict().items():
            _check_index(X, argument, value)
            if is_blank and column_names_in(value):
                columns[argument] = np.empty(0)
            elif wanted := _names_in(value, X, names):
                check_named(argument, wanted, names)
                named[argument] = wanted
                if set(wanted) <= set(own_names):
                    take = labels_of if argument == "y" else columns_of
                    columns[argument] = take(X, value if isinstance(value, str) else wanted)
    for part in sharing.allgather_objects(columns):
        columns = part | columns
    with ranks.together():
        if scattered := named.keys() - columns.keys():
            raise DataError(f"The columns that {min(scattered)} names must all be on one rank.")
    taken = {name for argument in named if argument != "timestamps" for name in named[argument]}
    features = without_columns(X, [name for name in own_names if name in taken])
    return GivenData(features, given._replace(**columns))


def _is_blank(X: Any) -> bool:
    """Return whether this is ``[]`` or the like, which a rank with no rows may pass for a frame."""
    return not X if isinstance(X, list | tuple) else getattr(X, "shape", None) == (0, 0)


def _names_in(value: Any, X: Any, names: list[str]) -> list[str] | None:
    """Return the columns that an argument names, unless it is a list with a text for each row.

    A list of different columns always names them, since a rank may have just as many rows.
    """
    if not isinstance(value, list | tuple):
        return column_names_in(value)
    if len(value) > len(names) or not (wanted := column_names_in(value)):
        return None
    n_rows = getattr(X, "shape", [None])[0]
    has_one_for_each_row = isinstance(n_rows, int) and n_rows == len(wanted)
    are_columns = len(set(wanted) & set(names)) == len(wanted)
    return wanted if are_columns or not has_one_for_each_row else None


def _check_index(X: Any, argument: str, value: Any) -> None:
    """Raise if pandas would pair the rows of `X` and `value` otherwise than their positions do."""
    is_pandas = libraries.is_pandas_series(value) or libraries.is_pandas_dataframe(value)
    if not (is_pandas and libraries.is_pandas_dataframe(X)) or len(X) != len(value):
        return
    ours, theirs = X.index, value.index
    if ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return
    if theirs.isin(ours).all() and ours.isin(theirs).all():
        raise DataError(
            f"{argument} has the index of X in another order, but rows are matched by position. "
            f"Pass {argument}.loc[X.index] to match them by index, or {argument}.to_numpy() if "
            "they are already in the right order."
        )

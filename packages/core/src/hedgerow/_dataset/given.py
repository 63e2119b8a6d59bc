"""The arguments that have a value for each row of `X`, each of which may name columns of `X`."""

from typing import Any, Final, NamedTuple

from narwhals import dependencies as libraries

from hedgerow._data.named_columns import check_named, columns_of, names_of, without_columns
from hedgerow._data.names import column_names_in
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


def query_column(X: Any, qid: Any) -> str | None:
    """Return the name of the column of `X` that `qid` means, if it means one."""
    if qid is None:
        return _USUAL_QUERY_NAME if _USUAL_QUERY_NAME in names_of(X) else None
    return qid if isinstance(qid, str) else None


def with_named_columns(
    X: Any, given: GivenLabels, ranks: Collective | None = None, data_split: str = "row"
) -> tuple[Any, GivenLabels]:
    """Return the features, and the arguments with columns of `X` in place of their names.

    A named column is no longer a feature, unless it only holds the timestamps. Under column split,
    the rank that has it sends it to the others. All ranks call this together.
    """
    ranks = ranks or SingleRank()
    sharing = ranks if data_split == "column" else SingleRank()
    own_names = names_of(X)
    names = list(dict.fromkeys(n for own in sharing.allgather_objects(own_names) for n in own))
    named, columns = {}, {}
    with ranks.together():
        for argument, value in given._asdict().items():
            _check_index(X, argument, value)
            if wanted := _names_in(value, X, names):
                check_named(argument, wanted, names)
                named[argument] = wanted
                if set(wanted) <= set(own_names):
                    columns[argument] = columns_of(X, value if isinstance(value, str) else wanted)
    for part in sharing.allgather_objects(columns):
        columns = part | columns
    with ranks.together():
        if scattered := named.keys() - columns.keys():
            raise DataError(f"The columns that {min(scattered)} names must all be on one rank.")
    taken = {name for argument in named if argument != "timestamps" for name in named[argument]}
    features = without_columns(X, [name for name in own_names if name in taken])
    return features, given._replace(**columns)


def _names_in(value: Any, X: Any, names: list[str]) -> list[str] | None:
    """Return the columns that an argument names. A list with a text for each row names none."""
    n_rows = getattr(X, "shape", [None])[0] if names and isinstance(value, list | tuple) else None
    if isinstance(value, list | tuple) and (
        len(value) > len(names) or (isinstance(n_rows, int) and len(value) == n_rows)
    ):
        return None
    return column_names_in(value)


def _check_index(X: Any, argument: str, value: Any) -> None:
    """Raise if pandas would pair the rows of `X` and `value` otherwise than their positions do."""
    is_pandas = libraries.is_pandas_series(value) or libraries.is_pandas_dataframe(value)
    if not (is_pandas and libraries.is_pandas_dataframe(X)) or len(X) != len(value):
        return
    if not X.index.equals(value.index) and value.index.isin(X.index).all():
        raise DataError(
            f"{argument} has the index of X in another order, but rows are matched by position. "
            f"Pass {argument}.loc[X.index] to match them by index, or {argument}.to_numpy() if "
            "they are already in the right order."
        )

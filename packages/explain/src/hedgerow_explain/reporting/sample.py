"""The rows that a report looks at: all that were given, or a random sample of very many."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final

import numpy as np

from hedgerow.interfaces import DataError, Features, Flags, Floats, SingleRank, Sums
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.toolkit import counted, shown
from hedgerow.toolkit.data import as_table
from hedgerow.toolkit.models import is_one_number, open_backend
from hedgerow.toolkit.scoring import (
    GivenLabels,
    Rows,
    read_queries,
    rows_to_score,
    with_named_columns,
)

from .encoded import EncodedModel

#: A sample has up to the most rows, and fewer if that would pass one of the limits below.
_LEAST_ROWS, _MOST_ROWS = 1_000, 200_000
_MOST_FEATURE_CELLS: Final = 20_000_000
_MOST_OUTPUT_CELLS: Final = 4_000_000
_MOST_WORK: Final = 1e9  #: in the unit of `EncodedModel.row_cost`


@dataclass(frozen=True)
class Sample:
    """Rows with the model's predictions for them, and with their labels if those were given."""

    model: EncodedModel
    n_given: int  #: the number of rows that the user gave
    X: Any  #: the rows that were read, as the user held them
    features: Features  #: (rows, places), without the rows that have no weight or no label
    margins: Floats | None  #: (rows, outputs), the user's `base_margin`
    rows: Rows | None  #: the labels, as metrics take them
    whole: Any  #: all the rows that were given

    def __len__(self) -> int:
        return int(self.features.shape[0])

    @property
    def is_whole(self) -> bool:
        """Whether all the given rows were read."""
        return self.X is self.whole

    @cached_property
    def outputs(self) -> Floats:
        """The (rows, outputs) values or probabilities."""
        return self.model.outputs(self.features, self.margins)

    @cached_property
    def row_weights(self) -> Floats:
        """Each row's weight, which is the mean over its targets if they have their own."""
        weights = None if self.rows is None else self.rows.weights
        return np.ones(len(self)) if weights is None else weights.mean(axis=1, dtype=np.float64)

    def column(self, place: int) -> Floats:
        """Return one feature's values, with NaN for missing ones."""
        values = self._by_column[:, [place]]
        return np.asarray(values.toarray() if is_sparse(values) else values, np.float64)[:, 0]

    def dense(self, rows: Any) -> Floats:
        """Return a copy of some rows' features."""
        some = self.features[rows]
        return np.array(some.toarray() if is_sparse(some) else some, np.float64)

    def typical_rows(self, count: int) -> Sums:
        """Return up to so many rows, spread evenly from the lowest prediction to the highest."""
        count = min(count, len(self))
        return self._by_prediction[(2 * np.arange(count) + 1) * len(self) // (2 * count)]

    @cached_property
    def _by_prediction(self) -> Sums:
        return self.outputs[:, self.outputs.std(axis=0).argmax()].argsort(kind="stable")

    @cached_property
    def _by_column(self) -> Features:
        return self.features.tocsc() if is_sparse(self.features) else self.features


def read_sample(model: EncodedModel, X: Any, given: GivenLabels) -> Sample:
    """Return the rows to report on, or raise if they are none or do not suit the model."""
    X = [X] if isinstance(X, dict) and not is_sparse(X) else X
    n_given = len(X) if isinstance(X, list | tuple) else as_table(X).n_rows
    if n_given == 0:
        raise DataError("X has no rows. Leave it out for a report on the model alone.")
    if n_given <= (most := _most_rows(model, X)):
        return _read(model, X, given)

    # This also checks the order of pandas' indexes, which a sample would no longer show.
    whole, columns = _apart(model, X, given)
    chosen = _drawn(columns.qid, n_given, most)
    some = GivenLabels(*(_of_chosen(own, chosen, name) for name, own in given._asdict().items()))
    try:
        sample = _read(model, _of_chosen(X, chosen, "X"), some)
    except DataError as error:
        where = f"That is in a random sample of {chosen.sum():,} of the {n_given:,} rows."
        raise DataError(f"{error} {where}") from None
    return replace(sample, n_given=n_given, whole=whole)


def _apart(model: EncodedModel, X: Any, given: GivenLabels) -> tuple[Any, GivenLabels]:
    """Return what the model takes of `X`, and the arguments with columns in place of names."""
    inputs, given = with_named_columns(X, given)
    # A model with names passes over other columns by itself.
    return X if model.original.schema.names else inputs, given


def _read(model: EncodedModel, X: Any, given: GivenLabels) -> Sample:
    original, rows, (X, given) = model.original, None, _apart(model, X, given)
    features, offsets = original.encode_with_offsets(X, given.base_margin)
    n_rows = features.shape[0]
    features = (features.tocsr() if is_sparse(features) else features)[:, model.used]
    margins = None if offsets is None else offsets + original.replaced_margin
    if given.y is not None:
        backend = open_backend("cpu", original.n_jobs)
        rows = rows_to_score(original, backend, SingleRank(), given, n_rows)
        _check_labels_vary(model, rows)
        if rows.kept is not None:
            features, margins = features[rows.kept], None if margins is None else margins[rows.kept]
    return Sample(model, n_rows, X, features, margins, rows, whole=X)


def _check_labels_vary(model: EncodedModel, rows: Rows) -> None:
    targets, labels = model.original.targets, rows.labels
    remedy = "Give other rows too, or leave the labels out."
    if targets.task == "survival":
        if not labels.any():
            raise DataError(f"y has no event: every row is censored. {remedy}")
        return
    is_known = True if rows.weights is None else rows.weights > 0
    lowest = labels.min(axis=0, initial=np.inf, where=is_known)
    if (labels.max(axis=0, initial=-np.inf, where=is_known) > lowest).any():
        return
    found = "the same label in every row"
    if targets.classes is not None:
        only = int(labels[0, 0]) if targets.task == "binary" else labels[0].argmax()
        found = f"only one class, {shown(targets.classes.tolist()[only])}"
    raise DataError(f"y has {found}, so the model cannot be compared with a constant. {remedy}")


def _most_rows(model: EncodedModel, X: Any) -> int:
    width = X.nnz / X.shape[0] if is_sparse(X) else len(model.original.schema.features)
    limits = (
        _MOST_ROWS,
        _MOST_FEATURE_CELLS / max(width, 1),
        _MOST_OUTPUT_CELLS / len(model.plain.base_margin),
        _MOST_WORK / model.row_cost,
    )
    return max(_LEAST_ROWS, int(min(limits)))


def _drawn(qid: Any, n_rows: int, count: int) -> Flags:
    """Flag about `count` rows at random, with each query as a whole."""
    random, chosen = np.random.default_rng(0), np.zeros(n_rows, bool)
    if qid is None:
        chosen[random.choice(n_rows, count, replace=False)] = True
        return chosen
    queries: Any = read_queries(qid, n_rows, "data to evaluate").codes
    sizes = np.bincount(queries)
    order = random.permutation(len(sizes))
    return np.isin(queries, order[: sizes[order].cumsum().searchsorted(count) + 1])


def _of_chosen(data: Any, chosen: Flags, argument: str) -> Any:
    """Return the flagged rows of a table or an array. A name or a number stays as it is."""
    if data is None or isinstance(data, str) or is_one_number(data):
        return data
    is_list = isinstance(data, list | tuple)
    if (n_rows := data.shape[0] if hasattr(data, "shape") else len(data)) != len(chosen):
        if is_list and all(isinstance(name, str) for name in data):
            return data
        raise DataError(f"X has {len(chosen):,} rows, but {argument} has {counted(n_rows, 'row')}.")
    if is_list:
        return [data[at] for at in np.flatnonzero(chosen)]
    if is_sparse(data):
        return data.tocsr()[chosen]
    if hasattr(data, "iloc"):
        return data.iloc[chosen]
    return data.filter(chosen) if hasattr(data, "filter") else np.asanyarray(data)[chosen]

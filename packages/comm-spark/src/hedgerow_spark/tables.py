"""Turning Spark's Arrow batches into the tables that the core takes, on an executor."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hedgerow.interfaces import Batches, DataError

#: The most cells of a dense table that are made at once.
_BATCH_CELLS: Final = 2**21


class Field(NamedTuple):
    """One column of the user's frame."""

    name: str
    key: str  #: its name in the Arrow batches
    places: int | None  #: the length of its vectors, or None if it holds plain values


@dataclass
class TableReader:
    """Makes one argument of `fit` or `predict` from the columns of a batch."""

    fields: list[Field]
    is_flat: bool = False
    is_matrix: bool = False  #: whether the only field is a vector, whose places get no names
    is_sparse: bool = False  #: whether that matrix is sparse
    kept: slice | None = None  #: the columns that this rank has, under column split

    @property
    def width(self) -> int:
        return sum(field.places or 1 for field in self.fields)

    def pieces(self, batch: Any) -> Iterator[Any]:
        """Cut a batch into runs of rows whose tables have a bounded size."""
        step = len(batch) + 1 if self.is_sparse else max(64, _BATCH_CELLS // self.width)
        return (batch.slice(start, step) for start in range(0, len(batch) or 1, step))

    def read(self, batch: Any) -> Any:
        if self.is_matrix:
            matrix = _vectors(batch, self.fields[0])[:, self.kept or slice(None)]
            return matrix if self.is_sparse else matrix.toarray()
        columns = []
        for field in self.fields:
            places = enumerate(_vectors(batch, field).toarray("F").T) if field.places else ()
            named = [(f"{field.name}_{at}", values) for at, values in places]
            columns += named or [(field.name, batch[field.key])]
        names, arrays = zip(*columns[self.kept or slice(None)], strict=True)
        table = pa.table(list(arrays), names=names)
        # Unlike a column of Arrow, a series has a name.
        return table.to_pandas().iloc[:, 0] if self.is_flat and len(names) == 1 else table


class StowedTable(Batches):
    """A rank's share of one argument, in a file, since the core reads it more than once."""

    def __init__(self, reader: TableReader, file: IO[bytes]) -> None:
        self._reader, self._file, self._starts = reader, file, list[int]()
        self.shape, self.n_bytes = (0, len(range(reader.width)[reader.kept or slice(None)])), 0

    def add(self, batch: Any) -> None:
        own = batch.select([field.key for field in self._reader.fields])
        self._starts.append(self._file.tell())
        pickle.dump(own, self._file, protocol=5)
        self.shape = self.shape[0] + len(own), self.shape[1]
        n_places = 0 if self._reader.is_sparse else sum(f.places or 0 for f in self._reader.fields)
        self.n_bytes += own.nbytes + 8 * len(own) * n_places

    def __iter__(self) -> Iterator[Any]:
        pieces = (piece for batch in self._batches() for piece in self._reader.pieces(batch))
        return map(self._reader.read, pieces)

    def joined(self) -> Any:
        return self._reader.read(pa.Table.from_batches(self._batches()))

    def _batches(self) -> Iterator[Any]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


def _vectors(batch: Any, field: Field) -> Any:
    """Return a column of `pyspark.ml` vectors as a CSR matrix. A null is a row of missing values.

    A sparse vector has a size and indices beside its values. A dense one has nulls for those.
    """
    column, width = batch[field.key], field.places or 0
    size, indices, values = (pc.struct_field(column, n) for n in ("size", "indices", "values"))
    lengths = np.asarray(pc.list_value_length(values).fill_null(0), np.int64)
    is_null, is_sparse = np.asarray(values.is_null()), np.asarray(indices.is_valid())
    if wrong := set(np.where(is_sparse, size.fill_null(0), lengths)[~is_null].tolist()) - {width}:
        raise DataError(
            f"The vectors of {field.name!r} must all have {width:,} places, not {min(wrong):,}."
        )
    starts = np.cumulative_sum(lengths, include_initial=True)
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    places[np.repeat(is_sparse, lengths)] = pc.list_flatten(indices)
    entries = np.array(pc.list_flatten(values))
    missing = sparse.csr_array(is_null[:, None]) @ sparse.csr_array(np.full((1, width), np.nan))
    return sparse.csr_array((entries, places, starts), shape=missing.shape) + missing

"""A rank's binned features, apart from any tree that grows on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final, Self

import numpy as np

from .arrays import ArrayOps
from .bins import Cuts
from .dtypes import Features, HostArray, Indices, Sums, is_sparse
from .predictors import PredictingBackend
from .rows import BinnedRows

_BLOCK_CELLS: Final = 2**20


@dataclass(frozen=True, eq=False)
class HostBins:
    """The bins that `Dataset.scan` found, dense or sparse. The arrays may be read-only."""

    shape: tuple[int, int]
    #: Whether they are a mapped file. It may be larger than memory, so read it in order.
    is_mapped: bool
    #: (rows, columns) unsigned. At least 256 bytes past its end may be read.
    by_row: HostArray | None = None
    by_column: HostArray | None = None  #: (columns, rows) the same
    #: Where each row's entries start, and each entry's column and bin. Any other cell is zero.
    entries: tuple[Sums, Indices, Indices] | None = None
    #: Given if the process would be killed for having the whole file in memory. Then read some tens
    #: of megabytes at a time, and call this in between: it unmaps what has been read.
    release_pages: Callable[[], None] | None = None


class BinnedTable(ABC):
    """The bins of some consecutive features. It never changes, so fits on any threads share it."""

    def __init__(self, shape: tuple[int, int], cuts: Cuts, first_feature: int) -> None:
        self.shape, self.cuts, self.first_feature = shape, cuts, first_feature

    @abstractmethod
    def bins(self, rows: Sums | slice) -> Any:
        """Return those rows' bins on the host: an array, or a ``csr_array`` of stored entries."""

    def bins_in_place(self, ops: ArrayOps, rows: Sums | slice) -> Any:
        """Optional: as `bins`, but dense bins that are on the device of `ops` may stay there."""
        return self.bins(rows)

    def new_rows(self, backend: "BinningBackend") -> BinnedRows:
        """Return the state for one fit's trees. A back end's own table must override this.

        This default is for the table of another back end, which it has `backend` bin again.
        """
        table = backend.bin_table(self.values(), self.shape, self.cuts, self.first_feature)
        return table.new_rows(backend)

    def values(self, rows: Sums | slice = slice(None)) -> Iterator[Features]:
        """Yield blocks of consecutive columns, whose values fall in the bins of those rows."""
        bins, stand_ins = self.bins(rows), self.cuts.stand_ins
        firsts = self.cuts.bins.offsets[self.first_feature :][: self.shape[1]]
        if is_sparse(bins):
            from scipy.sparse import csr_array

            entries = stand_ins[firsts[bins.indices] + bins.data]
            yield csr_array((entries, bins.indices, bins.indptr), bins.shape)
            return
        step = max(1, _BLOCK_CELLS // max(len(bins), 1))
        for start in range(0, self.shape[1], step):
            yield stand_ins[firsts[start : start + step] + bins[:, start : start + step]]

    def __reduce__(self) -> tuple[Any, ...]:
        return HostTable, (self.bins(slice(None)), self.cuts, self.first_feature)


class HostTable(BinnedTable):
    """A table of bins in a NumPy array or a SciPy matrix, which needs no back end."""

    def __init__(self, bins: Any, cuts: Cuts, first_feature: int) -> None:
        super().__init__(bins.shape, cuts, first_feature)
        self._bins = bins

    @classmethod
    def of(
        cls, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> Self:
        """Bin features that are on the host. The arguments are those of `bin_table`."""
        dtype = np.min_scalar_type(cuts.bins.sizes.max() - 1)
        columns: list[HostArray] = []
        for block in blocks:
            if is_sparse(block):
                entries = block.tocsc()
                runs = enumerate(np.split(entries.data, entries.indptr[1:-1]), first_feature)
                entries.data = np.concatenate([cuts.bins_of(*run) for run in runs]).astype(dtype)
                return cls(entries.tocsr(), cuts, first_feature)
            numbered = enumerate(block.T, first_feature + len(columns))
            columns += [cuts.bins_of(*column).astype(dtype) for column in numbered]
        return cls(np.array(columns, dtype).reshape(shape[::-1]).T, cuts, first_feature)

    def bins(self, rows: Sums | slice) -> Any:
        return self._bins[rows]


class BinningBackend(PredictingBackend):
    """The part of a `TreeBackend` that turns features into a table of bins on its device."""

    @abstractmethod
    def bin_table(
        self, blocks: Iterable[Features], shape: tuple[int, int], cuts: Cuts, first_feature: int
    ) -> BinnedTable:
        """Bin features once, for any number of fits, and keep none of their values.

        `blocks` are runs of consecutive columns that make up `shape`. Sparse data is one block.
        The first column has the global number `first_feature`.
        """

    def load_bins(self, bins: HostBins, cuts: Cuts, first_feature: int) -> BinnedTable | None:
        """Optional: take bins as they are. After None, `bin_table` gets a value for each bin."""
        return None

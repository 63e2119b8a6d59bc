"""A rank's rows as a fit holds them, with sums over all ranks' rows that no order can change."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Final, NoReturn, Self, TypeVar

import numpy as np

from hedgerow._data.columns import Column
from hedgerow._distributed.layout import Layout
from hedgerow.interfaces import (
    WORD,
    Array,
    BinnedTable,
    Collective,
    Cuts,
    DataError,
    Features,
    Flags,
    Floats,
    HostArray,
    LabelledRows,
    Reduction,
    SingleRank,
    Sums,
    Task,
    TreeBackend,
    Words,
)
from hedgerow.interfaces.dtypes import is_sparse
from hedgerow.interfaces.formulas import SPARE_WEIGHT_BITS, fixed_scale
from hedgerow.interfaces.numerics import draw, ordered_sum

from .binning import ColumnReader, Values
from .raw_columns import RawColumns
from .subsets import TableSubset

T = TypeVar("T")

#: The fields of `Rows` that are None, or a host array with an entry for each row.
TIES: Final = ("queries", "bounds", "groups", "times", "texts")


def sum_bits(n_rows: int) -> int:
    """Return the most bits that each of `n_rows` terms may have in a 64-bit sum."""
    return 63 - n_rows.bit_length()


@dataclass(frozen=True)
class Rows:
    """One rank's part of a training or evaluation set: its labels, its weights and its bins.

    Objectives and metrics see it as `LabelledRows`. Its sums are taken in fixed point.
    """

    ops: TreeBackend
    collective: Collective
    labels: Array
    weights: Array | None
    first_row: int  #: the global number of this rank's first row
    n_rows: int  #: on all ranks
    output_weights: Floats | None = None
    #: The ranks that hold these same rows. Each takes a part of them in a sum.
    peers: Collective = field(default_factory=SingleRank)
    queries: Sums | None = None
    bounds: Floats | None = None
    groups: Sums | None = None  #: numbered over all ranks, as the queries are
    times: Floats | None = None
    texts: Words | None = None  #: a digest of each row's free text, which its bins do not show
    task: Task = "regression"
    offsets: Array | None = None  #: (rows, outputs) float64: the user's `base_margin`
    kept: Array | None = None  #: a flag for each row that was given, if any was dropped
    table: BinnedTable | None = None
    source: Values | None = None  #: the user's table, which a `Dataset` has let go
    raw: RawColumns = field(default_factory=RawColumns)  #: for deriving features
    #: Gives this rank's encoded input columns on the host, for the rows that were given.
    given_values: Callable[[], Features] | None = None
    is_small: bool = False  #: whether even a `Dataset` of the table would have kept those
    #: What `prepared` has made. Copies with other weights share it, and those of other rows do not.
    made: dict[Any, Any] = field(default_factory=dict)
    _remembered: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def ranks(self) -> Collective:
        return self.peers if self.peers.size > 1 else self.collective

    def refuse(self, message: str) -> NoReturn:
        """Raise a `DataError` for a fault that every rank has found."""
        with self.ranks.together():
            raise DataError(message)

    def prepared(self, make: Callable[[LabelledRows], T]) -> T:
        if make not in self.made:
            self.made[make] = make(self)
        return self.made[make]  # type: ignore[no-any-return]

    def remembered(self, find: Callable[["Rows"], T]) -> T:
        """Do as `prepared` does, for what rests on the weights or on changed labels too."""
        # Not a `cached_property`: in Python 3.11 its lock would deadlock ranks that are threads.
        if find not in self._remembered:
            self._remembered[find] = find(self)
        return self._remembered[find]  # type: ignore[no-any-return]

    @property
    def numbers(self) -> Sums:
        """The global number of each of this rank's rows."""
        return self.first_row + np.arange(len(self.labels))

    @property
    def ties(self) -> dict[str, Any]:
        """Those of `TIES` that these rows have, by name."""
        return {name: own for name in TIES if (own := getattr(self, name)) is not None}

    def with_texts(self, positions: list[int]) -> Self:
        """Return the rows with the digests of those open columns, of which a peer may have some."""
        if not any(self.peers.allgather_objects(positions)):
            return self
        digests = np.zeros(len(self.labels), WORD)
        for at in positions:
            digests += draw(self.raw.map(at, Column.checksums, WORD), at)
        return replace(self, texts=self.peers.allreduce(digests))

    def values(self, columns: list[int] | slice = slice(None)) -> HostArray:
        """Return some columns of these rows' `given_values`, as a dense array."""
        assert self.given_values is not None
        values: Any = self.given_values()
        if self.kept is not None:
            values = values[np.flatnonzero(self.ops.to_host(self.kept))]
        return np.asarray(values[:, columns].toarray() if is_sparse(values) else values[:, columns])

    def by_given_row(self, values: HostArray) -> HostArray:
        """Return an entry for each row that was given: these rows' own, and zero for any other."""
        if self.kept is None:
            return values
        spread = np.zeros(len(self.kept), values.dtype)
        spread[self.ops.to_host(self.kept)] = values
        return spread

    def read_values(self, layout: Layout) -> ColumnReader:
        """Open the user's table, which must still be the `source`, on all of a layout's ranks."""
        assert self.source is not None
        return ColumnReader(layout, self.source, self.kept, len(self.labels))

    def binned(self, layout: Layout, max_bin: int, like: Cuts | None = None) -> Self:
        """Return the rows with a `table`, binned by their own cuts or by the training set's."""
        if self.table is not None:
            return self
        reader = self.read_values(layout)
        cuts = reader.cuts_like(like) if like else reader.find_cuts(self.n_rows, max_bin)
        binned = replace(self, table=reader.bin(cuts))
        binned._remembered.update(self._remembered)
        return binned

    def bins(self, layout: Layout, max_bin: int, like: Cuts | None = None) -> BinnedTable:
        """Return the `table`, or make one for the moment if the fit has none, as under "approx"."""
        table = self.binned(layout, max_bin, like).table
        assert table is not None
        return table

    def subset(self, chosen: Flags) -> Self:
        """Return the flagged rows, which all ranks number afresh."""
        ops, places = self.ops, np.flatnonzero(chosen)

        def taken(array: Array | None) -> Array:
            return None if array is None else ops.xp.take(array, ops.to_device(places), axis=0)

        counts = self.collective.allgather_objects(len(places))
        kept = np.ones(len(chosen), bool) if self.kept is None else ops.to_host(self.kept).copy()
        kept[kept] = chosen
        return replace(
            self,
            labels=taken(self.labels),
            weights=taken(self.weights),
            offsets=taken(self.offsets),
            first_row=sum(counts[: self.collective.rank]),
            n_rows=sum(counts),
            kept=ops.to_device(kept),
            table=self.table and TableSubset(self.table, places),
            made={},
            **{name: own[places] for name, own in self.ties.items()},
        )

    def sample(self, key: int, limits: Words) -> Array:
        """Return `TreeBackend.sample_rows` of these rows, with each query drawn as a whole."""
        ops = self.ops
        if self.queries is None:
            return ops.sample_rows(key, self.first_row, len(self.labels), limits)
        by_query = ops.sample_rows(key, 0, int(self.queries.max(initial=0)) + 1, limits)
        return ops.xp.take(by_query, ops.to_device(self.queries), axis=0)

    def reweighted(self, factors: Array | None) -> Self:
        """Return the rows with their weights times `factors`, (rows, 1) or (rows, outputs)."""
        xp = self.ops.xp
        if factors is None:
            return self
        if self.weights is None:
            return replace(self, weights=xp.astype(factors, xp.float32, copy=False))

        def multiply(weights: Array, some: Array) -> Array:
            product = xp.astype(weights, xp.float64) * xp.astype(some, xp.float64)
            return xp.astype(product, xp.float32)

        return replace(self, weights=self.ops.map_rows(multiply, self.weights, factors))

    def alone(self) -> Self:
        """Return this rank's rows as if there were no others, with their numbers for sampling."""
        return replace(self, collective=SingleRank(), n_rows=len(self.labels), made={})

    def of_outputs(self, outputs: slice) -> Self:
        xp, weights = self.ops.xp, self.weights
        if weights is not None and weights.shape[1] > 1:
            weights = xp.ascontiguousarray(weights[:, outputs])
        labels = xp.ascontiguousarray(self.labels[:, outputs])
        return replace(self, labels=labels, weights=weights, output_weights=None)

    def part(self, array: Array) -> Array:
        """Return the rows of an array, or of None, that this rank takes in a sum."""
        if array is None or self.peers.size == 1:
            return array
        n_rows, rank, size = array.shape[0], self.peers.rank, self.peers.size
        return array[n_rows * rank // size : n_rows * (rank + 1) // size]

    def own_part(self) -> Self:
        """Return this rank's `part` of the rows, as if its peers held only the other parts."""
        first_row = self.n_rows * self.peers.rank // self.peers.size
        labels, weights = self.part(self.labels), self.part(self.weights)
        own = replace(self, labels=labels, weights=weights, first_row=first_row)
        return replace(own, collective=self.peers, peers=SingleRank())

    def combined(self, own: Array, reduction: Reduction = "sum") -> Array:
        """Return the sum or maximum over all ranks of what each found in its `part`."""
        return self.peers.allreduce(self.collective.allreduce(own, reduction), reduction)

    def magnitudes(self, values: Array) -> Floats:
        return np.asarray(self.combined(self.ops.magnitudes(self.part(values)), "max"))

    def column_sums(self, values: Array) -> Floats:
        """Return each column's sum over all ranks, or infinity if a value is not finite."""
        return self._sums_of_part(self.part(values))

    def column_means(self, function: Callable[..., Array], *arrays: Array) -> Floats:
        sums, weights = self._weighted_sums(function, *arrays)
        means: Floats = sums / np.where(weights > 0, weights, 1.0)
        return means

    def mean(self, function: Callable[..., Array], *arrays: Array) -> float:
        sums, weights = self._weighted_sums(function, *arrays)
        if self.output_weights is not None:
            sums = np.where(self.output_weights > 0, sums, 0.0) * self.output_weights
            weights = weights * self.output_weights
        return float(ordered_sum(sums) / ordered_sum(weights)) if weights.any() else np.nan

    @property
    def total_weights(self) -> Floats:
        """The sum of each column of the weights over all ranks."""
        return self.remembered(_total_weights)

    def _weighted_sums(
        self, function: Callable[..., Array], *arrays: Array
    ) -> tuple[Floats, Floats]:
        xp = self.ops.xp

        def weighted(labels: Array, weights: Array | None, *others: Array) -> Array:
            values = function(*(xp.astype(a, xp.float64, copy=False) for a in (labels, *others)))
            return values if weights is None else values * xp.astype(weights, xp.float64)

        parts = map(self.part, (self.labels, self.weights, *arrays))
        sums = self._sums_of_part(self.ops.map_rows(weighted, *parts))
        return sums, np.broadcast_to(self.total_weights, sums.shape)

    def _sums_of_part(self, values: Array) -> Floats:
        magnitudes = self.combined(self.ops.magnitudes(values), "max")
        if not np.isfinite(magnitudes).all():
            return np.full(len(magnitudes), np.inf)
        scales = fixed_scale(magnitudes, sum_bits(self.n_rows))
        return np.asarray(self.combined(self.ops.fixed_sums(values, scales))[0] / scales)


def _total_weights(rows: Rows) -> Floats:
    return (
        np.array([float(rows.n_rows)]) if rows.weights is None else rows.column_sums(rows.weights)
    )


def whole_weights(rows: Rows, weights: Array) -> Array:
    """Round the weights up to int64, on a scale where a sum times any number of bins still fits."""
    xp = rows.ops.xp
    scales = fixed_scale(rows.magnitudes(weights), sum_bits(rows.n_rows) - SPARE_WEIGHT_BITS)
    return xp.astype(xp.ceil(xp.astype(weights, xp.float64) * rows.ops.to_device(scales)), xp.int64)

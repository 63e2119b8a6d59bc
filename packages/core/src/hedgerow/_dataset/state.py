"""What a data set holds, and how it gets from the user's table to bins and to a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Final, Self

import numpy as np

from hedgerow._data import (
    Schema,
    Table,
    Targets,
    agree_targets,
    labels_to_agree_on,
    on_host,
    table_on,
)
from hedgerow._data.censoring import holds_bounds
from hedgerow._data.targets import read_labels
from hedgerow._distributed.layout import Layout
from hedgerow._objectives import Average
from hedgerow._params.config import EstimatorType
from hedgerow.interfaces import (
    BinnedTable,
    Collective,
    Cuts,
    DataError,
    Features,
    Flags,
    HostArray,
    Reduction,
    SingleRank,
    Sums,
    TreeBackend,
)
from hedgerow.interfaces.dtypes import is_sparse

from .binning import Values
from .given import GivenLabels
from .loading import LabelLoader
from .memory_budget import check_memory
from .raw_columns import RawColumns
from .rows import Rows
from .settings import TableSettings
from .stored import StoredTable
from .subsets import TableSubset

#: A data set of at most this many cells keeps its values beside its bins.
SMALL_CELLS: Final = 2**22

#: Arithmetic between columns makes a sparse table dense, so it is for at most this many.
MOST_COLUMNS: Final = 1000


@dataclass(frozen=True)
class DatasetState:
    """One rank's part of a data set. It has either its `source` or its `table`."""

    ranks: Collective
    data_split: str
    columns: range  #: the global numbers of this rank's
    schema: Schema
    given: GivenLabels
    n_given: int | None  #: this rank's rows of X, if it has any columns
    source: Table | None

    table: BinnedTable | None = None
    #: Each given row's place in the table, if any was dropped for having no weight.
    table_rows: Sums | None = None
    taken: Sums | None = None  #: the given rows that a subset has
    #: The error that ``unknown_category="error"`` raises, if the table had such categories.
    unknown_categories: str | None = None
    #: The dates and open texts of all given rows. Each fit derives its own features from them.
    raw: RawColumns = field(default_factory=RawColumns)
    #: The encoded columns of all given rows, for arithmetic. Only a small table's are kept.
    values: Features | None = None

    @classmethod
    def read(
        cls,
        ops: TreeBackend,
        ranks: Collective,
        X: Any,
        given: GivenLabels,
        settings: TableSettings,
    ) -> Self:
        """Agree on the schema of a table, which is not binned yet."""
        with ranks.together():
            table = table_on(ops, X)
        schema, columns = settings.agree_schema(table, ranks)
        n_given = table.n_rows if columns else None
        return cls(ranks, settings.data_split, columns, schema, given, n_given, table)

    def read_alike(self, ops: TreeBackend, X: Any, given: GivenLabels) -> Self:
        """Return the state of another table, which will be read with this one's schema."""
        with self.ranks.together():
            table = table_on(ops, X if self.columns else [])
        n_given = table.n_rows if self.columns else None
        return type(self)(
            self.ranks, self.data_split, self.columns, self.schema, given, n_given, table
        )

    @property
    def n_rows(self) -> int:
        """This rank's, those without weight included."""
        return (self.n_given or 0) if self.taken is None else len(self.taken)

    def layout(self, backend: TreeBackend) -> Layout:
        return Layout.of(backend, self.ranks, self.data_split, self.columns)

    def warn_of_positions(self, warn: Callable[[str], None], estimator: str) -> None:
        """Warn if an evaluation set's columns can only be matched with the schema by position."""
        if self.source and self.columns:
            warning = self.schema.position_warning(self.source.names, estimator)
            if warning:
                warn(warning)

    def targets(self, backend: TreeBackend, estimator: EstimatorType, y: Any = None) -> Targets:
        """Agree on what the labels are. A subset has its parent's classes, or those of `y`."""
        layout, task, classifies = self.layout(backend), estimator.task, estimator.classifies
        if task == "survival":
            return Targets(task, None, True, 1)
        with layout.ranks.together():
            y = labels_to_agree_on(layout.backend, self.given.y if y is None else y, classifies)
        with layout.column_ranks.together():
            targets = agree_targets(y, classifies, layout.row_ranks)
            if task == "ranking":
                if targets.n_columns > 1:
                    raise DataError(f"y has {targets.n_columns} columns, but a row has one grade.")
                targets = replace(targets, task=task, flat=True)
        return layout.column_ranks.allgather_objects(targets)[0]

    def for_fit(self, loader: LabelLoader, name: str, unknown_category: str) -> Rows:
        """Return the rows with their labels read for one fit, and with their bins or source."""
        if isinstance(self.table, StoredTable):
            with self.ranks.together():
                check_memory(self.ranks, self.n_rows, loader.n_outputs)
        data, source = loader.load(name, self.given, self.n_given, self.taken), self.source
        if source is not None or self.values is not None:
            given_values = partial(self._given_values, loader.layout.backend)
            data = replace(data, given_values=given_values, is_small=self.is_small(self.n_given))
        with self.ranks.together():
            # Rows that are binned on a device, and derive nothing, need not leave it.
            needs_flags = data.kept is not None and (self.schema.raw_columns or source is None)
            flags = loader.layout.backend.to_host(data.kept) if needs_flags else None
            if self.schema.raw_columns:
                rows = np.arange(len(data.labels)) if flags is None else np.flatnonzero(flags)
                rows = rows if self.taken is None else self.taken[rows]
                data = replace(data, raw=replace(self._raw_columns(), rows=rows))
            if source is not None:
                return replace(data, source=Values(self.schema, source, unknown_category))
            if self.unknown_categories and unknown_category == "error":
                raise DataError(self.unknown_categories)
            return replace(data, table=self._table_of(flags))

    def is_small(self, n_rows: int | None) -> bool:
        """Return whether a table keeps its values if it has these rows here. All ranks call it."""
        reduction: Reduction = "max" if self.data_split == "column" else "sum"
        n_rows, width = (
            int(self.ranks.allreduce(np.array([n_rows or 0]), reduction)[0]),
            len(self.schema),
        )
        has_numbers = (
            width <= MOST_COLUMNS and sum(own.is_number for own in self.schema.columns) > 1
        )
        return has_numbers and n_rows * width <= SMALL_CELLS

    def binned(self, ops: TreeBackend, max_bin: int, parent: Self | None) -> Self:
        """Bin now for any later fit, by the cuts of any parent, and let the source go."""
        like = parent.table.cuts if parent and parent.table else None
        layout, data = self.rows_to_bin(ops, like)

        def bin_with(unknown_category: str) -> BinnedTable | None:
            assert self.source is not None
            source = Values(self.schema, self.source, unknown_category)
            return replace(data, source=source).binned(layout, max_bin, like).table

        try:
            table, unknown = bin_with("error"), None
        except DataError as error:
            # Any other fault is raised again.
            table, unknown = bin_with("missing"), str(error)
        kept = None if data.kept is None else ops.to_host(data.kept)
        keeps_values = self.is_small(self.n_given) if parent is None else parent.values is not None
        values = self._given_values(ops).copy() if keeps_values else None
        return replace(
            self.with_table(table, kept, unknown), raw=self._raw_columns(), values=values
        )

    def _given_values(self, ops: TreeBackend) -> Features:
        if self.source is None:
            assert self.values is not None
            return self.values if self.taken is None else self.values[self.taken]
        if not self.columns:
            return np.empty((0, 0))
        values = on_host(ops, self.schema.encode_inputs(self.source, "missing", self.columns))
        return values.tocsr() if is_sparse(values) else values

    def _raw_columns(self) -> RawColumns:
        if self.source is None:
            return self.raw
        return RawColumns([self.schema.raw_cells(self.source, self.columns)])

    def rows_to_bin(self, ops: TreeBackend, like: Cuts | None) -> tuple[Layout, Rows]:
        """Return the ranks that find cuts together, and the rows that get bins.

        Whatever the task, a row is dropped if each of its labels is NaN or has no weight.
        """
        layout = self.layout(ops)
        with self.ranks.together():
            y, flat = read_labels(self.given.y)
            is_numeric = set(y.survey()[0]) <= {"number", "empty"} and not holds_bounds(y)
            masks = self.given.y if is_numeric else np.zeros((y.n_rows, y.n_columns), np.float32)
        _, width = max(layout.ranks.allgather_objects((y.n_rows > 0, y.n_columns)))
        loader = LabelLoader(
            layout, Targets("regression", None, flat, width), Average("regression")
        )
        data = loader.load("data set", GivenLabels(masks, self.given.sample_weight), self.n_given)
        if self.data_split != "local" or like:
            return layout, data
        return replace(layout, row_ranks=SingleRank()), data.alone()

    def with_table(
        self, table: BinnedTable | None, kept: Flags | None, unknown: str | None
    ) -> Self:
        """Return the state with these bins, which are of the given rows that are `kept`, or all."""
        assert table is not None
        places = None if kept is None else np.where(kept, np.cumsum(kept) - 1, -1)
        binned = replace(self, source=None, table=table, table_rows=places)
        n_given = table.shape[0] if kept is None else len(kept)
        return replace(binned, n_given=n_given, unknown_categories=unknown)

    def _table_of(self, kept: HostArray | None) -> BinnedTable:
        assert self.table is not None
        if self.taken is None and kept is None:
            return self.table
        rows = np.arange(self.n_given or 0) if self.taken is None else self.taken
        rows = rows if kept is None else rows[kept]
        rows = rows if self.table_rows is None else self.table_rows[rows]
        if (rows < 0).any():
            raise DataError("The columns of y must be in the order of those of sample_weight.")
        is_whole = np.array_equal(rows, np.arange(self.table.shape[0]))
        return self.table if is_whole else TableSubset(self.table, rows)

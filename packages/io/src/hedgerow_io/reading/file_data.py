"""The features, targets and other columns that were read from a data file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Final, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow import shard
from hedgerow.interfaces import Batch, Collective, Flags
from hedgerow_io.reading.holding import filtered, runs_of
from hedgerow_io.reading.per_row import PerRow, check_filled

#: The names that a survival table's targets are given, whatever they are in the file.
TIME_AND_EVENT: Final = ["time", "event"]


@dataclass(frozen=True)
class FileData:
    """Rows that have their final types, with their columns taken apart by role."""

    features: Any  #: an Arrow table, or for LIBSVM a sparse matrix
    targets: pa.Table  #: no columns if only features were asked for
    per_row: PerRow = field(default_factory=dict)
    categorical: tuple[str, ...] = ()  #: features that are categories whatever their type
    has_classes: bool = False  #: whether the user declared the target categorical
    kept: Flags | None = None  #: a flag for each row of the files, if some had no label
    carried: dict[str, pa.ChunkedArray] = field(default_factory=dict)  #: the columns of `keep`
    date_orders: dict[str, str] = field(default_factory=dict)  #: as `CellReader` found them

    @property
    def n_rows(self) -> int:
        """The number of rows. Under column split there may be no features to count them by."""
        return int((self.targets if self.targets.num_columns else self.features).shape[0])

    @property
    def arguments(self) -> dict[str, Any]:
        """The columns of `per_row`, as keyword arguments of `fit`."""
        return {
            name: table if name == "base_margin" or table.num_columns > 1 else table.column(0)
            for name, table in self.per_row.items()
        }

    @property
    def by_argument(self) -> dict[str, Any]:
        """The features, the targets and the `arguments`, by their names in `fit`."""
        return {"X": self.features, "y": self.targets, **self.arguments}

    def without_ties(self) -> Self:
        """Return the rows without their groups and times, which serve only to hold rows out."""
        needed = [name for name in self.per_row if name not in ("groups", "timestamps")]
        return replace(self, per_row={name: self.per_row[name] for name in needed})

    def usable(self, folder: Path | None) -> Self:
        """Drop the rows whose targets are all missing, and check the others' `per_row` columns."""
        if not self.targets.num_columns or not self.n_rows:
            check_filled(self.per_row)
            return self
        absent = (pc.is_null(column, nan_is_null=True) for column in self.targets.columns)
        keep = pc.invert(reduce(pc.and_, absent)).to_numpy()
        check_filled(self.per_row, keep)
        return self if keep.all() else replace(self.rows(keep, folder), kept=keep)

    def rows(self, keep: Flags, folder: Path | None) -> Self:
        """Return the flagged rows. `folder` is for a temporary file, if they are many."""
        return self._each_table(
            lambda own: filtered(own, keep, folder) if isinstance(own, pa.Table) else own[keep]
        )

    def share(self, ranks: Collective, by: str) -> Self:
        """Return this rank's rows, or if `by` is "column" its features."""
        if ranks.size == 1:
            return self
        if by == "column":
            return replace(self, features=shard(self.features, ranks.rank, ranks.size, by))
        return self._each_table(lambda own: shard(own, ranks.rank, ranks.size))

    def batches(self, origin: str) -> Iterator[Batch]:
        """Yield the rows in batches, and one batch even if there are none."""
        # Sparse rows are few bytes, however many columns they have.
        width = self.targets.num_columns + getattr(self.features, "num_columns", 0)
        for run in runs_of(self.n_rows, width):
            yield self._each_table(lambda own, run=run: own[run]).batch(origin)

    def batch(self, origin: str) -> Batch:
        """Return all the rows as one batch of a source."""
        X = self.features if self.features.shape[1] else np.empty((self.n_rows, 0))
        return Batch(origin, X, {"y": self.targets, **self.arguments}, self.carried)

    def _each_table(self, take: Callable[..., Any]) -> Self:
        """Take the same rows of everything. An Arrow table without columns has none to take."""
        return replace(
            self,
            features=take(self.features) if self.features.shape[1] else self.features,
            targets=take(self.targets) if self.targets.num_columns else self.targets,
            per_row={name: take(own) for name, own in self.per_row.items()},
            carried={name: take(own) for name, own in self.carried.items()},
        )

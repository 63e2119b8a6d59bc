"""The features, targets and other columns that were read from a data file."""

from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hedgerow._dataset.given import GivenLabels
from hedgerow._words import counted
from hedgerow.interfaces import DataError, Flags
from hedgerow_io.messages import note
from hedgerow_io.reading.holding import filtered
from hedgerow_io.reading.per_row import PerRow, check_filled

#: The names that a survival table's targets are given, whatever they are in the file.
TIME_AND_EVENT: Final = ["time", "event"]


@dataclass(frozen=True)
class FileData:
    features: pa.Table | sparse.csr_matrix
    targets: pa.Table  # no columns if only features were asked for
    per_row: PerRow = field(default_factory=dict)
    categorical: tuple[str, ...] = ()  # features that are categories whatever their type
    has_classes: bool = False  # whether the user declared the target categorical
    kept: Flags | None = None  # a flag for each row of the files, if some had no label
    carried: tuple[tuple[str, pa.ChunkedArray], ...] = ()  # the columns of --keep, by name

    @property
    def arguments(self) -> dict[str, Any]:
        """The columns of `per_row`, as keyword arguments of `fit`."""
        return {
            name: table if name == "base_margin" else table.column(0)
            for name, table in self.per_row.items()
        }

    @property
    def given(self) -> GivenLabels:
        """The targets together with the `arguments`."""
        return GivenLabels(self.targets, **self.arguments)

    def without_ties(self) -> "FileData":
        """Return the rows without their groups and times, which serve only to hold rows out."""
        needed = [name for name in self.per_row if name not in ("groups", "timestamps")]
        return replace(self, per_row={name: self.per_row[name] for name in needed})

    def scored_by(self, model: Any, metrics: list[str] | None = None) -> dict[str, float]:
        arguments = self.without_ties().arguments
        return dict(model.evaluate(self.features, self.targets, metrics=metrics, **arguments))

    def labelled(self, folder: Path | None) -> "FileData":
        """Drop the rows that have no label, since they can neither train nor test a model."""
        if not self.targets.num_rows:
            raise DataError("There are no data rows.")
        absent = (pc.is_null(column, nan_is_null=True) for column in self.targets.columns)
        keep = pc.invert(reduce(pc.and_, absent)).to_numpy()
        check_filled(self.per_row, keep)
        if keep.all():
            return self
        if not keep.any():
            raise DataError("No row has a value for the target.")
        note(f"Left out {counted(len(keep) - keep.sum(), 'row')} with no value for the target.")
        return replace(self.rows(keep, folder), kept=keep)

    def rows(self, keep: Flags, folder: Path | None) -> "FileData":
        is_sparse = sparse.issparse(self.features)
        return replace(
            self,
            features=self.features[keep] if is_sparse else filtered(self.features, keep, folder),
            targets=filtered(self.targets, keep, folder),
            per_row={name: filtered(own, keep, folder) for name, own in self.per_row.items()},
        )

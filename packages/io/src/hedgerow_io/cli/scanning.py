"""From the tables that were read to data sets whose bins lie in a file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from hedgerow import Dataset
from hedgerow.interfaces import Batch, Collective, Source
from hedgerow.interfaces.sources import Needed
from hedgerow.toolkit.data import Scratch
from hedgerow_io.locations import DataFiles
from hedgerow_io.reading import holding
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.options import ReadOptions


@dataclass(frozen=True)
class Origin:
    """The files of a table and how they were read, by which a cache knows it."""

    label: str
    address: object
    stamp: object
    cache: Path | None
    keeps_bins: bool = True  #: if not, `cache` is only the folder for working files

    @classmethod
    def of(cls, data: DataFiles, options: ReadOptions, *settings: object) -> Self:
        """Note the files' state before they are read, so that a change makes the cache stale."""
        address = data.address, replace(options, cache=None), settings
        return cls(data.label, address, data.stamp() if options.cache else (), options.cache)

    def uncached(self) -> Self:
        """Return the origin for a scan whose bins must not replace those in the cache."""
        return replace(self, keeps_bins=False)

    def is_scanned(self, table: FileData) -> bool:
        """Return whether the table is binned in batches, as it is if it is large or cached."""
        is_large = (
            isinstance(table.features, pa.Table) and table.features.nbytes > holding.HELD_BYTES
        )
        return is_large or (self.keeps_bins and self.cache is not None)

    def scan(
        self, table: FileData, parameters: dict[str, Any], ranks: Collective, like: Dataset | None
    ) -> Dataset:
        """Return the table as a data set with the bins that these parameters ask for."""
        settings = ("max_bin", "categorical_features", "text_features", "data_split", "backend")
        return Dataset.scan(
            _Rows(table, self),
            None,
            cache=self.cache if self.cache and self.keeps_bins else Scratch(self.cache),
            like=like,
            communicator=ranks,
            **{name: parameters[name] for name in settings},
        )


class _Rows(Source):
    """A table that the command has read, as a source."""

    applies_roles = True

    def __init__(self, table: FileData, origin: Origin) -> None:
        self._table = table
        self.label, self.address, self.stamp = origin.label, origin.address, origin.stamp

    @property
    def n_rows(self) -> int:
        return self._table.n_rows

    def batches(self, needed: Needed) -> Iterator[Batch]:
        return self._table.batches(self.label)

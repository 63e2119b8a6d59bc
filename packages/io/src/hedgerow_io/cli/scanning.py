"""From the tables that were read to data sets whose bins lie in a file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hedgerow import Dataset
from hedgerow._dataset.scanning.scan import Scratch
from hedgerow._dataset.scanning.sources import Batch, Needed, Source
from hedgerow.interfaces import Collective
from hedgerow_io.reading import holding
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.folders import DataFiles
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
        """Before the files are read, so that a change meanwhile makes the cache stale."""
        address = Path(data.label).absolute(), replace(options, cache=None), settings
        return cls(data.label, address, data.stamp if options.cache else (), options.cache)

    def uncached(self) -> Self:
        """Return the origin for a scan whose bins must not replace those in the cache."""
        return replace(self, keeps_bins=False)

    def is_scanned(self, table: FileData) -> bool:
        is_large = (
            isinstance(table.features, pa.Table) and table.features.nbytes > holding.HELD_BYTES
        )
        return is_large or (self.keeps_bins and self.cache is not None)

    def scan(
        self, table: FileData, estimator: Any, ranks: Collective, like: Dataset | None
    ) -> Dataset:
        settings = ("max_bin", "categorical_features", "data_split", "backend")
        return Dataset.scan(
            _Rows(table, self),
            None,
            cache=self.cache if self.cache and self.keeps_bins else Scratch(self.cache),
            like=like,
            communicator=ranks,
            **{name: getattr(estimator, name) for name in settings},
        )


class _Rows(Source):
    def __init__(self, table: FileData, origin: Origin) -> None:
        self._table, self.n_rows = table, table.targets.num_rows
        self.label, self.address, self.stamp = origin.label, origin.address, origin.stamp

    def batches(self, needed: Needed) -> Iterator[Batch]:
        X, y, labels = self._table.features, self._table.targets, self._table.given
        for run in holding.runs_of(len(y), y.num_columns + getattr(X, "num_columns", 0)):
            own = X[run] if X.shape[1] else np.empty((len(y[run]), 0))
            yield Batch(
                self.label, own, tuple(part if part is None else part[run] for part in labels)
            )

"""Data files and PyArrow datasets as sources for `Dataset.scan` and `predict_batches`."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import pyarrow as pa

from hedgerow.interfaces import Batch, Collective, DataError, Source, SourceRequest
from hedgerow.interfaces.sources import Needed, batch_rows
from hedgerow_io.locations import DataFiles, Location
from hedgerow_io.messages import HELD_NOTES, errors_naming, setting
from hedgerow_io.reading.conforming import ForModel, with_markers_of
from hedgerow_io.reading.conversion import Conversion
from hedgerow_io.reading.file_data import FileData
from hedgerow_io.reading.formats import is_stored_parquet
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.options import ReadOptions, texts_of
from hedgerow_io.reading.parquet import ParquetFiles
from hedgerow_io.reading.purpose import Purpose, is_among
from hedgerow_io.reading.text import FILE_STARTS, markers_to_remember
from hedgerow_io.reading.training import ForTraining
from hedgerow_io.reading.typed import Typed, index_columns
from hedgerow_io.reading.whole import read_whole


def requested_files(
    locations: Sequence[Location], keywords: Mapping[str, Any], request: SourceRequest
) -> Source:
    """Return the source for files that Python was given. `keywords` are those of `Files`."""
    keywords, schema = dict(keywords), request.schema
    numeric = texts_of(keywords.pop("numeric", ()))
    options = replace(ReadOptions.of_keywords(keywords), keep=request.keep, cache=request.folder)
    data = DataFiles.at(*locations)
    if request.targets is not None:
        return file_source(
            data, ForModel.predicting(schema, request.targets, options, request.roles)
        )
    purpose = ForTraining(
        roles=replace(request.roles, numeric=numeric),
        options=options if schema is None else with_markers_of(schema, options),
        schema=schema,
        categorical_features=request.categorical_features,
    )
    return file_source(data, purpose)


def file_source(data: DataFiles, purpose: Conversion) -> Source:
    """Return a source that reads Parquet straight from its files, and other formats whole."""
    if all(is_stored_parquet(file, purpose.options) for file in data.files):
        files = ParquetFiles.of(data, purpose)
        if not any(_holds_dates_as_text(field, purpose) for field in files.schema):
            return _StreamedFiles(data, purpose, files)
    return _HeldFiles(data, purpose)


def _holds_dates_as_text(field: pa.Field, purpose: Purpose) -> bool:
    """Return whether a column needs all its cells at once, to tell the order of day and month."""
    if field.type != pa.large_string():
        return False
    feature = purpose.feature(field.name)
    is_dated = feature is not None and feature.kind in ("datetime", "utc_datetime")
    return is_dated or is_among(field.name, purpose.roles.timestamps)


class _FileSource(Source):
    """What all files have in common as a source: how a cache knows them, and ranks share them."""

    applies_roles = True

    def __init__(self, data: DataFiles, purpose: Conversion) -> None:
        self._data, self._purpose, self.label = data, purpose, data.label
        self.address = data.address, replace(purpose.options, cache=None), purpose.roles.numeric
        self.files = {file.identity(): file.name for file in data.files}
        self.missing_markers = markers_to_remember(purpose.options.missing)

    @abstractmethod
    def _digests(self) -> list[str]:
        """Return a digest of each file that is the same on every machine."""

    @abstractmethod
    def _keep_rows_of(self, ranks: Collective) -> None:
        """From now on give only this rank's share of the rows."""

    def share(self, ranks: Collective, by: str) -> Source:
        if ranks.size == 1:
            return self
        # Machines may each have other files under one name, so the content counts too.
        with ranks.together():
            own = list(zip((file.path for file in self._data.files), self._digests(), strict=True))
        lists = ranks.allgather_objects(own)
        with ranks.together():
            if any(other != own for other in lists):
                readers = Counter(file for other in lists for file in other)
                for path, _ in (file for file, count in readers.items() if count > 1):
                    raise DataError(
                        f"Several ranks would read {path}. Give every rank the same list of "
                        "files, which they then share out, or give each its own."
                    )
            elif by == "row":
                self._keep_rows_of(ranks)
            elif self.names is None:
                raise DataError("LIBSVM has no names by which to share columns. Split it by row.")
            else:
                self.is_common = True
        return self


class _StreamedFiles(_FileSource):
    """Parquet files, of which one batch is in memory at a time."""

    def __init__(self, data: DataFiles, purpose: Conversion, files: ParquetFiles) -> None:
        super().__init__(data, purpose)
        self._files, self._is_first_pass = files, True
        self.stamp = [(part.file.path, part.version, part.footer) for part in files.parts]
        # A table with no rows shows a misspelt name before any row is read.
        with errors_naming(data.label):
            self._no_rows = purpose.rows(Typed(files.schema.empty_table()), self._new_reader())

    @property
    def n_rows(self) -> int:
        return self._files.n_rows

    @property
    def names(self) -> list[str]:
        return list(self._no_rows.features.column_names)

    def batches(self, needed: Needed) -> Iterator[Batch]:
        purpose, reader, n_unlabelled = self._purpose, self._new_reader(), 0
        every = self._files.schema.names
        names = [name for name in every if purpose.uses(name)]
        if purpose.schema is None:  # Under column split, most features are other ranks'.
            names = [name for name in names if needed(name) or purpose.asks_for(name)]
        for file, first, table in self._files.tables(names):
            columns = dict.fromkeys(every, pa.nulls(len(table)))
            columns.update(zip(names, table.columns, strict=True))
            # The table with no rows has given the notes that each batch would repeat.
            with (
                errors_naming(file.name),
                setting(FILE_STARTS, [(-first, file.name)]),
                setting(HELD_NOTES, []),
            ):
                rows = purpose.rows(Typed(pa.table(columns)), reader).usable(purpose.options.cache)
            n_unlabelled += len(table) - rows.n_rows
            yield rows.batch(f"{file.name}, from row {first:,} on" if first else file.name)
        if not self.n_rows:
            yield self._no_rows.batch(self.label)
        if self._is_first_pass:
            reader.note_losses(n_unlabelled)
        self._is_first_pass = False

    def _new_reader(self) -> CellReader:
        return CellReader(self._purpose.options, self._purpose.options.decimal)

    def _digests(self) -> list[str]:
        return [part.footer for part in self._files.parts]

    def _keep_rows_of(self, ranks: Collective) -> None:
        start, stop = (self.n_rows * (ranks.rank + end) // ranks.size for end in (0, 1))
        self._files = self._files.rows(start, stop)


class _HeldFiles(_FileSource):
    """Files whose types depend on all their cells. They are read once, unless a cache has them."""

    def __init__(self, data: DataFiles, purpose: Conversion) -> None:
        super().__init__(data, purpose)
        self.stamp = data.stamp()

    @cached_property
    def _rows(self) -> FileData:
        return read_whole(self._data, self._purpose)

    @property
    def n_rows(self) -> int:
        return self._rows.n_rows

    @property
    def date_orders(self) -> dict[str, str]:
        return self._rows.date_orders

    @property
    def names(self) -> list[str] | None:
        return getattr(self._rows.features, "column_names", None)

    def batches(self, needed: Needed) -> Iterator[Batch]:
        return self._rows.batches(self.label)

    def _digests(self) -> list[str]:
        digests = []
        for file in self._data.files:
            if file.system is None:
                raise DataError(f"Several ranks cannot scan the pipe {file.name}. Name a file.")
            digest = sha256()
            with file.open() as opened:
                while block := opened.read(2**20):
                    digest.update(block)
            digests.append(digest.hexdigest())
        return digests

    def _keep_rows_of(self, ranks: Collective) -> None:
        self._rows = self._rows.share(ranks, "row")


class ArrowDataset(Source):
    """A PyArrow dataset, with its own filter and types."""

    label = "the PyArrow dataset"

    def __init__(self, dataset: Any, request: SourceRequest) -> None:
        asked = {*request.keep, *request.categorical_features}
        asked.update(*vars(request.roles).values(), (request.schema and request.schema.names) or ())
        index = set(index_columns(dataset.schema)) - asked
        self._dataset = dataset
        self._names = [name for name in dataset.schema.names if name not in index]

    def batches(self, needed: Needed) -> Iterator[Batch]:
        batches = self._dataset.to_batches(
            columns=self._names,
            batch_size=batch_rows(len(self._names)),
            batch_readahead=1,
            fragment_readahead=1,
        )
        for number, batch in enumerate(batches):
            yield Batch(f"batch {number} of {self.label}", pa.Table.from_batches([batch]))

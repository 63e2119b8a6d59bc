"""The steps of a scan, which all ranks take together."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any, Final, NamedTuple

import numpy as np

from hedgerow import _registry
from hedgerow._data import Schema
from hedgerow._data.columns import Column
from hedgerow._data.frames import ColumnTable
from hedgerow._data.schema_json import schema_to_json
from hedgerow._data.sources import built_in_source
from hedgerow._dataset.array_file import ArrayFile
from hedgerow._dataset.cuts import find_cuts, with_missing_bins
from hedgerow._dataset.given import GivenLabels
from hedgerow._dataset.memory_budget import check_disk, check_memory, memory_left
from hedgerow._dataset.raw_columns import RawColumns, store_batch
from hedgerow._dataset.settings import TableSettings
from hedgerow._dataset.state import DatasetState
from hedgerow._dataset.stored import Extent, StoredTable
from hedgerow._distributed.layout import Layout
from hedgerow._files import writing_in
from hedgerow._params.execution import open_backend
from hedgerow._progress import LOG, counted_phase, phase
from hedgerow.interfaces import (
    Collective,
    Cuts,
    DataError,
    Features,
    Flags,
    HostArray,
    ParameterError,
    PluginError,
    Source,
    SourceRequest,
    TreeBackend,
)
from hedgerow.interfaces.tables import HostTable

from .cache import CacheFile, Content, digest, remove_abandoned_drafts
from .findings import Findings
from .launched import Launched
from .passes import Passes
from .roles import roles_from
from .spill import Spill
from .survey import KnownFeatures, NewFeatures

#: How many times their size must be free for bins to stay in memory, where there is a choice. The
#: classes, and so the size of the gradients, are not known yet.
_ROOM_FOR_BINS: Final = 3

#: The name of `DatasetState.values` in a scan's file.
_VALUES: Final = "input values"


@dataclass(frozen=True)
class Scratch:
    """A value for `cache` that keeps the bins in a file which lasts as long as the data set."""

    folder: str | os.PathLike[str] | None = None
    #: Whether bins that leave room to spare stay in memory.
    is_last_resort: bool = False


class Scanned(NamedTuple):
    state: DatasetState
    declared_categories: dict[str, HostArray]
    files: frozenset[object]  #: the keys of `Source.files`


class Scan:
    """One scan. `like` is the data set whose columns and cuts it takes, if any.

    With `needs_values` it keeps the values beside the bins, as it does anyway for a small table.
    """

    def __init__(
        self,
        ops: TreeBackend,
        ranks: Collective,
        settings: TableSettings,
        like: DatasetState | None,
        needs_values: bool = False,
    ) -> None:
        self._keeps_values = needs_values or (like is not None and like.values is not None)
        self._ops, self._ranks, self._settings, self._like = ops, ranks, settings, like
        self._like_cuts = like.table.cuts if like and like.table else None
        self._split, self._by = like.data_split if like else settings.data_split, settings.by

    def run(
        self,
        given: Any,
        arguments: Mapping[str, Any],
        cache: Any,
        training_files: Collection[object] = (),
    ) -> Scanned:
        """Bin a source. `arguments` are those of `Dataset.scan` that name columns.

        `training_files` are the `Scanned.files` of the parent, none of which may be read again.
        """
        ranks, is_cached = self._ranks, not isinstance(cache, Scratch | None)
        self._prefers_memory = isinstance(cache, Scratch) and cache.is_last_resort
        with ranks.together():
            self._roles, self._folder = roles_from(arguments), _folder_of(cache)
            self._is_flat = isinstance(arguments.get("target"), str)
            source = _registry.source_for(given, self._request()) or built_in_source(given)
            for file_id in source.files.keys() & set(training_files):
                raise DataError(
                    f"{source.files[file_id]} is also a file of the data set that like names, so "
                    "its rows are not held out. Move it out of that folder or pattern. To watch "
                    "the training rows, pass the training Dataset itself in eval_set."
                )
        self._source = source = self._own_share(source, is_cached)

        file = None
        if is_cached and source.stamp is not None:
            file, content = self._look_up(source.address, source.stamp)
            if content:
                return self._from_cache(content, {})
        with ExitStack() as stack:
            with ranks.together():
                self._check_known_size()
                passes = Passes(
                    source, self._roles, ranks, wanted=self._wanted_names(), is_flat=self._is_flat
                )
                spill = Spill(stack.enter_context(TemporaryFile(buffering=0, dir=self._folder)))
            features = self._features(passes, spill)
            with ranks.together(), writing_in(self._folder):
                labels = passes.survey(features, self._check_memory)
            schema, columns = self._schema(features)
            if is_cached and file is None:
                types = {role: _types(own) for role, own in labels.items()}
                stamp = (
                    passes.tally,
                    schema_to_json(schema),
                    sorted(schema.declared_orders.items()),
                    types,
                )
                file, content = self._look_up(passes.first_digests, stamp)
                if content:
                    return self._from_cache(content, passes.declared)
            state = self._state(schema, columns, labels)
            if self._like is None:
                self._keeps_values |= state.is_small(passes.tally.n_rows)
            found = self._findings(passes, features, spill, state, labels)
        return self._keep_bins(passes, found, columns, file)

    def _request(self) -> SourceRequest:
        """Return what a reader must know to give this rank's columns their types."""
        if (like := self._like) is not None:
            own = like.schema.columns[like.columns.start : like.columns.stop]
            schema = replace(like.schema, columns=own)
            return SourceRequest(self._roles, schema=schema, folder=self._folder)
        chosen: list[Any] = list(self._settings.categorical_features or ())
        if all(isinstance(flag, bool | np.bool_) for flag in chosen):
            chosen = np.flatnonzero(chosen).tolist()
        if self._by == "column":  # Positions then count the other ranks' columns too.
            chosen = [name for name in chosen if isinstance(name, str)]
        return SourceRequest(self._roles, categorical_features=tuple(chosen), folder=self._folder)

    def _own_share(self, source: Source, is_cached: bool) -> Source:
        kind = type(source).__name__, source.stamp is None, is_cached
        kinds = set(self._ranks.allgather_objects(kind))
        with self._ranks.together():
            if len(kinds) > 1:
                raise ParameterError(
                    "Give every rank the same kind of source, and all a cache or none."
                )
        return source.share(self._ranks, self._by)

    def _keep_bins(
        self, passes: Passes, found: Findings, columns: range, file: CacheFile | None
    ) -> Scanned:
        """Make the second pass, and put its bins in the cache, in a scratch file or in memory."""
        extent, stored = found.extent, list[Any]()

        def batches(arrays: ArrayFile) -> Iterator[Any]:
            def keep_raw(cells: dict[int, Column]) -> None:
                stored.append(store_batch(arrays, len(stored), cells))

            values = None
            if self._keeps_values:
                values = arrays.new(_VALUES, (passes.tally.n_rows, len(columns)), np.float64)
            return self._bins(passes.encoded(found, columns, keep_raw, values), extent)

        def fill(arrays: ArrayFile) -> dict[str, Any]:
            extent.write(batches(arrays), arrays.new)
            return found.store(arrays) | {"raw": stored}

        with self._ranks.together():
            n_outputs = found.labels["y"].n_columns if found.labels else 1
            self._check_memory(passes.tally.n_rows, n_outputs, extent.n_bytes)
            folder, left = self._folder, memory_left(self._ranks, passes.tally.n_rows, n_outputs)
            if self._prefers_memory and _ROOM_FOR_BINS * extent.n_bytes < left:
                folder = None
            if folder is not None:
                check_disk(folder, extent.n_bytes)
            # Half is for the copies of rows that a fit may hold out.
            releases = self._ranks.memory_limit is not None and 2 * extent.n_bytes > left
            if file:
                content = file.write(fill)
            else:
                with writing_in(self._folder), TemporaryFile(buffering=0, dir=self._folder) as own:
                    table = StoredTable.of(
                        extent, batches(arrays := ArrayFile(own)), folder, releases
                    )
                    beside = arrays.mapped()
        if file:
            return self._from_cache(content, passes.declared)
        return self._scanned(found, table, stored, beside, passes.declared)

    def _look_up(self, address: object, stamp: object) -> tuple[CacheFile, Content | None]:
        """Return the cache's file, and its content if it is fresh on every rank."""
        # The cuts rest on every rank's rows, so all ranks use their files or none does.
        ranks, like, cuts = self._ranks, self._like, self._like_cuts
        settings = self._settings._replace(data_split=self._split, backend="")
        roles = self._roles, self._is_flat
        address = address, settings, roles, ranks.rank, ranks.size, like is None
        if like and cuts:
            stamp = (
                stamp,
                schema_to_json(like.schema),
                like.columns,
                self._keeps_values,
                cuts.bins.offsets.tobytes(),
                cuts.upper_edges.tobytes(),
            )
        stamps = ranks.allgather_objects(digest(stamp))
        with ranks.together(), phase("Checking the cache"):
            assert self._folder is not None
            remove_abandoned_drafts(self._folder)
            file = CacheFile(self._folder, address, stamps)
            content = file.load()
        if not all(ranks.allgather_objects(content is not None)):
            return file, None
        LOG.info("Reusing the bins in %s", file.path)
        return file, content

    def _check_known_size(self) -> None:
        n_rows, names = self._source.n_rows, self._source.names
        if n_rows is None or names is None:
            return
        n_cells = n_rows * len(self._wanted_names() or self._roles.features_among(names))
        n_cells //= self._ranks.size if self._source.is_common and not self._like else 1
        self._check_memory(n_rows, max(len(self._roles.target), 1), 2 * n_cells)
        # The spill has four bytes for each cell, or more. It is gone before the bins are written.
        check_disk(self._folder, n_cells * (4 if not self._like else 2 * bool(self._folder)))

    def _check_memory(self, n_rows: int, n_outputs: int, bin_bytes: int) -> None:
        check_memory(self._ranks, n_rows, n_outputs, 0 if self._folder else bin_bytes)

    def _wanted_names(self) -> list[str] | None:
        if self._like is None or self._like.schema.names is None:
            return None
        return [self._like.schema.names[at] for at in self._like.columns]

    def _features(self, passes: Passes, spill: Spill) -> NewFeatures | KnownFeatures:
        if self._like is not None:
            return KnownFeatures(self._like.schema, self._like.columns)
        chosen, texts = (
            passes.own_columns(name, getattr(self._settings, name), self._by)
            for name in ("categorical_features", "text_features")
        )
        return NewFeatures(spill, chosen, texts)

    def _schema(self, features: NewFeatures | KnownFeatures) -> tuple[Schema, range]:
        if isinstance(features, KnownFeatures):
            return features.schema, features.columns
        schema, columns = self._settings.agree_schema(features, self._ranks)
        for orders in self._ranks.allgather_objects(self._source.date_orders):
            schema = schema.with_date_orders(orders)
        return schema, columns

    def _state(
        self, schema: Schema, columns: range, labels: dict[str, ColumnTable]
    ) -> DatasetState:
        """Return the data set without bins. A rank with no rows gets empty labels."""
        has_margins = any(self._ranks.allgather_objects("base_margin" in labels))
        given = GivenLabels(np.empty(0), None, np.empty(0) if has_margins else None)
        if labels:
            given = GivenLabels(**labels)
        if isinstance(self._source, Launched):
            given = self._source.labels
        return DatasetState(self._ranks, self._split, columns, schema, given, None, None)

    def _findings(
        self,
        passes: Passes,
        features: NewFeatures | KnownFeatures,
        spill: Spill,
        state: DatasetState,
        labels: dict[str, ColumnTable],
    ) -> Findings:
        layout, data = state.rows_to_bin(self._ops, self._like_cuts)
        kept = None if data.kept is None else self._ops.to_host(data.kept)
        shape, all_rows = (len(data.labels), len(state.columns)), data.n_rows
        del data
        unknown, n_entries = None, passes.n_entries
        if isinstance(features, KnownFeatures):
            assert self._like_cuts is not None
            needed = self._ranks.allreduce(features.has_missing, "max") > 0
            cuts = with_missing_bins(self._like_cuts, needed)
            unknown = next(filter(None, self._ranks.allgather_objects(features.unknown)), None)
        else:
            cuts = self._cuts(layout, spill, kept, all_rows, state.schema)
            if n_entries is not None:
                # A category's code may be stored where its value, zero, was not.
                own = state.schema.n_categories[state.columns.start : state.columns.stop]
                n_entries += passes.tally.n_rows * int(np.count_nonzero(own))
        extent = Extent(shape, cuts, state.columns.start, n_entries)
        return Findings(state.schema, extent, labels, kept, unknown)

    def _cuts(
        self, layout: Layout, spill: Spill, kept: Flags | None, all_rows: int, schema: Schema
    ) -> Cuts:
        n_columns, max_bin = len(layout.columns), self._settings.max_bin
        blank = [at - layout.columns.start for at in schema.open_columns]
        with counted_phase("Finding cuts", n_columns, "column", self._ranks.rank == 0) as advance:
            batches = spill.sorted_columns(n_columns, blank, kept, layout.row_ranks, advance)
            return find_cuts(layout, batches, all_rows, schema.n_categories, max_bin)

    def _bins(self, batches: Iterator[Features], extent: Extent) -> Iterator[Any]:
        """Yield each batch's bins. They are made on the host, so no value reaches a device."""
        bin_table = self._ops.bin_table if self._ops.xp is np else HostTable.of
        if self._ops.xp is not np:
            with suppress(PluginError):
                bin_table = open_backend("cpu", None, self._ranks).bin_table
        for values in batches:
            if values.shape[0]:
                table = bin_table([values], values.shape, extent.cuts, extent.first_feature)
                yield table.bins(slice(None))

    def _from_cache(self, content: Content, declared: dict[str, HostArray]) -> Scanned:
        found = Findings.load(*content)
        header, arrays = content
        table = StoredTable(found.extent, arrays, self._folder)
        return self._scanned(found, table, header["raw"], arrays, declared)

    def _scanned(
        self,
        found: Findings,
        table: StoredTable,
        raw: list[Any],
        arrays: Mapping[str, HostArray],
        declared: dict[str, HostArray],
    ) -> Scanned:
        columns = range(table.first_feature, table.first_feature + table.shape[1])
        schema = found.schema
        if self._like is None:
            schema = replace(schema, missing_markers=self._source.missing_markers)
        state = self._state(schema, columns, found.labels).with_table(
            table, found.kept, found.unknown
        )
        state = replace(state, raw=RawColumns.load(raw, arrays), values=arrays.get(_VALUES))
        return Scanned(state, declared, frozenset(self._source.files))


def _folder_of(cache: Any) -> Path | None:
    if isinstance(cache, Scratch):
        cache = cache.folder or gettempdir()
    if cache is None:
        return None
    if not isinstance(cache, str | os.PathLike) or "://" in os.fspath(cache):
        raise ParameterError(f"cache must be the path of a folder on this machine, not {cache!r}.")
    folder = Path(cache).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _types(labels: ColumnTable) -> object:
    """Return what a digest of the labels leaves out: 1 and True are different classes."""
    columns = labels.columns
    kinds = [(own.kind, own.values.dtype.kind, own.holds_intervals) for own in columns]
    return (
        labels.is_flat,
        labels.names,
        kinds,
        [own.values.tolist() for own in columns if own.codes is not None],
    )

"""The two passes over one rank's batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hedgerow._data import Schema, Table, declared_categories, shard
from hedgerow._data.agreement import pick_columns
from hedgerow._data.frames import ColumnTable
from hedgerow._dataset.digests import cell_sum
from hedgerow._progress import counted_phase
from hedgerow.interfaces import Collective, DataError, Features, Flags, HostArray

from .joining import JoinedColumns
from .roles import Roles, frame_of, select
from .sources import Batch, Source, naming
from .survey import KnownFeatures, NewFeatures, as_numbers, stored_as


@dataclass
class Tally:
    """What a pass has seen. No cutting of the rows into batches changes it."""

    n_rows: int = 0
    digests: dict[str, int] = field(default_factory=dict)

    def add_values(self, name: str, values: Features) -> None:
        self.digests[name] = (self.digests.get(name, 0) + cell_sum(values, self.n_rows)) % 2**64


class Passes:
    """`wanted` are the names of this rank's features, if another data set has fixed them."""

    def __init__(
        self, source: Source, roles: Roles, ranks: Collective, wanted: list[str] | None
    ) -> None:
        self._source, self._roles, self._ranks, self._wanted = source, roles, ranks, wanted
        self._features: NewFeatures | KnownFeatures
        self._labels: dict[str, JoinedColumns] = {}
        self._first_origin = ""
        self.tally, self.first_digests = Tally(), ""
        self.declared: dict[str, HostArray] = {}
        #: Of a sparse source. The first batch says whether it is one.
        self.n_entries: int | None = None
        if source.names is not None:
            with naming(source.label):
                roles.check(source.names, roles.named)
            if source.is_common and wanted is None:
                self._wanted = shard(roles.features_among(source.names), ranks.rank, ranks.size)
        self._batches = self._read()
        self._peeked = next(self._batches, None)

    def own_categoricals(self, chosen: Any, by: str) -> set[int]:
        """The positions of `categorical_features` among this rank's columns. All ranks call it."""
        first = self._peeked and self._peeked[1]
        parts, start = [(first.names or (), first.n_columns) if first else ((), 0)], 0
        if by == "column":
            parts = self._ranks.allgather_objects(parts[0])
            start = sum(count for _, count in parts[: self._ranks.rank])
        with self._ranks.together():
            if first is None:
                return set()
            names = tuple(name for own, _ in parts for name in own) or None
            picked = pick_columns(chosen, names, sum(count for _, count in parts))
            return {at - start for at in picked if 0 <= at - start < first.n_columns}

    def survey(
        self, features: NewFeatures | KnownFeatures, check_room: Callable[[int, int, int], None]
    ) -> dict[str, ColumnTable]:
        """The first pass, which gives the labels and their like by role.

        `check_room` gets the rows, the columns of `y`, and the least bytes of bins so far.
        """
        self._features, tally = features, self.tally
        batches, self._peeked = chain(filter(None, [self._peeked]), self._batches), None
        with counted_phase("Reading", self._source.n_rows, "row", self._ranks.rank == 0) as advance:
            for batch, table, labels in batches:
                with naming(batch.origin):
                    table = features.aligned(table, batch.origin)
                    values = features.values_of(table)
                    if not tally.n_rows:
                        self.n_entries = 0 if issparse(values) else None
                        self._start_labels(labels, batch.origin)
                    values = stored_as(values, self.n_entries is not None)
                    features.add(table, values, batch.origin)
                    self._add_labels(labels, batch.origin)
                self._count(tally, table.n_rows, values, labels)
                self.first_digests = self.first_digests or repr(tally)
                self._add_declared(declared_categories(batch.frame))
                if self.n_entries is not None:
                    self.n_entries += values.nnz
                least = (
                    2 * tally.n_rows * values.shape[1]
                    if self.n_entries is None
                    else 8 * self.n_entries
                )
                check_room(tally.n_rows, labels["y"][0].n_columns if labels else 1, least)
                advance(table.n_rows)
        return {role: joined.finish() for role, joined in self._labels.items()}

    def encoded(
        self, schema: Schema, columns: range, kept: Flags | None, most_entries: int | None
    ) -> Iterator[Features]:
        """The second pass: each batch's kept rows, as the schema encodes them."""
        tally, features, expected = Tally(), self._features, self.tally
        unknown = "missing" if isinstance(features, KnownFeatures) else "error"
        with counted_phase("Binning", expected.n_rows, "row", self._ranks.rank == 0) as advance:
            for batch, table, labels in self._read() if columns else ():
                rows = slice(tally.n_rows, tally.n_rows + table.n_rows)
                if rows.stop > expected.n_rows:
                    raise self._other_rows(f"more than its {expected.n_rows:,} rows")
                try:
                    table = features.aligned(table, batch.origin)
                    values = schema.encode(table, unknown, columns)
                except DataError as error:
                    raise self._other_rows(f"other columns or values in {batch.origin}") from error
                digested = features.values_of(table) if self._is_digested else None
                self._count(tally, table.n_rows, digested, labels)
                values = stored_as(values, self.n_entries is not None)
                if most_entries is not None and (most_entries := most_entries - values.nnz) < 0:
                    raise self._other_rows("more entries")
                yield values if kept is None else values[kept[rows]]
                advance(table.n_rows)
        if columns and tally.n_rows < expected.n_rows:
            raise self._other_rows(f"{tally.n_rows:,} rows in place of {expected.n_rows:,}")
        if columns and tally != expected:
            raise self._other_rows("other values, or the rows in another order")

    def _read(self) -> Iterator[tuple[Batch, Table, dict[str, tuple[Table, bool]]]]:
        """Each batch that has rows, with its features and its labels."""
        roles, wanted = self._roles, self._wanted
        dropped = set(roles.named.get("drop", ())) - roles.read
        own = set(wanted or ())
        needed = roles.read | own
        is_first = self._source.names is None
        for batch in self._source.batches(
            lambda name: name not in dropped if wanted is None else name in needed
        ):
            with naming(batch.origin):
                if not (frame := frame_of(batch)).n_rows:
                    continue
                if is_first:
                    roles.check(frame.names, roles.named)
                labels = {} if self._source.labels else roles.labels_of(batch, frame)
                table, is_first = frame, False
                if labels and frame.names is not None:
                    names = roles.features_among(frame.names)
                    table = select(frame, [n for n in names if wanted is None or n in own], "X")
            yield batch, table, labels

    @property
    def _is_digested(self) -> bool:
        return self._source.stamp is None

    def _count(
        self,
        tally: Tally,
        n_rows: int,
        values: Features | None,
        labels: dict[str, tuple[Table, bool]],
    ) -> None:
        if self._is_digested:
            tally.add_values("X", values)
            for role, (table, _) in labels.items():
                for at in range(table.n_columns):
                    name = f"{role} {table.names[at] if table.names else at}"
                    tally.add_values(name, as_numbers(table.column(at))[:, None])
        tally.n_rows += n_rows

    def _start_labels(self, labels: dict[str, tuple[Table, bool]], origin: str) -> None:
        self._labels = {role: JoinedColumns(*own, origin) for role, own in labels.items()}
        self._first_origin = origin

    def _add_labels(self, labels: dict[str, tuple[Table, bool]], origin: str) -> None:
        for role in labels.keys() ^ self._labels.keys():
            raise DataError(f"There is a {role} here or in {self._first_origin}, but not in both.")
        for role, (table, _) in labels.items():
            self._labels[role].add(table, origin)

    def _add_declared(self, declared: dict[str, HostArray]) -> None:
        for name, levels in declared.items():
            known = self.declared.setdefault(name, levels)
            if not np.array_equal(known, levels):
                pooled = dict.fromkeys([*known.tolist(), *levels.tolist()])
                self.declared[name] = np.array(list(pooled), np.result_type(known, levels))

    def _other_rows(self, found: str) -> DataError:
        return DataError(
            f"On its second pass, {self._source.label} gave {found}. It must give the same rows "
            "in the same order each time: seed any sampling, sort a query, and make a new "
            "iterator on each call."
        )

"""The two passes over one rank's batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hedgerow._data import Table, declared_categories, shard
from hedgerow._data.agreement import pick_columns
from hedgerow._data.columns import Column
from hedgerow._data.frames import ColumnTable
from hedgerow._data.names import is_row_index
from hedgerow._data.sources import frame_of, naming
from hedgerow._dataset.digests import cell_sum
from hedgerow._progress import counted_phase
from hedgerow.interfaces import (
    Batch,
    Collective,
    DataError,
    Features,
    HostArray,
    Roles,
    Source,
)
from hedgerow.interfaces.sources import ROLE_OF_ARGUMENT

from .findings import Findings
from .joining import JoinedColumns
from .launched import Launched
from .roles import check_roles, labels_of, select
from .survey import KnownFeatures, NewFeatures, as_numbers, lost_digits, stored_as


@dataclass
class Tally:
    """The count and the digests of the rows that a pass has seen, whatever their batches."""

    n_rows: int = 0
    digests: dict[str, int] = field(default_factory=dict)

    def add_values(self, name: str, values: Features, first_column: int = 0) -> None:
        """Add the next batch's values to the digest of that name."""
        added = cell_sum(values, self.n_rows, first_column)
        self.digests[name] = (self.digests.get(name, 0) + added) % 2**64


class Passes:
    """Reads a source twice: to survey its columns and labels, and then to encode its features.

    `wanted` are the names of this rank's features, if another data set has fixed them. `is_flat`
    says that the target was given as one name, and so is 1-D.
    """

    def __init__(
        self,
        source: Source,
        roles: Roles,
        ranks: Collective,
        *,
        wanted: list[str] | None,
        is_flat: bool,
    ) -> None:
        self._source, self._ranks, self._wanted = source, ranks, wanted
        self._is_flat = is_flat or (source.applies_roles and not roles.target)
        self._roles = roles = Roles() if source.applies_roles else roles
        self._features: NewFeatures | KnownFeatures
        self._labels: dict[str, JoinedColumns] = {}
        self._first_origin = ""
        self.tally, self.first_digests = Tally(), ""
        self.declared: dict[str, HostArray] = {}
        #: Of a sparse source. The first batch says whether it is one.
        self.n_entries: int | None = None
        if source.names is not None:
            with naming(source.label):
                check_roles(roles, source.names)
            if source.is_common and wanted is None:
                self._wanted = shard(roles.features_among(source.names), ranks.rank, ranks.size)
        self._batches = self._read()
        self._peeked = next(self._batches, None)

    def own_columns(self, parameter: str, chosen: Any, by: str) -> set[int]:
        """Return the positions among this rank's of a parameter's columns. All ranks call this."""
        first = self._peeked and self._peeked[1]
        parts, start = [(first.names or (), first.n_columns) if first else ((), 0)], 0
        if by == "column":
            parts = self._ranks.allgather_objects(parts[0])
            start = sum(count for _, count in parts[: self._ranks.rank])
        with self._ranks.together():
            if first is None:
                return set()
            names = tuple(name for own, _ in parts for name in own) or None
            picked = pick_columns(chosen, names, sum(count for _, count in parts), parameter)
            return {at - start for at in picked if 0 <= at - start < first.n_columns}

    def survey(
        self, features: NewFeatures | KnownFeatures, check_room: Callable[[int, int, int], None]
    ) -> dict[str, ColumnTable]:
        """Make the first pass, and return the columns for each argument of `fit` but `X`.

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
                self._count(tally, table, values, labels)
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
        self,
        found: Findings,
        columns: range,
        keep_raw: Callable[[dict[int, Column]], None],
        copy: HostArray | None,
    ) -> Iterator[Features]:
        """Make the second pass: yield each batch's kept rows, as the schema encodes them.

        `keep_raw` gets each batch's dates and open texts, if there are any. `copy` gets the encoded
        values of all rows.
        """
        schema, kept, most_entries = found.schema, found.kept, found.extent.most_entries
        tally, features, expected = Tally(), self._features, self.tally
        unknown = "missing" if isinstance(features, KnownFeatures) else "error"
        with counted_phase("Binning", expected.n_rows, "row", self._ranks.rank == 0) as advance:
            for batch, table, labels in self._read() if columns else ():
                rows = slice(tally.n_rows, tally.n_rows + table.n_rows)
                if rows.stop > expected.n_rows:
                    raise self._other_rows(f"more than its {expected.n_rows:,} rows")
                try:
                    table = features.aligned(table, batch.origin)
                    values = schema.encode_inputs(table, unknown, columns)
                except DataError as error:
                    raise self._other_rows(f"other columns or values in {batch.origin}") from error
                if cells := schema.raw_cells(table, columns):
                    keep_raw(cells)
                if copy is not None:
                    copy[rows] = stored_as(values, False)
                digested = features.values_of(table) if self._is_digested else None
                self._count(tally, table, digested, labels)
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
        """Yield each batch that has rows, with its features and its labels."""
        source, roles, wanted = self._source, self._roles, self._wanted
        with_role = {name for role in ROLE_OF_ARGUMENT.values() for name in getattr(roles, role)}
        own, is_first = set(wanted or ()), source.names is None

        def is_needed(name: str) -> bool:
            return name in with_role or (name not in roles.drop if wanted is None else name in own)

        for batch in source.batches(is_needed):
            with naming(batch.origin):
                if not (frame := frame_of(batch)).n_rows:
                    continue
                if is_first:
                    check_roles(roles, frame.names)
                table, labels, is_first = frame, {}, False
                if not isinstance(source, Launched):
                    labels = labels_of(batch, frame, roles, self._is_flat)
                if labels and frame.names is not None:
                    names = [n for n in roles.features_among(frame.names) if not is_row_index(n)]
                    table = select(frame, [n for n in names if wanted is None or n in own], "X")
            yield batch, table, labels

    @property
    def _is_digested(self) -> bool:
        return self._source.stamp is None

    def _count(
        self,
        tally: Tally,
        features: Table,
        values: Features | None,
        labels: dict[str, tuple[Table, bool]],
    ) -> None:
        if self._is_digested:
            tally.add_values("X", values)
            # Identifiers may differ only in digits that a float has lost. An empty column, which
            # is not yet known to be categorical, adds nothing to the digest.
            tally.digests.setdefault("X digits", 0)
            for at in self._features.categorical:
                tally.add_values("X digits", lost_digits(features.column(at))[:, None], at)
            for at in np.flatnonzero(~features.plain()).tolist():
                # Neither a zone nor an evaluation set's open text shows in the values.
                column = features.column(at)
                if column.zone:
                    tally.digests[f"X zone {column.label} {column.zone}"] = 0
                elif column.kind == "text" and isinstance(self._features, KnownFeatures):
                    tally.add_values(f"X text {column.label}", as_numbers(column)[:, None])
            for role, (table, _) in labels.items():
                for at in range(table.n_columns):
                    name, column = (
                        f"{role} {table.names[at] if table.names else at}",
                        table.column(at),
                    )
                    tally.add_values(
                        name, np.column_stack((as_numbers(column), lost_digits(column)))
                    )
        tally.n_rows += features.n_rows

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

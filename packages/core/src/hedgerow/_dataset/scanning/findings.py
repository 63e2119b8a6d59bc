"""All that a scan finds beside the bins, and its form in a cache's file."""

from dataclasses import dataclass, replace
from typing import Any, Self

from hedgerow._data import Schema
from hedgerow._data.columns import Column
from hedgerow._data.frames import ColumnTable
from hedgerow._data.schema_json import schema_from_json, schema_to_json
from hedgerow._data.values import pack
from hedgerow._dataset.array_file import ArrayFile
from hedgerow._dataset.stored import Extent
from hedgerow.interfaces import Cuts, FeatureBins, Flags, HostArray

_BIN_FIELDS = ("features", "offsets", "categorical", "has_missing")


@dataclass(frozen=True)
class Findings:
    """The columns, cuts and labels that a scan found."""

    schema: Schema
    extent: Extent
    labels: dict[str, ColumnTable]  #: by role
    kept: Flags | None  #: the rows that have bins, unless all do
    unknown: str | None  #: as `DatasetState.unknown_categories`

    def store(self, file: ArrayFile) -> dict[str, Any]:
        """Add the arrays, and return a header with the rest. Nothing is pickled."""
        shape, cuts, first_feature, most_entries = self.extent
        for name in _BIN_FIELDS:
            file.add(name, getattr(cuts.bins, name))
        file.add("upper_edges", cuts.upper_edges)
        if self.kept is not None:
            file.add("kept", self.kept)
        return {
            "schema": schema_to_json(self.schema),
            "orders": sorted(self.schema.declared_orders.items()),
            "extent": [list(map(int, shape)), first_feature, most_entries],
            "labels": {role: _store_table(own, file) for role, own in self.labels.items()},
            "unknown": self.unknown,
        }

    @classmethod
    def load(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        """Return the findings that `store` wrote."""
        bins = FeatureBins(**{name: arrays[name].copy() for name in _BIN_FIELDS})
        (n_rows, n_columns), first_feature, most_entries = header["extent"]
        cuts = Cuts(bins, arrays["upper_edges"].copy())
        extent = Extent((n_rows, n_columns), cuts, first_feature, most_entries)
        labels = {role: _load_table(role, own, arrays) for role, own in header["labels"].items()}
        orders = {at: tuple(own) for at, own in header["orders"]}
        schema = replace(schema_from_json(header["schema"]), declared_orders=orders)
        return cls(schema, extent, labels, arrays.get("kept"), header["unknown"])


def _store_table(table: ColumnTable, file: ArrayFile) -> dict[str, Any]:
    columns = []
    for at, own in enumerate(table.columns):
        file.add(f"{table.role} {at}", own.values if own.codes is None else own.codes)
        levels = None if own.codes is None else own.values.tolist()
        columns.append([own.kind, levels, own.is_category, own.holds_intervals])
    return {"columns": columns, "names": table.names, "is_flat": table.is_flat}


def _load_table(role: str, stored: dict[str, Any], arrays: dict[str, HostArray]) -> ColumnTable:
    columns = []
    for at, (kind, levels, *flags) in enumerate(stored["columns"]):
        by_row = arrays[f"{role} {at}"]
        values, codes = (by_row, None) if levels is None else (pack(levels), by_row)
        columns.append(Column("", kind, values, codes, *flags))
    return ColumnTable(columns, stored["names"], stored["is_flat"], role)

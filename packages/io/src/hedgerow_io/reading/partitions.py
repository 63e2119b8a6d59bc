"""The columns that folders name, as ``year=2024/`` does."""

from collections.abc import Container

import pyarrow as pa

from hedgerow_io.locations import DataFile, DataFiles
from hedgerow_io.messages import errors_naming, setting
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.purpose import Purpose, is_among
from hedgerow_io.reading.text import FILE_STARTS, trimmed


class Partitions:
    """Gives each file's rows its folders' values, which are typed as a CSV file's cells are."""

    def __init__(self, data: DataFiles, purpose: Purpose) -> None:
        self._data, self._purpose = data, purpose
        self._positions = {file.path: at for at, file in enumerate(data.files)}
        self._columns: dict[str, pa.ChunkedArray] = {}

    def added_to(
        self, table: pa.Table, file: DataFile, only: Container[str] | None = None
    ) -> pa.Table:
        """Return rows of a file with its folders' columns, or `only` some, at their end.

        A column that the file itself stores wins over a folder's.
        """
        asked = filter(self._purpose.asks_for, file.outer_partition)
        for name in dict.fromkeys([*asked, *file.partition]):
            if not is_among(name, table.column_names) if only is None else name in only:
                value = self._column(name)[self._positions[file.path]]
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        return table

    def _column(self, name: str) -> pa.ChunkedArray:
        """Return the column with a value for each file."""
        if name not in self._columns:
            files, options = self._data.files, self._purpose.options
            texts = [(file.outer_partition | file.partition).get(name) for file in files]
            cells = pa.chunked_array([texts], pa.large_string())
            if self._purpose.uses(name) and not options.keeps(name):
                starts = list(enumerate(file.name for file in files))
                with errors_naming(self._data.label), setting(FILE_STARTS, starts):
                    reader = CellReader(options, options.decimal)
                    cells = self._purpose.partition(name, trimmed(cells, options.missing), reader)
            self._columns[name] = cells
        return self._columns[name]

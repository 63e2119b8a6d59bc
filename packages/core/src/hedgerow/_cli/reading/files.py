"""Opens a data file and reads it in its format."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow._cli.compression import DAMAGE, unpacked
from hedgerow._cli.reading.csv_cells import Cells, read_cells
from hedgerow._cli.reading.libsvm import SparseRows, looks_like_libsvm, read_libsvm
from hedgerow._cli.reading.options import ReadOptions
from hedgerow.interfaces import DataError

_PEEKED_BYTES = 1 << 16
_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}


@dataclass(frozen=True)
class Typed:
    """A table from a file that stores its column types, such as Parquet."""

    table: pa.Table


def read_file(
    path: Path, options: ReadOptions, expected: Sequence[str]
) -> Cells | Typed | SparseRows:
    """Read `path` once, so that it may be a pipe. `expected` names help to find a CSV header."""
    if options.format is None and path.suffix.lower() in _SPREADSHEETS:
        raise DataError("This is a spreadsheet. Save the sheet as CSV.")
    with path.open("rb") as file:
        try:
            stream = io.BufferedReader(unpacked(path, file), _PEEKED_BYTES)
            match options.format or _format(path, stream.peek(_PEEKED_BYTES)):
                case "parquet":
                    return _read_parquet(stream)
                case "libsvm":
                    return read_libsvm(stream)
                case _:
                    text = io.TextIOWrapper(stream, encoding=options.encoding)
                    return read_cells(text, options, expected)
        except UnicodeError as error:
            raise DataError(
                f"This is not {options.encoding} text. Name its encoding, as in --encoding cp1252 "
                "or --encoding utf-16. A compressed file needs its suffix, such as .gz."
            ) from error
        except (*DAMAGE, pa.ArrowException, duckdb.Error) as error:
            raise DataError(f"The file cannot be read: {error}") from error


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Prefix data errors with the file's path, since a command may read two files."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"{path}: A column has a type that cannot be used: {error}") from error


def _format(path: Path, start: bytes) -> str:
    suffix = path.suffix.lower()
    # A header may start with PAR1 too, but no control character follows it.
    if suffix == ".parquet" or start.startswith(b"PAR1\x15"):
        return "parquet"
    return "libsvm" if suffix in {".svm", ".libsvm"} or looks_like_libsvm(start) else "csv"


def _read_parquet(stream: io.BufferedReader) -> Typed:
    source = stream if stream.seekable() else pa.BufferReader(stream.read())
    table = pq.ParquetFile(source).read()
    if len(set(table.column_names)) < table.num_columns:
        raise DataError("Two columns have the same name. Rename one.")
    # pandas stores an unnamed row index under such names; it is no feature.
    index = [name for name in table.column_names if name.startswith("__index_level_")]
    table = table.drop_columns(index)
    return Typed(pa.table(list(map(_plain_text, table.columns)), names=table.column_names))


def _plain_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a text column to `large_string`, which all of Arrow's functions take."""
    stored = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = stored in (pa.string(), pa.large_string(), pa.string_view())
    return column.cast(pa.large_string()) if is_text else column

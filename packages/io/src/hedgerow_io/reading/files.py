"""Opens a data file and reads it in its format."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb
import pyarrow as pa

from hedgerow.interfaces import DataError
from hedgerow_io.reading.compression import DAMAGE, unpacked
from hedgerow_io.reading.csv_cells import Cells, read_cells
from hedgerow_io.reading.libsvm import SparseRows, looks_like_libsvm, read_libsvm
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.typed import TYPED_FORMATS, Typed, read_typed

STANDARD_INPUT = Path("-")

_FORMATS_BY_SUFFIX = {".parquet": "parquet", ".svm": "libsvm", ".libsvm": "libsvm"}
# A header may start with PAR1 too, but no control character follows it.
_FORMATS_BY_START = {
    rb"PAR1\x15": "parquet",
    rb"ARROW1\x00": "feather",
    rb'(\xef\xbb\xbf)?[\s[]*\{\s*"': "json",
}
_PEEKED_BYTES = 1 << 16
_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}


def read_file(
    path: Path, options: ReadOptions, expected: Sequence[str]
) -> Cells | Typed | SparseRows:
    """Read `path` once, so that it may be a pipe. `expected` names help to find a CSV header."""
    if options.format is None and path.suffix.lower() in _SPREADSHEETS:
        raise DataError("This is a spreadsheet. Save the sheet as CSV.")
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        try:
            stream = io.BufferedReader(unpacked(path, file), _PEEKED_BYTES)
            match options.format or _format(path, stream.peek(_PEEKED_BYTES)):
                case name if name in TYPED_FORMATS:
                    return read_typed(name, stream, options)
                case "libsvm":
                    return read_libsvm(stream, options.missing)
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
def errors_naming(name: object) -> Iterator[None]:
    """Prefix data errors with the file's path, since a command may read two files."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"{name}: A column has a type that cannot be used: {error}") from error


def _format(path: Path, start: bytes) -> str:
    if known := _FORMATS_BY_SUFFIX.get(path.suffix.lower()):
        return known
    for pattern, name in _FORMATS_BY_START.items():
        if re.match(pattern, start):
            return name
    return "libsvm" if looks_like_libsvm(start) else "csv"

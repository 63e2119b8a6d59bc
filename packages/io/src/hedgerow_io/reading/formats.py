"""Tells a data file's format, and reads the whole file in it."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import Any, Final, TypeAlias

import duckdb
import pyarrow as pa

from hedgerow.interfaces import DataError
from hedgerow_io.locations import DataFile
from hedgerow_io.messages import option
from hedgerow_io.reading.compression import DAMAGE, is_compressed, unpacked
from hedgerow_io.reading.csv_cells import Cells, read_cells
from hedgerow_io.reading.holding import held_rows
from hedgerow_io.reading.json_records import read_json
from hedgerow_io.reading.libsvm import SparseRows, looks_like_libsvm, read_libsvm
from hedgerow_io.reading.options import ReadOptions
from hedgerow_io.reading.parquet import read_parquet
from hedgerow_io.reading.purpose import Purpose
from hedgerow_io.reading.typed import Typed, data_columns, tidied

Content: TypeAlias = Cells | Typed | SparseRows

_FORMATS_BY_SUFFIX: Final = {".parquet": "parquet", ".svm": "libsvm", ".libsvm": "libsvm"}
# A header may start with PAR1 too, but no control character follows it.
_FORMATS_BY_START: Final = {
    rb"PAR1\x15": "parquet",
    rb"ARROW1\x00": "feather",
    rb'(\xef\xbb\xbf)?[\s[]*\{\s*"': "json",
}
_PEEKED_BYTES: Final = 2**16
_SPREADSHEETS: Final = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}


def read_file(file: DataFile, purpose: Purpose) -> Content:
    """Read a file from start to end only once, so that it may be a pipe."""
    path, options = PurePath(file.name), purpose.options
    if options.format is None and path.suffix.lower() in _SPREADSHEETS:
        raise DataError("This is a spreadsheet. Save the sheet as CSV.")
    with file.open() as opened:
        try:
            stream = io.BufferedReader(unpacked(path, opened), _PEEKED_BYTES)
            match options.format or _format(path, stream.peek(_PEEKED_BYTES)):
                case "parquet":
                    return Typed(_held(read_parquet(_seekable(stream)), purpose))
                case "feather":
                    return Typed(_held(_read_feather(_seekable(stream)), purpose))
                case "json":
                    table = read_json(stream.read(), options.encoding)
                    return Typed(_held(iter([table]), purpose), dates_are_text=True)
                case "libsvm":
                    return read_libsvm(stream, options.missing)
                case _:
                    expected = [name for name in purpose.expected if name not in file.partition]
                    return read_cells(io.TextIOWrapper(stream, options.encoding), options, expected)
        except UnicodeError as error:
            raise DataError(
                f"This is not {options.encoding} text. Name its encoding, as in "
                f"{option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}. A compressed "
                "file needs its suffix, such as .gz."
            ) from error
        except (*DAMAGE, pa.ArrowException, duckdb.Error) as error:
            raise DataError(f"The file cannot be read: {error}") from error


def is_stored_parquet(file: DataFile, options: ReadOptions) -> bool:
    """Return whether this is Parquet of which any part can be read, and read again."""
    path = PurePath(file.name)
    if file.system is None or is_compressed(path):
        return False
    if known := options.format or _FORMATS_BY_SUFFIX.get(path.suffix.lower()):
        return known == "parquet"
    with file.open() as opened:
        return _format(path, opened.read(8)) == "parquet"


def _format(path: PurePath, start: bytes) -> str:
    if known := _FORMATS_BY_SUFFIX.get(path.suffix.lower()):
        return known
    for pattern, name in _FORMATS_BY_START.items():
        if re.match(pattern, start):
            return name
    return "libsvm" if looks_like_libsvm(start) else "csv"


def _seekable(stream: io.BufferedReader) -> Any:
    return stream if stream.seekable() else pa.BufferReader(stream.read())


def _read_feather(stream: Any) -> Iterator[pa.Table]:
    file = pa.ipc.open_file(stream)
    yield file.schema.empty_table()
    for at in range(file.num_record_batches):
        yield pa.Table.from_batches([file.get_batch(at)])


def _held(tables: Iterator[pa.Table], purpose: Purpose) -> pa.Table:
    """Return a typed file's tables as one. The first tells which columns are data."""
    names = data_columns((first := next(tables)).schema, purpose)
    tidy = (tidied(table.select(names), purpose) for table in chain([first], tables))
    return held_rows(tidy, purpose.options.cache)

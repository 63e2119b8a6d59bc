"""Reading compressed files, which are recognised by their suffix."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from hedgerow.interfaces import DataError

# What the libraries raise on a damaged or truncated stream.
DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    # macOS adds a folder of file attributes to each archive that it makes.
    members = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
    if len(members) != 1:
        raise DataError(f"The archive holds {len(members)} files. Unpack it and name one.")
    return archive.open(members[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    ".zip": _only_member,
}


def is_compressed(path: PurePath) -> bool:
    """Return whether the path has the suffix of a compressed file."""
    return path.suffix.lower() in _UNPACKERS


def unpacked(path: PurePath, file: IO[bytes]) -> Any:
    """Return a stream of the open `file`, decompressed if the suffix of `path` calls for it."""
    return _UNPACKERS[path.suffix.lower()](file) if is_compressed(path) else file

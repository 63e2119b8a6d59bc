"""Named arrays end to end in one file, which is read by mapping it."""

import json
import math
import mmap
import os
import struct
import zlib
from typing import IO, Any, Final

import numpy as np

from hedgerow.interfaces import HostArray

#: Kernels may read this many bytes past an array.
SPARE_BYTES: Final = 256

#: The file ends in the length of its header, and the checksum of everything before the checksum.
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")

_READ_BYTES: Final = 2**22


class ArrayFile:
    """Writes an empty file, which must be open for reading too, and unbuffered."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, 0
        self._places: dict[str, tuple[int, tuple[int, ...], str]] = {}

    def new(self, name: str, shape: tuple[int, ...], dtype: Any) -> HostArray:
        """Return an array to fill. Its disk space is taken now, since a later lack would crash."""
        page, n_bytes = mmap.ALLOCATIONGRANULARITY, math.prod(shape) * np.dtype(dtype).itemsize
        start, length = self._size, -(-(n_bytes + SPARE_BYTES) // page) * page
        self._size, self._places[name] = start + length, (start, shape, np.dtype(dtype).str)
        self._file.truncate(self._size)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._file.fileno(), start, length)
        content = mmap.mmap(self._file.fileno(), length, offset=start)
        return np.ndarray(shape, dtype, content)

    def add(self, name: str, array: HostArray) -> None:
        self.new(name, array.shape, array.dtype)[...] = array

    def mapped(self) -> dict[str, HostArray]:
        """Return the arrays so far, as `map_arrays` does."""
        return map_arrays(self._file, {"arrays": self._places}) if self._places else {}

    def seal(self, header: dict[str, Any]) -> None:
        text = json.dumps(header | {"arrays": self._places}).encode()
        self._file.seek(self._size)
        write_all(self._file, text + _LENGTH.pack(len(text)))
        write_all(self._file, _CHECKSUM.pack(_checksum(self._file, self._file.tell())))


def write_all(file: IO[bytes], content: Any) -> None:
    """Write all of `content`, of which an unbuffered file may take only a part at a time."""
    rest = memoryview(content).cast("B")
    while rest:
        rest = rest[file.write(rest) :]


def read_header(file: IO[bytes]) -> Any:
    """Return the file's header, or raise ValueError if it has none."""
    end = file.seek(0, os.SEEK_END) - _LENGTH.size - _CHECKSUM.size
    file.seek(max(end, 0))
    if end < 0 or (length := _LENGTH.unpack(file.read(_LENGTH.size))[0]) > end:
        raise ValueError("The file is cut short.")
    file.seek(end - length)
    return json.loads(file.read(length))


def is_whole(file: IO[bytes]) -> bool:
    end = file.seek(0, os.SEEK_END) - _CHECKSUM.size
    return _CHECKSUM.pack(_checksum(file, end)) == file.read()


def map_arrays(file: IO[bytes], header: dict[str, Any]) -> dict[str, HostArray]:
    """Map the file's arrays read-only. They outlive the file's closing, and its deletion."""
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    places = header["arrays"].items()
    return {
        name: np.ndarray(shape, dtype, content, start) for name, (start, shape, dtype) in places
    }


def _checksum(file: IO[bytes], end: int) -> int:
    checksum = file.seek(0)
    while part := file.read(min(_READ_BYTES, end - file.tell())):
        checksum = zlib.crc32(part, checksum)
    return checksum

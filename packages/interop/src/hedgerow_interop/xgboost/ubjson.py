"""The part of Universal Binary JSON (ubjson.org) that XGBoost writes."""

from typing import Any, Final

import numpy as np

_NUMBERS: Final = {
    marker: np.dtype(dtype)
    for marker, dtype in zip(
        "iUIlLdD", (">i1", ">u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True
    )
}
_CONSTANTS: Final = {"Z": None, "T": True, "F": False}


def parse_ubjson(content: bytes) -> Any:
    """Parse UBJSON into the values that `json.loads` would give, or raise `ValueError`."""
    reader = _Reader(content)
    value = reader.value()
    if reader.at < len(content):
        raise ValueError(f"there is more after the end, at byte {reader.at:,}")
    return value


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self.at = 0

    def value(self) -> Any:
        marker = self._marker()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == "S":
            return self._text()
        if marker == "[":
            return self._list()
        if marker != "{":
            return self._numbers(marker, 1)[0]
        members = {}
        while not self._skip(b"}"):
            key = self._text()
            members[key] = self.value()
        return members

    def _list(self) -> Any:
        marker = self._marker() if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._count()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        if marker:
            raise ValueError(f"a list has no length, at byte {self.at:,}")
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        (count,) = self._numbers(self._marker(), 1)
        if type(count) is not int or count < 0:
            raise ValueError(f"{count} is not a length, at byte {self.at:,}")
        return count

    def _numbers(self, marker: str, count: int) -> Any:
        if marker not in _NUMBERS:
            raise ValueError(f"the type {marker!r} is unknown, at byte {self.at:,}")
        dtype = _NUMBERS[marker]
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()

    def _marker(self) -> str:
        return chr(self._take(1)[0])

    def _skip(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self.at)
        self.at += found
        return found

    def _take(self, size: int) -> bytes:
        if size > len(self._content) - self.at:
            raise ValueError(f"it ends inside the value at byte {self.at:,}")
        self.at += size
        return self._content[self.at - size : self.at]

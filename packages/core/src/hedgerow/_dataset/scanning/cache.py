"""A cache's file for one source: found, checked, and replaced whole or not at all."""

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, Final, TypeAlias

from hedgerow._dataset.array_file import ArrayFile, is_whole, map_arrays, read_header
from hedgerow._files import writing_in
from hedgerow._progress import LOG
from hedgerow.interfaces import HostArray

#: Increment this when the same source would give another file, as after a change to the cuts.
_FORMAT: Final = 3

#: A header, and the arrays that it describes.
Content: TypeAlias = tuple[dict[str, Any], dict[str, HostArray]]


class CacheFile:
    """The file of one source's bins. `address` names it, and another `stamp` makes it stale."""

    def __init__(self, folder: Path, address: object, stamp: object) -> None:
        # Readers of a folder pass over such a name, so a cache may lie among the data.
        self.path = folder / f"_{digest(address)}.bins"
        self._stamp = digest((version("hedgerow"), _FORMAT, stamp))
        self._seen = _identity(self.path)

    def load(self) -> Content | None:
        """Return the file's content, or None if it is absent, stale or damaged."""
        with suppress(FileNotFoundError):
            with self.path.open("rb") as file, suppress(ValueError, TypeError, KeyError):
                header = read_header(file)
                if header["stamp"] == self._stamp and is_whole(file):
                    return header, map_arrays(file, header)
            LOG.info("%s is stale or damaged, and will be rebuilt", self.path)
        return None

    def write(self, fill: Callable[[ArrayFile], dict[str, Any]]) -> Content:
        """Write the file anew and return its content. `fill` adds arrays and returns the header."""
        draft = self.path.with_name(f".{self.path.stem}-{os.urandom(8).hex()}.draft")
        with writing_in(self.path.parent), draft.open("xb+", buffering=0) as file:
            try:
                _lock(file)
                arrays = ArrayFile(file)
                arrays.seal(fill(arrays) | {"stamp": self._stamp})
                # Another process may have finished first, and be reading its file by now.
                if _identity(self.path) == self._seen:
                    with suppress(FileNotFoundError):
                        draft.replace(self.path)
                return (header := read_header(file)), map_arrays(file, header)
            finally:
                draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts of dead writers. A living one holds the lock on its own."""
    for draft in folder.glob(".*.draft"):
        with suppress(OSError), draft.open("rb+") as file:
            if _lock(file):
                draft.unlink()


def digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:32]


def _lock(file: IO[bytes]) -> bool:
    with suppress(ImportError, OSError):
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (facts := path.stat()).st_ino, facts.st_mtime_ns
    return None

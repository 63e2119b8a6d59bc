"""A cache's file for one source: found, checked, and replaced whole or not at all."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, TypeAlias

from hedgerow._dataset.array_file import ArrayFile, is_whole, map_arrays, read_header
from hedgerow._files import writing_in
from hedgerow._progress import LOG
from hedgerow.interfaces import HostArray

#: A header, and the arrays that it describes.
Content: TypeAlias = tuple[dict[str, Any], dict[str, HostArray]]


class CacheFile:
    """`address` gives the file's name. With another `stamp` it is stale, and is written over."""

    def __init__(self, folder: Path, address: object, stamp: object) -> None:
        # Readers of a folder pass over such a name, so a cache may lie among the data.
        self.path = folder / f"_{digest(address)}.bins"
        self._stamp, self._seen = digest((_release(), stamp)), _identity(self.path)

    def load(self) -> Content | None:
        with suppress(FileNotFoundError):
            with self.path.open("rb") as file, suppress(ValueError, TypeError, KeyError):
                header = read_header(file)
                if header["stamp"] == self._stamp and is_whole(file):
                    return header, map_arrays(file, header)
            LOG.info("%s is stale or damaged, and will be rebuilt", self.path)
        return None

    def write(self, fill: Callable[[ArrayFile], dict[str, Any]]) -> Content:
        """`fill` adds the arrays, and returns the header."""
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
    """A writer holds the lock on its draft for as long as it lives."""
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


@cache
def _release() -> str:
    """With the code that reads and cuts, since installs from a checkout share one version."""
    core = Path(__file__).parents[2]
    files = sorted(path for part in ("_data", "_dataset") for path in (core / part).rglob("*.py"))
    return digest((version("hedgerow"), [path.read_bytes() for path in files]))

"""The files that a path, folder, pattern or URL stands for."""

import glob
import os
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import IO, Any, Final, Self, TypeAlias
from urllib.parse import unquote

from fsspec.core import split_protocol, url_to_fs
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem, make_path_posix
from pyarrow.fs import FileSystem

from hedgerow.interfaces import DataError
from hedgerow.toolkit import listed
from hedgerow_io.messages import note

Location: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT: Final = "-"

#: PyArrow reaches these with no other package. Any other kind of URL goes to fsspec.
_ARROW_SCHEMES: Final = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs")

_WILDCARD: Final = re.compile(r"[*?[]")
_NO_VALUE: Final = "__HIVE_DEFAULT_PARTITION__"

#: The names that editors, office programs and people give to spare copies and unfinished files.
_BACKUP: Final = re.compile(r"(?i)(~|\.(bak|backup|old|orig|tmp|swp)\.?\d*|/#[^/]*#|/~\$[^/]*)$")

#: Table formats whose folders keep the files of removed rows, by the folder of their log.
_TABLE_LOGS: Final = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class NoFilesError(DataError, FileNotFoundError):
    """A location stands for no file."""


@dataclass(frozen=True)
class DataFile:
    """One file, or a pipe."""

    name: str  #: for messages, so without a URL's credentials
    system: Any  #: an fsspec file system, or None for a pipe
    path: str
    #: The values, as text, of the columns that its folders name, as in ``year=2024/``.
    partition: dict[str, str | None] = field(default_factory=dict)
    #: The same for the folders above those that were searched, which count only if asked for.
    outer_partition: dict[str, str | None] = field(default_factory=dict)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the file for reading bytes."""
        if self.path == STANDARD_INPUT:
            return nullcontext(sys.stdin.buffer)
        if self.system is None or isinstance(self.system, LocalFileSystem):
            return open(self.path, "rb")
        is_arrows = isinstance(self.system, ArrowFSWrapper)
        opener = self.system.fs.open_input_file if is_arrows else self.system.open
        stream: IO[bytes] = opener(self.path)
        return stream

    def version(self) -> str:
        """Return the file system's mark of the file's present content, such as a size and time."""
        self.system.invalidate_cache(self.path)
        return str(self.system.ukey(self.path))

    def identity(self) -> object:
        """Return a key that is the same for all paths and links to the file."""
        if not isinstance(self.system, LocalFileSystem):
            return self.name
        facts = os.stat(self.path)
        # Some file systems number no files, and a new file may get the number of a deleted one.
        number = facts.st_ino or os.path.realpath(self.path)
        return facts.st_dev, number, facts.st_size, facts.st_mtime_ns


@dataclass(frozen=True)
class DataFiles:
    """The files that are to be read as one table."""

    label: str  #: for messages
    address: list[str]  #: the locations, in a form that does not depend on the working folder
    files: list[DataFile]

    @classmethod
    def at(cls, *locations: Location) -> Self:
        """Find the files, each once: in the order of the locations, and within one by name."""
        if not locations:
            raise NoFilesError("The list of files is empty.")
        texts = [os.fspath(location) for location in locations]
        address = [text if "://" in text else os.path.abspath(text) for text in texts]
        if len(texts) == 1 and _is_pipe(texts[0]):
            return cls(texts[0], address, [DataFile(texts[0], None, texts[0])])
        bases, found = zip(*map(_expanded, texts), strict=True)
        levels = zip(*(base.rstrip("/").split("/") for base in bases), strict=False)
        depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        files, repeats = dict[object, DataFile](), []
        for file in (file for own in found for file in own):
            folders = file.path.split("/")[:-1]
            inner, outer = _partition(folders[depth:]), _partition(folders[:depth])
            if (identity := file.identity()) in files:
                repeats.append(file.name)
            files.setdefault(identity, replace(file, partition=inner, outer_partition=outer))
        if repeats:
            note(f"Read {listed(repeats)} only once, though several paths lead there.")
        more = f" and {len(texts) - 1:,} more" if texts[1:] else ""
        return cls(_without_credentials(texts[0]) + more, address, list(files.values()))

    def stamp(self) -> object:
        """Return a value that changes whenever a file does, or None for a pipe."""
        if self.files[0].system is None:
            return None
        return [(file.path, file.version()) for file in self.files]

    def without(self, held_out: Self) -> Self:
        """Return the files that are not also among the held-out ones. Raise if none is left."""
        taken = {file.identity() for file in held_out.files}
        common = [file.name for file in self.files if file.identity() in taken]
        if len(common) == len(self.files):
            raise DataError(
                f"{self.label} has no file but those of the held-out rows, and no file can be on "
                "both sides. Give the held-out rows a file of their own."
            )
        if common:
            note(f"Left {listed(common)} out of training, since those rows are held out.")
        return replace(self, files=[file for file in self.files if file.identity() not in taken])


def _is_pipe(path: str) -> bool:
    is_stored = os.path.isdir(path) or os.path.isfile(path)
    return path in (STANDARD_INPUT, "/dev/stdin") or (os.path.exists(path) and not is_stored)


def _without_credentials(location: str) -> str:
    scheme, is_url, rest = location.rpartition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if is_url else location


def _expanded(location: str) -> tuple[str, list[DataFile]]:
    """Return the folder that the location is sure to lie in, and its files."""
    system, path, scheme = _file_system(location)

    def name_of(own: str) -> str:
        if scheme:
            return _without_credentials(f"{scheme}://{own.rpartition('://')[2]}")
        return own if os.path.isabs(location) else os.path.relpath(own)

    system.invalidate_cache()  # fsspec keeps some systems' listings for the life of the process.
    # A name with brackets in it is itself before it is a pattern.
    if system.isdir(path) and not scheme.startswith("http"):
        base, paths = path, list(_files_below(system, path))
    elif system.exists(path):
        return posixpath.dirname(path), [DataFile(name_of(path), system, path)]
    elif _WILDCARD.search(path):
        base = "/".join(takewhile(lambda part: not _WILDCARD.search(part), path.split("/")))
        paths = list(_files_matching(system, path))
    else:
        raise NoFilesError(f"{name_of(path)} does not exist.")
    # Writers leave markers and checksums beside the data, such as _SUCCESS and .part-0.crc.
    shown = {own for own in paths if not re.search("/[._]", own[len(base.rstrip("/")) :])}
    if not _BACKUP.search(path) or base == path:
        shown = {own for own in shown if not _BACKUP.search(own)}
    if not shown:
        empty = f"The folder {name_of(path)} has no files."
        raise NoFilesError(empty if base == path else f"No files match {name_of(path)}.")
    for folder in {_table_folder(own) for own in (base, *map(posixpath.dirname, shown))}:
        for log, kind in _TABLE_LOGS.items():
            if not scheme.startswith("http") and system.isdir(f"{folder}/{log}"):
                raise DataError(
                    f"{name_of(folder)} is a {kind} table, whose folder also keeps rows that were "
                    "removed. Pass the list of its current files, as Delta Lake's "
                    "deltalake.DeltaTable(path).file_uris() gives it, or export it as Parquet."
                )
    return base, [DataFile(name_of(own), system, own) for own in sorted(shown, key=_by_number)]


def _files_below(system: Any, folder: str) -> Iterator[str]:
    if not isinstance(system, LocalFileSystem):
        yield from system.find(folder)
        return

    def refuse(error: OSError) -> None:
        raise error  # By default a folder that cannot be listed is passed over in silence.

    # fsspec does not follow links to folders. One that leads back up is not followed twice.
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if name[0] not in "._")
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
        else:
            visited.add(real)
            yield from (make_path_posix(os.path.join(parent, name)) for name in names)


def _files_matching(system: Any, pattern: str) -> Iterator[str]:
    """Yield the files that match, and those in the folders that match."""
    if isinstance(system, LocalFileSystem):
        matches = map(make_path_posix, glob.glob(pattern, recursive=True))
        is_folder = {match: os.path.isdir(match) for match in matches}
    else:
        found = system.glob(pattern, detail=True)
        is_folder = {match: facts["type"] == "directory" for match, facts in found.items()}
    for match in is_folder:
        yield from _files_below(system, match) if is_folder[match] else [match]


def _table_folder(folder: str) -> str:
    """Return the folder without the parts such as ``year=2024`` at its end."""
    return re.sub(r"(/[^/=]+=[^/]*)*/?$", "", folder)


def _by_number(path: str) -> tuple[list[str], str]:
    """Return a key that puts part.2 before part.10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), path).split("/"), path


def _file_system(location: str) -> tuple[Any, str, str]:
    """Return an fsspec file system, the location's path in it, and the scheme if it is a URL."""
    scheme = split_protocol(location)[0]
    if scheme is None:
        return LocalFileSystem(), make_path_posix(os.path.abspath(os.path.expanduser(location))), ""
    if scheme in _ARROW_SCHEMES:
        system, path = FileSystem.from_uri(location)
        return ArrowFSWrapper(system), path.rstrip("/"), scheme
    system, path = url_to_fs(location)
    return system, path, scheme


def _partition(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if own in (_NO_VALUE, "") else unquote(own) for name, own in pairs}

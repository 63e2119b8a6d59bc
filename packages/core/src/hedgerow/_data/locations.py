"""The files that a path, folder, pattern or URL stands for."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import takewhile
from typing import Any, Final, TypeAlias
from urllib.parse import unquote

from hedgerow.interfaces import DataError

Location: TypeAlias = str | os.PathLike[str]

#: PyArrow reaches these with no other package. Any other kind of URL goes to fsspec.
_ARROW_SCHEMES: Final = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs")

_WILDCARD: Final = re.compile(r"[*?[]")
_NO_VALUE: Final = "__HIVE_DEFAULT_PARTITION__"


class NoFilesError(DataError, FileNotFoundError):
    """A location stands for no file."""


@dataclass(frozen=True)
class DataFile:
    name: str  #: for messages, so without a URL's credentials
    system: Any  #: an fsspec file system
    path: str
    #: The columns that its folders name, as in ``year=2024/``.
    partition: dict[str, str | int | None] = field(default_factory=dict)

    def with_partition(self, table: Any) -> Any:
        """An Arrow table of this file's rows, with those columns at its end."""
        pa = require_pyarrow()
        for name, value in self.partition.items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        return table


def require_pyarrow(module: str = "pyarrow") -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError("This needs PyArrow. Install it with: pip install pyarrow") from error


def find_files(locations: Sequence[Location]) -> list[DataFile]:
    """In the order of the locations, and within one by name."""
    if not locations:
        raise NoFilesError("The list of files is empty.")
    bases, found = zip(*(_expanded(os.fspath(location)) for location in locations), strict=True)
    files = [file for own in found for file in own]
    levels = zip(*(base.rstrip("/").split("/") for base in bases), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    texts = [_partition(file.path.split("/")[depth:-1]) for file in files]
    wordy = {
        name
        for own in texts
        for name, text in own.items()
        if text is not None and not re.fullmatch(r"-?[0-9]{1,18}", text)
    }
    return [
        replace(
            file, partition={n: t if t is None or n in wordy else int(t) for n, t in own.items()}
        )
        for file, own in zip(files, texts, strict=True)
    ]


def _expanded(location: str) -> tuple[str, list[DataFile]]:
    """The folder that the location is sure to lie in, and its files."""
    system, path, scheme = _file_system(location)

    def name_of(own: str) -> str:
        if scheme:
            return f"{scheme}://{own.rpartition('://')[2].rpartition('@')[2].partition('?')[0]}"
        return own if os.path.isabs(location) else os.path.relpath(own)

    # A name with brackets in it is itself before it is a pattern.
    if system.isdir(path) and not scheme.startswith("http"):
        base, paths = path, system.find(path)
    elif system.exists(path):
        return posixpath.dirname(path), [DataFile(name_of(path), system, path)]
    elif _WILDCARD.search(path):
        base = "/".join(takewhile(lambda part: not _WILDCARD.search(part), path.split("/")))
        matches = system.glob(path, detail=True).items()
        paths = [
            own
            for match, facts in matches
            for own in (system.find(match) if facts["type"] == "directory" else [match])
        ]
    else:
        raise NoFilesError(f"{name_of(path)} does not exist.")
    # Writers leave markers and checksums beside the data, such as _SUCCESS and .part-0.crc.
    shown = {own for own in paths if not re.search("/[._]", own[len(base.rstrip("/")) :])}
    if not shown:
        raise NoFilesError(
            f"No files match {name_of(path)}."
            if base != path
            else f"The folder {name_of(path)} has no files."
        )
    return base, [DataFile(name_of(own), system, own) for own in sorted(shown)]


def _file_system(location: str) -> tuple[Any, str, str]:
    """An fsspec file system, the location's path in it, and the scheme if it is a URL."""
    from fsspec.core import split_protocol, url_to_fs
    from fsspec.implementations.arrow import ArrowFSWrapper
    from fsspec.implementations.local import LocalFileSystem, make_path_posix

    scheme = split_protocol(location)[0]
    if scheme is None:
        return LocalFileSystem(), make_path_posix(os.path.abspath(os.path.expanduser(location))), ""
    if scheme in _ARROW_SCHEMES:
        system, path = require_pyarrow("pyarrow.fs").FileSystem.from_uri(location)
        return ArrowFSWrapper(system), path.rstrip("/"), scheme
    system, path = url_to_fs(location)
    return system, path, scheme


def _partition(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): None if text == _NO_VALUE else unquote(text) for name, text in pairs}

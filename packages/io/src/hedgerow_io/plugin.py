"""The entry point. It imports PyArrow and DuckDB only once there is something to read."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from hedgerow.interfaces import Plugin, Source, SourceRequest, hookimpl
from hedgerow_io import Files


def _files(given: Any, request: SourceRequest) -> Source | None:
    files = given if isinstance(given, Files) else Files(given)
    paths = files.path if isinstance(files.path, list | tuple) else [files.path]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return None
    from hedgerow_io.sources import requested_files

    return requested_files(paths, files.options, request)


def _arrow_dataset(given: Any, request: SourceRequest) -> Source | None:
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets is None or not isinstance(given, datasets.Dataset):
        return None
    from hedgerow_io.sources import ArrowDataset

    return ArrowDataset(given, request)


@hookimpl
def hedgerow_sources() -> Iterable[Plugin[Callable[[Any, SourceRequest], Source | None]]]:
    """Supply data files and PyArrow datasets as sources."""
    return [Plugin("files", _files, 2), Plugin("pyarrow-dataset", _arrow_dataset, 2)]

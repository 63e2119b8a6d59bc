"""Snapshots of a fit, and the checks that let another fit go on from one."""

import io
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hedgerow._files import atomic_write, remove_drafts
from hedgerow._model import FittedModel, read_model, write_model
from hedgerow.interfaces import WORD, Features, HostArray, Journal, ParameterError, Words
from hedgerow.interfaces.numerics import draw

from .datasets import Dataset
from .layout import Layout

#: After a write, a fit works this many times as long before it writes again.
_WORK_PER_WRITE = 20

_BLOCK_CELLS = 2**16


class FileJournal(Journal):
    """``checkpoint=path``. Only rank 0 touches the file, so ranks need not share a disk."""

    def __init__(self, path: str | os.PathLike[str], rank: int) -> None:
        self._path = Path(path)
        self._writes = rank == 0
        self._next_write = 0.0

    def __str__(self) -> str:
        return str(self._path)

    def recall(self) -> bytes | None:
        if not self._path.parent.is_dir():
            raise ParameterError(f"The folder of checkpoint={str(self._path)!r} does not exist.")
        remove_drafts(self._path)
        return self._path.read_bytes() if self._path.exists() else None

    def record(self, rounds: int, snapshot: Callable[[], bytes], *, final: bool) -> None:
        start = time.monotonic()
        if self._writes and (final or start >= self._next_write):
            with atomic_write(self._path) as file:
                file.write(snapshot())
            self._next_write = start + (1 + _WORK_PER_WRITE) * (time.monotonic() - start)


def model_bytes(model: FittedModel, fingerprint: dict[str, str] | None = None) -> bytes:
    content = io.BytesIO()
    write_model(content, model, fingerprint)
    return content.getvalue()


def model_digest(model: FittedModel) -> str:
    return sha256(model_bytes(model)).hexdigest()[:16]


def recall(
    layout: Layout, journal: Journal, fresh: FittedModel, fingerprint: dict[str, str]
) -> FittedModel | None:
    """The journal's model on every rank, if it is of the same job as `fresh`."""
    with layout.ranks.together():
        content = journal.recall() if layout.ranks.rank == 0 else None
    content = layout.ranks.allgather_objects(content)[0]
    if content is None:
        return None
    with layout.ranks.together():
        model, theirs = read_model(io.BytesIO(content), f"The checkpoint {journal}")
        if not isinstance(theirs, dict):
            raise ParameterError(f"{journal} is a saved model, not a checkpoint: use init_model.")
        differences = [
            f"{name}={model.parameters.get(name)!r}, not {fresh.parameters.get(name)!r}"
            for name in sorted(model.parameters | fresh.parameters)
            if model.parameters.get(name) != fresh.parameters.get(name)
        ]
        differences += [
            f"other {part}" for part in fingerprint if theirs.get(part) != fingerprint[part]
        ]
        if differences:
            raise ParameterError(
                f"The checkpoint {journal} was made with {'; '.join(differences)}. "
                "Delete it, or choose another path, to start afresh."
            )
    return model


def fingerprint_of(
    layout: Layout, fresh: FittedModel, train: Dataset, evaluation: Sequence[Dataset]
) -> dict[str, str]:
    """Digests of a job's inputs that are the same however they are stored and spread."""
    features, labels, weights, offsets = _digests(layout, train)
    parts: dict[str, Any] = {
        "data (features)": (fresh.schema.to_json(), features),
        "data (labels)": (fresh.targets.to_json(), labels),
        "data (sample weights)": weights,
        "data (base_margin)": offsets,
        "data (eval_set)": [_digests(layout, data) for data in evaluation],
        "init_model": model_digest(replace(fresh, parameters={})) if fresh.n_rounds else None,
    }
    return {name: sha256(repr(part).encode()).hexdigest()[:16] for name, part in parts.items()}


def own_digest(array: HostArray | None) -> int:
    """Of one rank's own labels, weights or margins."""
    return 0 if array is None else _cell_sum(array, 0, 0)


def _digests(layout: Layout, data: Dataset) -> list[Any]:
    rows, features, to_host = data.rows, data.features, layout.backend.to_host

    def by_rows(array: Any) -> list[int]:
        own = 0 if array is None else _cell_sum(to_host(array), rows.first_row, 0)
        return [rows.n_rows, sum(layout.row_ranks.allgather_objects(own)) % 2**64]

    on_host = (
        features if issparse(features) or isinstance(features, np.ndarray) else to_host(features)
    )
    own = _cell_sum(on_host, rows.first_row, layout.columns.start)
    cells = sum(layout.ranks.allgather_objects(own)) % 2**64
    return [cells, by_rows(rows.labels), by_rows(rows.weights), by_rows(data.offsets)]


def _cell_sum(table: Features, first_row: int, first_column: int) -> int:
    """The sum, modulo 2**64, of each cell's bits times odd keys of its row and its column."""
    n_rows, n_columns = table.shape
    row_keys = draw(WORD(1), first_row + np.arange(n_rows)) | WORD(1)
    column_keys = draw(WORD(2), first_column + np.arange(n_columns)) | WORD(1)
    if issparse(table):
        cells = table.tocoo()
        return int((_bits(cells.data) * row_keys[cells.row]) @ column_keys[cells.col])
    step = max(1, _BLOCK_CELLS // max(n_columns, 1))
    blocks = (slice(start, start + step) for start in range(0, n_rows, step))
    return sum(int(row_keys[some] @ (_bits(table[some]) @ column_keys)) for some in blocks) % 2**64


def _bits(values: HostArray) -> Words:
    """Zero for either zero, so that sparse and dense agree, and one pattern for every NaN."""
    wide = np.add(values, 0.0, dtype=np.float64)
    np.copyto(wide, np.nan, where=np.isnan(values))
    bits: Words = wide.view(WORD)
    # Round numbers differ only in their top bits, which a product would push out.
    top = bits >> 32
    bits ^= top
    top >>= 20
    bits ^= top
    return bits

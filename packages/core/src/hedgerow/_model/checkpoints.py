"""Snapshots of a fit, and the checks that let another fit go on from one."""

import io
import os
import time
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from hedgerow._files import atomic_write, remove_drafts
from hedgerow._params.checking import UNSTORED_DEFAULTS
from hedgerow._params.defaults import AUTO, AUTOMATIC
from hedgerow.interfaces import CheckpointMismatchError, Collective, Journal, ParameterError

from .file import read_model, write_model
from .fitted import FittedModel

#: After a write, a fit works this many times as long before it writes again.
_WORK_PER_WRITE = 20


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


def open_journal(checkpoint: str | os.PathLike[str] | Journal | None, rank: int) -> Journal | None:
    return (
        FileJournal(checkpoint, rank) if isinstance(checkpoint, str | os.PathLike) else checkpoint
    )


def model_bytes(model: FittedModel, fingerprint: dict[str, str] | None = None) -> bytes:
    content = io.BytesIO()
    write_model(content, model, fingerprint)
    return content.getvalue()


def model_digest(model: FittedModel) -> str:
    return sha256(model_bytes(model)).hexdigest()[:16]


class Checkpoints:
    """A fit's journal, with the digests of the inputs that its snapshots belong to.

    `fingerprint(True)` digests the features' values, and `fingerprint(False)` their bins.
    """

    def __init__(
        self, journal: Journal, ranks: Collective, fingerprint: Callable[[bool], dict[str, str]]
    ) -> None:
        self._journal, self._ranks, self._fingerprint = journal, ranks, fingerprint
        self._digests = fingerprint(False)

    def recall(self, fresh: FittedModel, warn: Callable[[str], None] | None = None) -> FittedModel:
        """The journal's model on every rank, or else `fresh`. It must be of the same job."""
        journal, ranks = self._journal, self._ranks
        with ranks.together():
            content = journal.recall() if ranks.rank == 0 else None
        if (content := ranks.allgather_objects(content)[0]) is None:
            return fresh
        with ranks.together():
            model, theirs = read_model(io.BytesIO(content), f"The checkpoint {journal}")
            if not isinstance(theirs, dict):
                raise ParameterError(
                    f"{journal} is a saved model, not a checkpoint: use init_model."
                )
        # The first release wrote no `resolved`, and digests of the values.
        ours = self._fingerprint(True) if model.resolved is None else self._digests
        chosen = fresh.resolved or {}
        if model.resolved is None:
            now_automatic = chosen.keys() & {"subsample", "cat_penalty", "multi_strategy"}
            model = replace(
                model, resolved={name: model.parameters[name] for name in now_automatic}
            )
        then, now = _given(model), _given(fresh)
        differences = [
            f"{name}={then.get(name)!r}, not {now.get(name)!r}"
            for name in sorted(then | now)
            if then.get(name) != now.get(name)
        ]
        parts = [part for part in ours if theirs.get(part) != ours[part]]
        # Other features give other cuts, and so change the bins of an unchanged evaluation set.
        follows = "data (eval_set)" if "data (features)" in parts else None
        differences += [f"other {part}" for part in parts if part != follows]
        with ranks.together():
            if differences:
                raise CheckpointMismatchError(
                    f"The checkpoint {journal} was made with {'; '.join(differences)}. "
                    "Delete it, or choose another path, to start afresh."
                )
        if any(chosen.get(name) != value for name, value in (model.resolved or {}).items()):
            if warn is not None:
                warn(
                    f"The checkpoint {journal} was made with other automatic settings, so the fit "
                    "starts afresh. They follow n_estimators: to add rounds, start from params_."
                )
            return fresh
        return replace(model, parameters=fresh.parameters, resolved=fresh.resolved)

    def record(self, rounds: int, make_model: Callable[[], FittedModel], *, final: bool) -> None:
        digests = self._digests
        with self._ranks.together():
            self._journal.record(rounds, lambda: model_bytes(make_model(), digests), final=final)


def _given(model: FittedModel) -> dict[str, Any]:
    given = UNSTORED_DEFAULTS | model.given_parameters()
    chosen = (model.resolved or {}).keys() & AUTOMATIC
    return given | dict.fromkeys(chosen, AUTO)

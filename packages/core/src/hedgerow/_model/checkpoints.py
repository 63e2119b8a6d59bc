"""Snapshots of a fit, and the checks that let another fit go on from one."""

import io
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from hedgerow._files import atomic_write, remove_drafts
from hedgerow.interfaces import (
    CheckpointMismatchError,
    Collective,
    Journal,
    ModelFileError,
    ParameterError,
)

from .file import read_as_written, write_model
from .fitted import FittedModel, TargetScaling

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


def model_bytes(model: FittedModel, checkpoint: dict[str, Any] | None = None) -> bytes:
    content = io.BytesIO()
    write_model(content, model, checkpoint)
    return content.getvalue()


def model_digest(model: FittedModel) -> str:
    return sha256(model_bytes(model)).hexdigest()[:16]


@dataclass(frozen=True)
class SavedFit:
    """The progress of an earlier run of a fit, as its checkpoint holds it."""

    model: FittedModel  #: as its last round left it, before any calibration
    was_stopped: bool  #: by a callback
    is_of_this_run: bool  #: so that none of the user's code can have changed
    has_same_shards: bool  #: whether each rank held as many rows as it does now


class Checkpoints:
    """A fit's journal, which takes and gives only snapshots of that fit."""

    def __init__(
        self,
        journal: Journal,
        ranks: Collective,
        parameters: Mapping[str, Any],
        digests: dict[str, str],
        shards: list[int],
    ) -> None:
        """Read what the journal holds, and raise if that is of other parameters or inputs.

        `parameters` are the stored ones, as the user gave them. `digests` has one for each input,
        by its name, and `shards` has the number of training rows on each rank.
        """
        self._journal, self._ranks, self._digests, self._shards = journal, ranks, digests, shards
        self.saved = self._recall(parameters)

    def record(
        self,
        rounds: int,
        make_model: Callable[[], FittedModel],
        *,
        final: bool,
        was_stopped: bool = False,
        awaits_calibration: bool = False,
        raw_scaling: TargetScaling | None = None,
    ) -> None:
        """Offer the journal a snapshot. `raw_scaling` is the model's before it was calibrated."""
        entry = {
            "digests": self._digests,
            "shards": self._shards,
            "was_stopped": was_stopped,
            "awaits_calibration": awaits_calibration,
            "raw_scaling": raw_scaling
            and [raw_scaling.centre.tolist(), raw_scaling.scale.tolist()],
        }
        with self._ranks.together():
            self._journal.record(rounds, lambda: model_bytes(make_model(), entry), final=final)

    def has_more_rounds_than(self, model: FittedModel) -> bool:
        """Return whether a snapshot of this model would lose rounds that are saved."""
        return self.saved is not None and self.saved.model.n_rounds > model.n_rounds

    def refuse(self, differences: Sequence[str]) -> NoReturn:
        """Raise that the checkpoint is of another fit. Every rank must call it."""
        with self._ranks.together():
            raise CheckpointMismatchError(
                f"The checkpoint {self._journal} was made with {'; '.join(differences)}. "
                "Delete it, or choose another path, to start afresh."
            )

    def _recall(self, parameters: Mapping[str, Any]) -> SavedFit | None:
        journal, ranks = self._journal, self._ranks
        with ranks.together():
            content = journal.recall() if ranks.rank == 0 else None
        content, is_of_this_run = ranks.allgather_objects((content, journal.recalls_this_run()))[0]
        if content is None:
            return None
        with ranks.together():
            model, entry = read_as_written(io.BytesIO(content), f"The checkpoint {journal}")
            if not isinstance(entry, dict):
                raise ParameterError(
                    f"{journal} is a saved model, not a checkpoint: use init_model."
                )
            if "digests" not in entry:
                raise CheckpointMismatchError(
                    f"The checkpoint {journal} is from an earlier release, which trained "
                    "otherwise. To keep its rounds, pass it as init_model and give checkpoint "
                    "another path."
                )
            try:
                digests = dict(entry["digests"])
                saved = SavedFit(
                    model=_before_finishing(model, entry["raw_scaling"]),
                    was_stopped=bool(entry["was_stopped"]),
                    is_of_this_run=is_of_this_run,
                    has_same_shards=entry["shards"] == self._shards,
                )
            except (KeyError, TypeError, ValueError) as error:
                raise ModelFileError(f"The checkpoint {journal} is damaged: {error}") from error
        if differences := self._differences(model.given_parameters(), parameters, digests):
            self.refuse(differences)
        return saved

    def _differences(
        self, then: Mapping[str, Any], now: Mapping[str, Any], digests: Mapping[str, str]
    ) -> list[str]:
        differences = [
            f"{name}={then.get(name)!r}, not {now.get(name)!r}"
            for name in sorted({*then, *now})
            if then.get(name) != now.get(name)
        ]
        parts = [part for part, digest in self._digests.items() if digests.get(part) != digest]
        # Other features give other cuts, and so change the bins of an unchanged evaluation set.
        follows = "data (eval_set)" if "data (features)" in parts else None
        return differences + [f"other {part}" for part in parts if part != follows]


def _before_finishing(model: FittedModel, raw_scaling: Any) -> FittedModel:
    """Return the model without what its fit learned after the last round."""
    scaling = model.scaling
    if raw_scaling is not None:
        scaling = TargetScaling(*np.array(raw_scaling, float).reshape(2, len(scaling.scale)))
    if isinstance(metric := model.parameters.get("threshold"), str):
        model = model.with_threshold(metric)
    return replace(model, scaling=scaling, baseline=None, profile=None)

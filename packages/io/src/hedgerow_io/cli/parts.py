"""Which rows `--holdout` and `--cv` train on, and which they score."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from hedgerow.interfaces import DataError, Flags, SingleRank, Sums
from hedgerow.toolkit import counted
from hedgerow.toolkit.data import SCHEMES
from hedgerow.toolkit.fitting import Recipe
from hedgerow_io.cli.scanning import Origin
from hedgerow_io.messages import note
from hedgerow_io.reading.file_data import FileData


class Part(NamedTuple):
    """The rows of one fit, and the rows on which it is scored."""

    train: Flags
    test: Flags


@dataclass(frozen=True)
class Plan:
    """The parts to score, and a sentence that tells the user how they were chosen."""

    parts: list[Part]
    description: str


def plan_scoring(
    data: FileData,
    origin: Origin,
    recipe: Recipe,
    task: str,
    *,
    share: float | None,
    n_folds: int | None,
) -> Plan:
    """Hold out that share of the rows, or else that many folds. Raise if a part cannot be used.

    Every rank has the whole table, and so finds the same parts by itself.
    """
    rows = data.by_argument
    if origin.is_scanned(data):
        rows = {"X": origin.scan(data, recipe.parameters, SingleRank(), None)}
    held_out = recipe.held_out_parts(rows)
    if n_folds is not None:
        positions = held_out.folds(n_folds, option := f"--cv {n_folds}")
    else:
        assert share is not None
        positions = [held_out.share(share, option := f"--holdout {share}")]
    n_rows = data.targets.num_rows
    parts = [Part(_flags(train, n_rows), _flags(test, n_rows)) for train, test in positions]
    if task == "classification" and data.targets.num_columns == 1:
        parts = _of_known_classes(parts, data.targets.column(0), option)
    if task == "survival":
        events = data.targets["event"].to_numpy().astype(bool)
        if not all(events[part.train].any() for part in parts):
            raise DataError(f"There are too few events for {option}: a fit would have none.")
    return Plan(parts, _description(parts, held_out.scheme, data))


def _flags(positions: Sums, n_rows: int) -> Flags:
    flags = np.zeros(n_rows, bool)
    flags[positions] = True
    return flags


def _of_known_classes(parts: list[Part], labels: Any, option: str) -> list[Part]:
    """Return the parts without the test rows of a class that their training rows lack."""
    classes = pc.index_in(labels, pc.unique(labels)).to_numpy()
    scorable, n_left_out = [], 0
    for train, test in parts:
        known = np.unique(classes[train])
        if len(known) < 2:
            raise DataError(f"With {option}, a fit would have rows of only one class to train on.")
        is_known = np.isin(classes, known)
        n_left_out += int(np.count_nonzero(test & ~is_known))
        if (test & is_known).any():
            scorable.append(Part(train, test & is_known))
    if not scorable:
        raise DataError(f"With {option}, no held-out row has a class that the training rows have.")
    if n_left_out:
        note(
            f"The scores leave out {counted(n_left_out, 'held-out row')} of a class that the "
            "fit's training rows lack."
        )
    return scorable


def _description(parts: list[Part], scheme: str, data: FileData) -> str:
    rows = counted(sum(int(part.test.sum()) for part in parts), "row")
    how, trained = SCHEMES[scheme], "did not train on"
    if scheme == "time":
        trained = "trained only on what came before"
        for argument, units in (("qid", "queries"), ("groups", "groups")):
            if argument in data.per_row:
                how = f"of the {units} that begin latest"
                trained = f"trained on {units} that began before"
    if len(parts) == 1:
        return f"Scores of {rows} {how}, by a model that {trained} them."
    return f"Scores of {rows} {how}, in {len(parts)} folds, each by a model that {trained} it."

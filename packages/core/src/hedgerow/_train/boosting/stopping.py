"""Early stopping: which rows it watches, and when it ends a fit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hedgerow._dataset.rows import Rows
from hedgerow._dataset.splitting import Splitter
from hedgerow._dataset.splitting.copies import RowDigests, are_among
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._train.tree.sampling import Purpose, tree_keys
from hedgerow.interfaces import DataError


class Watched(NamedTuple):
    """The evaluation set that early stopping goes by."""

    position: int
    scheme: str  #: how its rows were held out


def watched_set(job: Job, layout: Layout, train: Rows, evaluation: list[Rows]) -> Watched | None:
    """Return the last evaluation set that was not taken from the training rows, if there is one."""
    if not evaluation:
        return None
    table = train.bins(layout, job.parameters["max_bin"])
    known = RowDigests.of(train, table).whole
    for position, data in reversed(list(enumerate(evaluation))):
        own = data.bins(layout, job.parameters["max_bin"], table.cuts)
        if not are_among(data, own, train, known):
            return Watched(position, "eval_set")
    return None


def validation_split(job: Job, layout: Layout, data: Rows) -> tuple[Rows, Rows, str]:
    """Return the rows to train on, the `validation_fraction` to stop by, and how it was drawn."""
    key = tree_keys(job.parameters["random_state"], 0)[Purpose.VALIDATION]
    splitter = Splitter(data, data.bins(layout, job.parameters["max_bin"]))
    is_held = splitter.share(key, job.parameters["validation_fraction"])
    train, held_out = data.subset(~is_held), data.subset(is_held)
    with job.ranks.together():
        if held_out.n_rows == 0:
            raise DataError(
                f"There are too few {splitter.scheme} to hold any out for early_stopping_rounds. "
                "Pass an eval_set, or leave early stopping off."
            )
    return train, held_out, splitter.scheme


@dataclass
class EarlyStopping:
    """Watches one metric. NaN is worse than any number."""

    patience: int
    higher_is_better: bool
    best_round: int | None = None
    best_value: float = math.nan
    _best_loss: float = math.inf
    _stale_rounds: int = 0

    def observe(self, round_number: int, value: float) -> None:
        loss = -value if self.higher_is_better else value
        if self.best_round is None or loss < self._best_loss:
            self.best_round, self.best_value, self._stale_rounds = round_number, value, 0
            self._best_loss = math.inf if math.isnan(loss) else loss
        else:
            self._stale_rounds += 1

    @property
    def exhausted(self) -> bool:
        return self._stale_rounds >= self.patience

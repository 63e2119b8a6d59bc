"""Early stopping: which rows it watches, and when it ends a fit."""

import math
from dataclasses import dataclass, replace

from hedgerow._dataset.class_weights import favour_positives
from hedgerow._dataset.loading import check_every_target_has_weight
from hedgerow._dataset.splitting import Splitter
from hedgerow._dataset.splitting.copies import RowDigests, are_among
from hedgerow._train.fit import BoostingFit, Watched
from hedgerow._train.tree.sampling import Purpose, tree_keys


def hold_out(fit: BoostingFit) -> BoostingFit:
    """Choose the rows that early stopping watches, if it is on.

    They are the last evaluation set that was not taken from the training rows, or else a
    `validation_fraction` of those, which becomes one more evaluation set.
    """
    config, layout, rows = fit.config, fit.layout, fit.train
    if not config.early_stopping_rounds:
        return fit
    table = rows.bins(layout, config.max_bin)
    if fit.evaluation:
        known = RowDigests.of(rows, table).whole
        for position, own in reversed(list(enumerate(fit.evaluation))):
            if not are_among(own, own.bins(layout, config.max_bin, table.cuts), rows, known):
                return replace(fit, watched=Watched(position, "eval_set"))

    splitter, key = Splitter(rows, table), tree_keys(config.random_state, 0)[Purpose.VALIDATION]
    is_held = splitter.share(key, config.validation_fraction)
    train, held_out = rows.subset(~is_held), rows.subset(is_held)
    if held_out.n_rows == 0:
        rows.refuse(
            f"There are too few {splitter.scheme} to hold any out for early_stopping_rounds. "
            "Pass an eval_set, or leave early stopping off."
        )
    check_every_target_has_weight(train, fit.start.targets)
    return replace(
        fit,
        train=train,
        evaluation=[*fit.evaluation, favour_positives(held_out, config.scale_pos_weight)],
        watched=Watched(len(fit.evaluation), splitter.scheme),
    )


@dataclass
class EarlyStopping:
    """Follows one metric, and notices when it has stopped improving. NaN is the worst value."""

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
    def certain_rounds(self) -> int:
        """How many more rounds there will be at least, whatever their values."""
        return self.patience - self._stale_rounds

    @property
    def exhausted(self) -> bool:
        return self._stale_rounds >= self.patience

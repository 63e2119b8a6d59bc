"""What a forest learns after its last tree."""

from dataclasses import replace
from functools import partial
from typing import Final

from hedgerow._dataset.rows import Rows
from hedgerow._model import FittedModel, initial_margins, unscaled
from hedgerow._params.config import ForestConfig
from hedgerow._train.fit import Fit, Trained
from hedgerow._train.profiling import forest_moments, with_profile
from hedgerow._train.threshold import with_chosen_threshold
from hedgerow._train.tree.replay import Replay
from hedgerow.interfaces import Array

from .training import ForestTraining

#: Fewer trees would vote in steps too coarse for a threshold.
_LEAST_LOCAL_TREES: Final = 32


def finish_forest(training: ForestTraining, model: FittedModel) -> Trained:
    """Return the forest with what it learns after its last tree, and record it."""
    if isinstance(training.fit.config.threshold, str):
        model = _with_threshold(training.fit, model)
    model = with_profile(training.fit, model, partial(forest_moments, model, training.numbers))
    trained = training.with_out_of_bag(model)
    training.record_finished(trained.model)
    return trained


def _with_threshold(fit: Fit[ForestConfig], model: FittedModel) -> FittedModel:
    config = replace(fit.config, checkpoint=None, oob_score=False)
    if fit.has_own_cuts:
        # The rows never leave their rank, so each rank holds out some of its own.
        n_trees = config.n_estimators
        share = max(n_trees // fit.job.ranks.size, min(n_trees, _LEAST_LOCAL_TREES))
        fit, config = fit.alone(), replace(config, n_estimators=share)
    elif config.data_split == "broadcast":
        # The trees are the same, and every rank has them all for its own held-out rows.
        config = replace(config, data_split="row")

    def refit(rest: Rows, fold: Rows) -> Array:
        trial = ForestTraining(replace(fit, job=fit.job.silent(), config=config, train=rest))
        forest, ops = trial.run(), fit.layout.backend
        sums = initial_margins(ops, forest.base_margin, len(fold.labels))
        Replay(fit.layout, fold).add_trees(forest.trees, sums)
        return unscaled(ops, forest.scaling, sums) / len(forest.trees)

    return with_chosen_threshold(fit, model, refit)

"""A whole fit, from top to bottom."""

from collections.abc import Callable, Sequence

from hedgerow._dataset.given import GivenData
from hedgerow._model import FittedModel
from hedgerow._params.config import BoostingConfig, ForestConfig, TreeConfig
from hedgerow._progress import Displays, phase
from hedgerow._words import warn_user
from hedgerow.interfaces import Collective

from .boosting.finishing import finish
from .boosting.stopping import hold_out
from .boosting.training import Training
from .fit import Trained, open_job
from .forest.finishing import finish_forest
from .forest.training import ForestTraining
from .loading import load_for_boosting, load_for_forest
from .tuning import choose_settings


def train(
    dataset: GivenData,
    config: TreeConfig,
    ranks: Collective,
    *,
    eval_sets: Sequence[GivenData] = (),
    init_model: FittedModel | None = None,
    displays: Displays = (),
    warn: Callable[[str], None] = warn_user,
) -> Trained:
    """Fit a model. Every rank calls this with its own part of the data and the same config.

    `displays` are told of the progress, and `warn` must reach the user from wherever this runs.
    """
    job = open_job(config, ranks, displays, warn)
    if isinstance(config, ForestConfig):
        forest = ForestTraining(load_for_forest(job, config, dataset))
        return finish_forest(forest, forest.run())

    assert isinstance(config, BoostingConfig)
    fit = load_for_boosting(job, config, dataset, eval_sets, init_model)
    fit = hold_out(fit)
    fit = choose_settings(fit)
    training = Training(fit)
    with phase("Training"):
        model = training.run()
    return Trained(finish(training, model))

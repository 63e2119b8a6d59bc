"""Running a forest's fit on its ranks, and where its trees end up."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hedgerow._training.forests.fit import GrownForest
from hedgerow._training.forests.gathering import all_trees
from hedgerow._training.forests.shares import APART
from hedgerow.interfaces import Collective, ForScheduler, Launcher, Outcome, ParameterError, Trees

from .execution import open_backend, open_collective
from .forest_fitting import check_checkpoint, start_forest
from .keepers import Ranks, Stand, Workers
from .launching import Displays, launch_ranks
from .parameters import checked, checked_together
from .preparing import Kind
from .progress import progress_bar
from .scattered import Outline, Scattered
from .serving import Serving


def fit_here(estimator: Any, arguments: Mapping[str, Any]) -> tuple[Serving, Any]:
    """As one rank, which may be the only one: the forest, and its rows' out-of-bag predictions."""
    ranks = open_collective(estimator.communicator, estimator.timeout)
    parameters = estimator._parameters
    with ranks.aborting():
        training = start_forest(estimator._kind, parameters, ranks, **arguments)
        verbose = checked("verbose", estimator.verbose) if ranks.rank == 0 else False
        with progress_bar(verbose) as displays:
            grown = training.run(displays)
        if parameters["data_split"] not in APART or ranks.size == 1:
            serving = Serving(grown.model)
        elif parameters["gather_trees"]:
            serving = Serving(replace(grown.model, trees=all_trees(ranks, grown.model.trees)))
        else:
            outline, stand = _left_standing(grown, parameters, ranks)
            serving = Scattered(outline, Ranks(stand, ranks))
    return serving, grown.out_of_bag


def fit_on_cluster(
    launcher: Launcher, estimator: Any, arguments: Mapping[str, Any]
) -> tuple[Serving, Any]:
    """The forest, and the lazy out-of-bag predictions."""
    parameters = checked_together(estimator._parameters, is_forest=True)
    check_checkpoint(parameters)
    if isinstance(arguments["X"], ForScheduler) and not parameters["gather_trees"]:
        raise ParameterError("gather_trees=False needs a client that stays connected after fit.")
    outcomes = launch_ranks(launcher, estimator, arguments, _fit_launched_rank)
    first = outcomes.results[0]
    if outcomes.parts is not None:
        return Scattered(first, Workers(outcomes.parts, len(outcomes.results))), outcomes.rows
    if parameters["data_split"] in APART:
        first = replace(first, trees=Trees.concatenate([own.trees for own in outcomes.results]))
    return Serving(first), outcomes.rows


def _fit_launched_rank(
    kind: Kind,
    parameters: Mapping[str, Any],
    ranks: Collective,
    arguments: Mapping[str, Any],
    displays: Displays,
) -> Outcome:
    """Each tree goes to the caller once, or not at all."""
    grown = start_forest(kind, parameters, ranks, **arguments).run(displays)
    data_split, is_first = parameters["data_split"], ranks.rank == 0
    rows = grown.out_of_bag if is_first or data_split != "column" else None
    if parameters["gather_trees"]:
        return Outcome(grown.model if is_first or data_split in APART else None, None, rows)
    outline, stand = _left_standing(grown, parameters, ranks)
    return Outcome(outline if is_first else None, stand, rows)


def _left_standing(
    grown: GrownForest, parameters: Mapping[str, Any], ranks: Collective
) -> tuple[Outline, Stand]:
    backend = open_backend(parameters["backend"], parameters["n_jobs"], ranks)
    outline = Outline.of(grown.model, int(parameters["n_estimators"]), ranks)
    return outline, Stand(grown.model, grown.numbers, backend)

"""What the steps of a fit hand to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeAlias

from hedgerow import _registry
from hedgerow._dataset.rows import Rows
from hedgerow._dataset.scaling import less_offsets, refuse_outliers
from hedgerow._dataset.weight_units import weight_unit
from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel
from hedgerow._model.checkpoints import Checkpoints
from hedgerow._params.config import BoostingConfig, Config, TreeConfig
from hedgerow._params.execution import open_backend
from hedgerow._progress import Displays
from hedgerow.interfaces import (
    Collective,
    Floats,
    Metric,
    Objective,
    SingleRank,
    SplitEvaluator,
    TreeBackend,
)


@dataclass(frozen=True)
class Job:
    """What one rank works with, and its ways to reach the user."""

    ranks: Collective
    backend: TreeBackend
    evaluator: SplitEvaluator
    displays: Displays
    warn: Callable[[str], None]

    def silent(self) -> Self:
        """Return the job for a fit of which the user sees nothing."""
        return replace(self, displays=(), warn=lambda _: None)


def open_job(
    config: TreeConfig, ranks: Collective, displays: Displays, warn: Callable[[str], None]
) -> Job:
    """Open the back end and the split evaluator that the config names, on all ranks."""
    with ranks.together():
        backend, choice = open_backend(config.backend, config.n_jobs, ranks), config.split_evaluator
        own = _registry.create("split_evaluator", choice) if isinstance(choice, str) else choice
        return Job(ranks, backend, own or backend.split_evaluator(), displays, warn)


class Watched(NamedTuple):
    """The evaluation set that early stopping goes by."""

    position: int
    scheme: str  #: how its rows were held out


@dataclass(frozen=True)
class Fit(Generic[Config]):
    """One rank's fit before its first tree. Each step returns it with more filled in."""

    job: Job
    config: Config
    layout: Layout
    #: The model that gets the new trees: an empty one, or `init_model` on the new data's columns.
    start: FittedModel
    init_model: FittedModel | None
    objective: Objective
    metrics: Sequence[Metric]
    train: Rows
    evaluation: Sequence[Rows]

    #: (targets, classes): what the weights of `train` were multiplied by.
    class_weights: Floats | None = None
    watched: Watched | None = None  #: set for early stopping
    checkpoints: Checkpoints | None = None
    members: Sequence[Config] = ()  #: the chosen settings; several only in a blend

    @property
    def has_own_cuts(self) -> bool:
        """Whether each of several ranks bins its rows alone, as for a "local" forest."""
        return self.config.data_split == "local" and self.job.ranks.size > 1

    def alone(self) -> Self:
        """Return the fit on this rank's rows, as if no other rank had any."""
        layout = replace(self.layout, row_ranks=SingleRank())
        return replace(self, layout=layout, train=self.train.alone())


BoostingFit: TypeAlias = Fit[BoostingConfig]


def with_weight_unit(fit: Fit[Config]) -> Fit[Config]:
    """Find the weight of an ordinary row, and refuse a weight or label that drowns the others."""
    objective = fit.objective
    # An objective's own split gradients need not grow with the weights.
    unit = 1.0 if objective.has_split_gradients else weight_unit(fit.train)
    if objective.scales_targets and not objective.is_robust:
        refuse_outliers(less_offsets(fit.train, objective))
    return fit if unit == 1 else replace(fit, config=replace(fit.config, weight_unit=unit))


class Trained(NamedTuple):
    """What one rank has at the end of a fit."""

    model: FittedModel  #: with all the trees, unless each rank grew its own part of a forest
    tree_numbers: range = range(0)  #: the places of a forest's trees among those of all ranks
    out_of_bag: Floats | None = None  #: a forest's predictions for this rank's rows

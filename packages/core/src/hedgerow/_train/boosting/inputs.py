"""What a boosting fit starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow._dataset.rows import Rows
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._objectives.losses import Quantile
from hedgerow._params.config import BoostingConfig
from hedgerow._params.defaults import is_tuned_by_hand
from hedgerow.interfaces import Metric, Objective

from .stopping import Watched


@dataclass(frozen=True)
class BoostingInputs:
    """All that a fit needs, checked and binned."""

    job: Job
    layout: Layout
    train: Rows
    evaluation: Sequence[Rows]
    objective: Objective
    metrics: Sequence[Metric]
    members: Sequence[BoostingConfig]  #: one, unless the model is a blend
    watched: Watched | None = None  #: set for early stopping

    @property
    def config(self) -> BoostingConfig:
        """For the settings that all members share."""
        return self.members[0]

    @property
    def calibrates(self) -> bool:
        """Whether the fit ends by calibrating its spreads or its quantiles."""
        objective = self.objective
        # Overfitting pulls quantiles towards the median from both sides, and leaves that in place.
        has_tails = isinstance(objective, Quantile) and objective.leaf_quantiles != (0.5,)
        return objective.has_spread or (has_tails and not is_tuned_by_hand(self.job.parameters))

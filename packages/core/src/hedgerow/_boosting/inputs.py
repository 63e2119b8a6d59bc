"""What a boosting fit starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

from hedgerow._dataset.loading import LabelledData
from hedgerow._distributed.job import Job
from hedgerow._distributed.layout import Layout
from hedgerow._params.config import BoostingConfig
from hedgerow.interfaces import Metric, Objective

from .stopping import Watched


@dataclass(frozen=True)
class BoostingInputs:
    """All that a fit needs, checked and binned."""

    job: Job
    layout: Layout
    train: LabelledData
    evaluation: Sequence[LabelledData]
    objective: Objective
    metrics: Sequence[Metric]
    members: Sequence[BoostingConfig]  #: one, unless the model is a blend
    watched: Watched | None = None  #: set for early stopping

    @property
    def config(self) -> BoostingConfig:
        """For the settings that all members share."""
        return self.members[0]

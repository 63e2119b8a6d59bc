"""The share of a table that a launcher gave to this rank, as a source."""

from collections.abc import Iterator

from hedgerow._dataset.given import GivenLabels
from hedgerow.interfaces import Batch, Batches, Source
from hedgerow.interfaces.sources import Needed


class Launched(Source):
    """Features that come in batches, whose labels came whole."""

    label, stamp, applies_roles = "the partitions", (), True

    def __init__(self, features: Batches, labels: GivenLabels) -> None:
        self._features, self.labels = features, labels

    @property
    def n_rows(self) -> int:
        return self._features.shape[0]

    def batches(self, needed: Needed) -> Iterator[Batch]:
        row = 0
        for table in self._features:
            yield Batch(f"the partition at row {row:,} of a worker's share", table)
            row += table.shape[0]

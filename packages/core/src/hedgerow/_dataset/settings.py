"""The parameters that say how a table is read and binned."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from hedgerow._data import Schema, agree_schema
from hedgerow._data.ranks import Surveyed
from hedgerow._params.config import TreeConfig
from hedgerow.interfaces import Collective


class TableSettings(NamedTuple):
    """The checked parameters that a `Dataset` has in common with an estimator."""

    max_bin: int
    categorical_features: Sequence[str | int] | None
    text_features: Sequence[str | int] | None
    data_split: str
    backend: str

    @classmethod
    def of(cls, config: TreeConfig) -> Self:
        return cls._make(getattr(config, name) for name in cls._fields)

    @property
    def by(self) -> str:
        """What the ranks hold different ones of: "row" or "column"."""
        return "column" if self.data_split == "column" else "row"

    def agree_schema(self, table: Surveyed, ranks: Collective) -> tuple[Schema, range]:
        """Return the schema of all ranks' table, and the positions of this rank's columns."""
        return agree_schema(table, self.categorical_features, ranks, self.by, self.text_features)

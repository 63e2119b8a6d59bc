"""What files are read for, which decides the columns that count and the types that they get."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from hedgerow.interfaces import Roles
from hedgerow.toolkit.models import Feature, Schema
from hedgerow_io.reading.inference import CellReader
from hedgerow_io.reading.names import name_key
from hedgerow_io.reading.options import ReadOptions


@dataclass(frozen=True)
class Purpose(ABC):
    """What the user or a model asks of the files, which the reader of each format consults."""

    roles: Roles
    options: ReadOptions
    schema: Schema | None  #: if a model or a training file has fixed the features

    @abstractmethod
    def partition(self, name: str, cells: pa.ChunkedArray, reader: CellReader) -> pa.ChunkedArray:
        """Convert a column that folders name. `cells` has the text of each file's folder."""

    @property
    def expected(self) -> list[str]:
        """The names that a header should have."""
        return [*((self.schema and self.schema.names) or ()), *self.roles.labels]

    def feature(self, name: str) -> Feature | None:
        """Return the known feature that a column of this name stands for, if there is one."""
        return self._features.get(name) or self._features.get(name_key(name))

    def asks_for(self, name: str) -> bool:
        """Return whether the user or the model names the column, other than to drop it."""
        return name_key(name) in self._asked

    def uses(self, name: str) -> bool:
        """Return whether the column's values may matter."""
        if self.schema is None:
            return name not in self.roles.drop or self.asks_for(name)
        return not self.schema.names or self.asks_for(name)

    def needs_every_digit(self, name: str) -> bool:
        """Return whether the column's numbers are identifiers, which must not be rounded."""
        roles, feature = self.roles, self.feature(name)
        exact = (*self.options.keep, *roles.qid, *roles.groups, *roles.categorical)
        return is_among(name, exact) or bool(feature and feature.categories)

    @cached_property
    def _features(self) -> dict[str, Feature]:
        named = {own.name: own for own in (self.schema.columns if self.schema else ()) if own.name}
        return {name_key(name): own for name, own in named.items()} | named

    @cached_property
    def _asked(self) -> set[str]:
        by_role = (name for role, own in vars(self.roles).items() if role != "drop" for name in own)
        return set(map(name_key, (*by_role, *self.options.keep, *self.expected)))


def is_among(name: str, names: Iterable[str]) -> bool:
    """Return whether a file's column is one of these, in any spelling."""
    return name_key(name) in map(name_key, names)

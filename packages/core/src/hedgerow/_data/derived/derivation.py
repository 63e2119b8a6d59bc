"""What all kinds of derived features have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hedgerow._data.feature import Feature


@dataclass(frozen=True)
class Derivation(ABC):
    """One or more features that are computed from input columns. Its fields are JSON values."""

    kind: ClassVar[str]

    #: The positions of the input columns, in rising order. The features follow the last of them.
    columns: tuple[int, ...]

    @abstractmethod
    def features(self, *inputs: Feature) -> list[Feature]:
        """Return the new features, named after the input columns, which all have names."""

    @abstractmethod
    def compute(self, *inputs: Any) -> Iterable[Any]:
        """Return each feature's values, from `Feature.reading` of each input column.

        The readings are of many rows, which gives arrays, or of one, which gives numbers.
        """

    @abstractmethod
    def is_sound(self, *inputs: Feature) -> bool:
        """Return whether fields that came from a file suit each other and these input columns."""

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields, without the tables that were made from them."""
        return {name: getattr(self, name) for name in self.__match_args__}

    @classmethod
    def from_json(cls, stored: dict[str, Any], columns: Sequence[Feature]) -> Self:
        """Return what `to_json` stored, or raise if it could not have."""
        values = (stored[name] for name in cls.__match_args__)
        own = cls(*(tuple(value) if isinstance(value, list) else value for value in values))
        is_in_order = list(own.columns) == sorted(set(own.columns)) and min(own.columns) >= 0
        if not (is_in_order and own.is_sound(*(columns[at] for at in own.columns))):
            raise ValueError(f"Its derived feature of the kind {cls.kind!r} is not sound.")
        return own

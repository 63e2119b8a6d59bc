"""Columns that a fit found doubtful as features: identifiers, and leaks of the target."""

from dataclasses import dataclass
from typing import Any, Final, Literal, Self

from hedgerow._data import Schema
from hedgerow._words import listed

_SENTENCES: Final = {
    "categories": "Nearly every row has its own category in {names}, so the trees can learn "
    "nothing there. Drop an identifier. For free text, or numbers or dates stored as text, name "
    "the column in text_features and leave derived_features on.",
    "identifier": "Each row seems to have its own value in {names}, as in an identifier, from "
    "which trees learn only the order of the rows. If it is one, drop it.",
    "leak": "{each}{names} alone predicts {target} perfectly. If it is made from the target, or is "
    "not known at the time of prediction, drop it.",
}


@dataclass(frozen=True)
class Suspects:
    """Some input columns that are doubtful for one reason."""

    #: A category for nearly every row, a whole number for each row, or a leak.
    kind: Literal["categories", "identifier", "leak"]
    columns: tuple[int, ...]  #: by position
    target: str | None = None  #: the one that leaks, if it has a name

    @classmethod
    def from_json(cls, stored: dict[str, Any], schema: Schema) -> Self:
        """Raise `ValueError`, `TypeError` or `KeyError` if the entry of a model file is unsound."""
        found = cls(stored["kind"], tuple(stored["columns"]), stored["target"])
        are_columns = [type(at) is int and 0 <= at < len(schema) for at in found.columns]
        is_named = isinstance(found.target, str | None)
        if not (found.kind in _SENTENCES and are_columns and all(are_columns) and is_named):
            raise ValueError("its doubtful columns are not sound")
        return found

    def sentence(self, schema: Schema) -> str:
        """Return the warning, with the columns' names and what to do about them."""
        return _SENTENCES[self.kind].format(
            each="Each of " * (len(self.columns) > 1),
            names=listed([schema.label(at) for at in self.columns]),
            target="the target" if self.target is None else listed([self.target]),
        )

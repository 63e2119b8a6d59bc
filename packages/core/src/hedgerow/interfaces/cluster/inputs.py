"""Taking the arguments of `fit` apart for distribution, and putting them together on a rank."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Final, Self

import numpy as np

#: The arguments that have a row for each row of X.
_PER_ROW: Final = ("X", "y", "sample_weight", "base_margin", "qid", "groups", "timestamps")


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit`, split into tables to share out and options that every rank gets."""

    #: The per-row arguments that are not None, by names such as "y of eval_set[0]" for errors.
    tables: Mapping[str, Any]
    #: The table names of the training set, then of each evaluation set. Each begins with its X.
    sets: tuple[tuple[str, ...], ...]
    options: Mapping[str, Any]
    #: The per-row arguments that are one number for every row, such as a `base_margin` of 0.
    numbers: Mapping[str, Any]

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Take apart the arguments that `Launcher.fit` was given."""
        sets = [{name: arguments[name] for name in _PER_ROW if name in arguments}]
        for at, data in enumerate(arguments.get("eval_set", ())):
            names = (f"{name} of eval_set[{at}]" for name in _PER_ROW)
            sets.append(dict(zip(names, data, strict=False)))
        given = {name: table for own in sets for name, table in own.items() if table is not None}
        numbers = {
            name: own
            for name, own in given.items()
            if name.startswith("base_margin")
            and (isinstance(own, Real) or (isinstance(own, np.ndarray) and own.ndim == 0))
        }
        return cls(
            {name: table for name, table in given.items() if name not in numbers},
            tuple(tuple(own) for own in sets),
            {name: arguments[name] for name in arguments.keys() - {*_PER_ROW, "eval_set"}},
            numbers,
        )

    def with_tables(self, tables: Mapping[str, Any]) -> Self:
        """Return these inputs with a rank's shares in place of the tables of the same names."""
        return replace(self, tables={**self.tables, **tables})

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `fit`, rebuilt from the tables and options."""
        training, *evaluation = self.sets
        given = {**self.tables, **self.numbers}
        arguments = {**{name: given.get(name) for name in training}, **self.options}
        if evaluation:
            arguments["eval_set"] = [tuple(map(given.get, names)) for names in evaluation]
        return arguments

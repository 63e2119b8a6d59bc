"""How well a fit did on rows that it held out."""

import math
from dataclasses import dataclass
from typing import Any, Final, Self

from hedgerow._words import quantity

#: For each way to hold rows out, what was held out, in words.
SCHEMES: Final = {
    "rows": "held out singly and in runs",
    "groups": "of groups that were held out whole",
    "queries": "of queries that were held out whole",
    "time": "that are the latest",
    "eval_set": "of the {eval_set}",
    "continued": "that the new rounds left out, but that init_model may have been trained on",
}


@dataclass(frozen=True)
class Validation:
    """A metric's value on held-out rows, beside that of a constant."""

    metric: str
    score: float
    baseline: float  #: the score of the constant that boosting starts from
    scheme: str  #: a key of `SCHEMES`
    rows: int
    #: The scores of the rows held out in runs and of those held out singly, if the first is so much
    #: worse that neighbouring rows must be alike.
    neighbours: tuple[float, float] | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Raise `ValueError`, `TypeError` or `KeyError` if the entry of a model file is unsound."""
        if stored["scheme"] not in SCHEMES:
            raise ValueError("its held-out score has an unknown scheme")
        neighbours = None
        if stored["neighbours"] is not None:
            in_runs, singly = map(float, stored["neighbours"])
            neighbours = in_runs, singly
        return cls(
            metric=str(stored["metric"]),
            score=float(stored["score"]),
            baseline=float(stored["baseline"]),
            scheme=stored["scheme"],
            rows=int(stored["rows"]),
            neighbours=neighbours,
        )

    def if_finite(self) -> Self | None:
        """Return this, or None if the metric had no value, as AUC has none for a single class."""
        return self if math.isfinite(self.score) and math.isfinite(self.baseline) else None

    def summary(self) -> dict[str, Any]:
        """Return what an estimator shows as `validation_`."""
        return {name: value for name, value in vars(self).items() if name != "neighbours"}

    def sentences(
        self, groups: str = "groups", timestamps: str = "timestamps", eval_set: str = "eval_set"
    ) -> list[str]:
        """Return the finding in words, with advice if neighbouring rows are alike.

        The arguments are what the reader calls the arguments of `fit` that have their names.
        """
        score, baseline = quantity(self.score, 4), quantity(self.baseline, 4)
        # Pilots that continue a model start from that, and not from a constant.
        compared = f", where a constant has {baseline}," * (self.scheme != "continued")
        found = [
            f"The {self.metric} is {score}{compared} on "
            f"{self.rows:,} rows {SCHEMES[self.scheme].format(eval_set=eval_set)}."
        ]
        if self.neighbours is not None:
            in_runs, singly = (quantity(own, 4) for own in self.neighbours)
            found.append(
                f"Neighbouring rows are much alike: the {self.metric} is {in_runs} in the runs, "
                f"and {singly} on single rows. If new rows will be of other "
                f"groups, pass {groups}. If they will be later, pass {timestamps}."
            )
        return found

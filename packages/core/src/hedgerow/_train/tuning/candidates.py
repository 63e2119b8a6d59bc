"""The settings that the pilots try. `benchmarks/accuracy.py` measures the choice."""

import math
from dataclasses import dataclass, replace
from typing import Any, Final, Self

from hedgerow._params.defaults import AUTOMATIC, feature_share
from hedgerow._train.fit import BoostingFit

_SHARED_BY_MEMBERS: Final = ("tree_for_each", "ignores_clocks", "ignores_derived")


@dataclass(frozen=True)
class Candidate:
    """Settings to try. The penalties count in ordinary rows, to suit any loss and any weights."""

    depth: int | None = None
    leaves: int | None = None  #: a tree with such a limit grows best first
    random_thresholds: bool = False
    lambda_rows: float = 15
    child_rows: float = 8
    is_sampled: bool = True  #: whether a tree draws its rows, and a node its features
    cat_penalty: float = 3
    cat_statistics: bool = False
    tree_for_each: bool = False
    ignores_clocks: bool = False  #: whether the columns that only tell the time are left out
    ignores_derived: bool = False  #: whether the derived features are

    @property
    def size(self) -> int:
        return self.leaves or 1 << (self.depth or 0)

    def treated_as(self, other: "Candidate") -> Self:
        """Return this candidate with the other's treatment of categories, outputs and features."""
        names = "cat_penalty", "cat_statistics", *_SHARED_BY_MEMBERS
        return replace(self, **{name: getattr(other, name) for name in names})

    def may_blend_with(self, other: "Candidate") -> bool:
        """Return whether the two agree on the parameters that a blend's members must share."""
        return all(getattr(self, name) == getattr(other, name) for name in _SHARED_BY_MEMBERS)

    def with_penalties(self, factor: float) -> Self:
        """Multiply the penalties. A child's rows fall more slowly, since a few are no limit."""
        child_rows = self.child_rows * max(factor, math.sqrt(factor))
        return replace(self, lambda_rows=self.lambda_rows * factor, child_rows=child_rows)


#: Best and random thresholds, which differ the most. Their losses say which others to try.
MIDDLING: Final = Candidate(leaves=24), Candidate(leaves=24, random_thresholds=True)
SMALL: Final = (
    Candidate(depth=4),
    Candidate(depth=3, random_thresholds=True, lambda_rows=30),
    Candidate(depth=2, lambda_rows=30),
)
LARGE: Final = Candidate(leaves=96), Candidate(leaves=96, random_thresholds=True, child_rows=2)

_ROW_SHARE, _FEATURE_SHARE = 0.8, 0.6

#: Up to this many input columns, each is too likely to be needed for a node to go without it.
_FEW_COLUMNS: Final = 4

#: A classifier's Hessians vanish as it grows sure, so a child must be allowed far less than at
#: first. With rare classes they are so small from the start that a penalty needs a floor.
_SURE, _LEAST_LAMBDA = 0.05, 0.3

#: A leaf has rows enough for this many beyond its most extreme quantile.
_TAIL_ROWS: Final = 3


@dataclass(frozen=True)
class Translator:
    """Turns a candidate into values for the parameters that the user left at "auto"."""

    fit: BoostingFit
    n_rows: int  #: of the fit or of the pilots' sample
    hessian: float  #: of an ordinary row before the first tree
    has_thresholds: bool  #: whether any numeric feature has several to draw from
    without_clocks: dict[str, Any]  #: the `interaction_constraints` that leave out any clocks

    def __call__(self, own: Candidate, learning_rate: float, warm_up: int) -> dict[str, Any]:
        reg_lambda, child_weight = own.lambda_rows * self.hessian, own.child_rows * self.hessian
        config, schema = self.fit.config, self.fit.start.schema
        if self.fit.train.task not in ("regression", "survival"):
            reg_lambda = own.lambda_rows * max(self.hessian, _LEAST_LAMBDA / Candidate.lambda_rows)
            child_weight *= _SURE
        for level in self.fit.objective.leaf_quantiles:
            needed = _TAIL_ROWS / min(level, 1 - level) * own.child_rows / Candidate.child_rows
            child_weight = max(child_weight, min(needed, self.n_rows / 10))
        is_random = own.random_thresholds and self.has_thresholds
        most = _FEATURE_SHARE if own.is_sampled and not is_random else 1.0
        share = 1.0
        if len(schema) > _FEW_COLUMNS:
            share = feature_share(config, self.n_rows, len(schema.features), most, _FEW_COLUMNS)
        values: dict[str, Any] = {
            "learning_rate": learning_rate,
            "warm_up": warm_up,
            "max_depth": own.depth,
            "max_leaves": own.leaves,
            "grow_policy": "lossguide" if own.leaves else "depthwise",
            "random_thresholds": is_random,
            "reg_lambda": rounded(reg_lambda) * config.weight_unit,
            "fading_lambda": False,
            "min_child_weight": rounded(child_weight) * config.weight_unit,
            "subsample": _ROW_SHARE if own.is_sampled else 1.0,
            "colsample_bynode": rounded(share),
            "cat_penalty": float(own.cat_penalty),
            "cat_statistics": own.cat_statistics,
            "multi_strategy": "one_output_per_tree" if own.tree_for_each else "multi_output_tree",
        }
        chosen = {name: values[name] for name in sorted(AUTOMATIC & config.automatic)}
        if own.ignores_clocks:
            chosen["interaction_constraints"] = self.without_clocks
        if own.ignores_derived:
            every = {"only": [list(schema.names or range(len(schema)))]}
            chosen["interaction_constraints"] = chosen.get("interaction_constraints", every) | {
                "derived": "none"
            }
        return chosen


def rounded(value: float) -> float:
    """Round to two digits, which is all that pilots can tell, and all that a reader wants."""
    return float(f"{value:.2g}")

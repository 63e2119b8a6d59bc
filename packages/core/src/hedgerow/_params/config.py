"""The resolved parameters of a fit, in the user's units and under the estimator's names."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Final, Self

import numpy as np

from hedgerow.interfaces import Flags, Floats, HostArray, SplitRules

#: The values of `data_split` under which each rank grows whole trees alone.
TREE_PARALLEL: Final = ("broadcast", "local")

#: The shares of the columns, each of which draws from those that the one before it kept.
COLUMN_SHARES: Final = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")

#: A column of fewer categories than this is held back less, in proportion.
FULL_CAUTION: Final = 64


@dataclass(frozen=True, kw_only=True)
class TreeConfig:
    """What boosting and forests have in common. None is no limit."""

    n_estimators: int
    max_depth: int | None
    max_leaves: int | None
    grow_policy: str
    min_child_weight: float
    max_bin: int
    subsample: float
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    random_state: int
    scale_targets: bool
    split_outputs: int | None
    max_cat_to_onehot: int
    max_cat_threshold: int
    cat_smooth: float
    min_cat_weight: float
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0  #: of the root's weight
    #: A forest's features for each node. A node that finds no split among them draws more.
    node_features: int | None = None
    random_thresholds: bool = False
    weight_unit: float = 1.0  #: the weight of an ordinary row

    #: The parameters that grow with the weights.
    _WEIGHTY: ClassVar[tuple[str, ...]] = ("min_child_weight",)

    def in_weight_units(self) -> Self:
        """For weights that were divided by `weight_unit`."""
        if self.weight_unit == 1:
            return self
        # Rounded, so that five rows' weight comes back as 5 and not just above it.
        divided: dict[str, Any] = {
            name: float(f"{getattr(self, name) / self.weight_unit:.12g}") for name in self._WEIGHTY
        }
        return replace(self, **divided)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    def split_rules(
        self, reg_lambda: float, reg_alpha: Floats, monotone: HostArray | None, min_gain: float
    ) -> SplitRules:
        """The arguments are in the units of the gradients."""
        return SplitRules(
            *(reg_lambda, reg_alpha, monotone, min_gain, self.min_child_weight),
            *(self.max_cat_to_onehot, self.max_cat_threshold, self.cat_smooth, self.min_cat_weight),
            min_child_rows=self.min_samples_leaf if self.min_samples_leaf > 1 else 0,
            full_caution=FULL_CAUTION,
        )


@dataclass(frozen=True, kw_only=True)
class ForestConfig(TreeConfig):
    bootstrap_mean: float | None  #: how often a tree draws a row, on average
    oob_score: bool
    data_split: str
    class_weight: Floats | str | None  #: (outputs, classes), or the name of a way to balance them


@dataclass(frozen=True, kw_only=True)
class BoostingConfig(TreeConfig):
    learning_rate: float
    warm_up: int  #: the rounds over which the rate rises to `learning_rate`
    reg_lambda: float
    fading_lambda: bool  #: whether `reg_lambda` falls in proportion to the sum of the Hessians
    reg_alpha: float
    gamma: float
    max_delta_step: float | None  #: zero is the objective's own limit, and None is no limit
    early_stopping_rounds: int | None
    scale_pos_weight: float
    cat_penalty: float
    cat_statistics: bool
    tree_method: str
    multi_strategy: str
    signs: HostArray | None  #: (features, outputs) int8, from `monotone_constraints`
    feature_groups: Flags | None  #: (groups, features), from `interaction_constraints`
    constrained_rounds: int | None  #: the first rounds, if `feature_groups` hold for those alone

    _WEIGHTY = ("min_child_weight", "reg_lambda", "reg_alpha", "gamma")

    def rates(self, rounds: HostArray) -> Floats:
        """The learning rate of each of these rounds, which count from zero."""
        return self.learning_rate * warmth(rounds, self.warm_up)


def warmth(rounds: HostArray, warm_up: int) -> Floats:
    """The share of the full rate: a tenth at first, and then more in even steps."""
    return np.where(rounds < warm_up, 0.1 + 0.9 * rounds / max(warm_up, 1), 1.0)

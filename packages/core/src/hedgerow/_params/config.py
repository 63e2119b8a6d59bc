"""The parameters of a fit as a typed, frozen config, in the user's units."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Final, NamedTuple, Self, TypeVar

import numpy as np

from hedgerow.interfaces import (
    Flags,
    Floats,
    HostArray,
    Journal,
    ParameterError,
    SplitEvaluator,
    SplitRules,
    Task,
)

#: The values of `data_split` under which each rank grows whole trees alone.
TREE_PARALLEL: Final = ("broadcast", "local")

#: The shares of the columns, each of which draws from those that the one before it kept.
COLUMN_SHARES: Final = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")

#: A column of fewer categories than this is held back less, in proportion.
FULL_CAUTION: Final = 64

USUAL_ROUNDS: Final = 300


class EstimatorType(NamedTuple):
    """The kind of estimator that is being fitted."""

    name: str
    classifies: bool
    is_forest: bool = False
    task: Task | None = None  #: set if the labels have no say in it


@dataclass(frozen=True, kw_only=True)
class TreeConfig:
    """The settings that boosting and forests have in common. A limit of None is no limit.

    Most fields are the estimator's parameters, which `docs/parameters.md` describes.
    """

    estimator: EstimatorType
    #: The checked parameters by name, only for the model file and for plugins' factories.
    parameters: Mapping[str, Any]
    #: The fields that are still "auto". Until a value is chosen, each holds a plain stand-in.
    automatic: frozenset[str]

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
    min_weight_fraction_leaf: float = 0.0
    random_thresholds: bool = False
    tree_method: str = "hist"
    categorical_features: Sequence[str | int] | None
    text_features: Sequence[str | int] | None
    derived_features: str | list[list[Any]] | None
    unknown_category: str
    target_weights: Any
    monotone_constraints: Any
    class_weight: Any = None
    threshold: float | str = 0.5

    min_leaf_share: float | None = None  #: `min_samples_leaf`, if it was a share of the rows
    nearest_shares: frozenset[str]  #: the shares of columns that were ``{"nearest": share}``

    # These say where and for how long the fit runs.
    n_jobs: int | None
    backend: str
    split_evaluator: str | SplitEvaluator | None
    data_split: str
    gather_trees: bool = True
    checkpoint: str | os.PathLike[str] | Journal | None
    callbacks: Sequence[Callable[[Any], object]] | None = None
    timeout: float | None
    min_workers: int | None
    workers: Sequence[str | int] | None
    verbose: bool | None
    most_rounds: int | None = None  #: ends a fit that repeats another one where that one ended

    # These are filled in once the data is known.
    #: (targets, classes), or the name of a way to balance the classes.
    class_weights: Floats | str | None = None
    signs: HostArray | None = None  #: (features, outputs) int8, from `monotone_constraints`
    #: A forest's features for each node. A node that finds no split among them draws more.
    node_features: int | None = None
    weight_unit: float = 1.0  #: the weight of an ordinary row

    #: The parameters that grow with the weights.
    _WEIGHTY: ClassVar[tuple[str, ...]] = ("min_child_weight",)

    @property
    def needs_values(self) -> bool:
        """Whether `derived_features` lists combinations, for which the bins may not do."""
        return isinstance(self.derived_features, list)

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Return the config as if the user had set these parameters, which are already checked."""
        return replace(
            self,
            parameters={**self.parameters, **values},
            automatic=self.automatic.difference(values),
            **values,
        )

    def check_checkpoint(self) -> None:
        """Raise if a fit on several ranks is asked for a checkpoint that it cannot keep."""
        if self.data_split in TREE_PARALLEL and self.checkpoint is not None:
            raise ParameterError(
                f"Under data_split={self.data_split!r} the ranks keep their trees to themselves "
                "while they grow, so there is no checkpoint. Use 'row' or 'column'."
            )

    def in_weight_units(self) -> Self:
        """Return the config for weights that were divided by `weight_unit`."""
        if self.weight_unit == 1:
            return self
        # Rounded, so that five rows' weight comes back as 5 and not just above it.
        divided: dict[str, Any] = {
            name: float(f"{getattr(self, name) / self.weight_unit:.12g}") for name in self._WEIGHTY
        }
        return replace(self, **divided)

    def split_rules(
        self, reg_lambda: float, reg_alpha: Floats, monotone: HostArray | None, min_gain: float
    ) -> SplitRules:
        """Return the rules for a split, from arguments in the units of the gradients."""
        return SplitRules(
            reg_lambda=reg_lambda,
            reg_alpha=reg_alpha,
            monotone=monotone,
            min_gain=min_gain,
            min_child_weight=self.min_child_weight,
            max_cat_to_onehot=self.max_cat_to_onehot,
            max_cat_threshold=self.max_cat_threshold,
            cat_smooth=self.cat_smooth,
            min_cat_weight=self.min_cat_weight,
            min_child_rows=self.min_samples_leaf if self.min_samples_leaf > 1 else 0,
            full_caution=FULL_CAUTION,
        )


Config = TypeVar("Config", bound=TreeConfig)


@dataclass(frozen=True, kw_only=True)
class ForestConfig(TreeConfig):
    """The settings of a random forest."""

    max_features: str | int | float | None
    bootstrap: bool
    max_samples: int | float | None
    oob_score: bool

    bootstrap_mean: float | None = None  #: how often a tree draws a row, on average

    @property
    def balances_each_tree(self) -> bool:
        """Whether the classes are balanced anew on each tree's sample."""
        return bool(self.class_weight == "balanced_subsample")


@dataclass(frozen=True, kw_only=True)
class BoostingConfig(TreeConfig):
    """The settings of a boosting fit, or of one member of a blend."""

    objective: Any
    eval_metric: Sequence[Any] | None
    quantile_alpha: float | list[float] | None
    huber_slope: float
    tweedie_variance_power: float
    aft_loss_distribution: str | None
    aft_loss_distribution_scale: float | None
    effort: str
    blend: list[dict[str, Any]] | None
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
    multi_strategy: str
    validation_fraction: float
    interaction_constraints: Any

    #: (groups, input columns): those that the user's `interaction_constraints` let meet.
    column_groups: Flags | None = None
    feature_groups: Flags | None = None  #: (groups, features), from `interaction_constraints`
    #: (features,): those that only the trees of `init_model` may split on, if there are any.
    spent_features: Flags | None = None
    constrained_rounds: int | None = None  #: the first rounds, if only they have `feature_groups`

    _WEIGHTY = ("min_child_weight", "reg_lambda", "reg_alpha", "gamma")

    @property
    def usable_groups(self) -> Flags | None:
        """The `feature_groups`, without the `spent_features`."""
        groups, spent = self.feature_groups, self.spent_features
        if spent is None:
            return groups
        if groups is None:
            groups = np.ones((1, len(spent)), bool)
        elif groups[0].any():
            # Once the first group is empty, a feature that stands alone needs a group of its own.
            groups = np.vstack((groups, np.eye(len(spent), dtype=bool)[~groups.any(axis=0)]))
        return np.vstack((np.zeros_like(spent), groups & ~spent))

    @property
    def is_tuned_by_hand(self) -> bool:
        """Whether the user set the rate or the trees' shape, which no recipe was fitted to."""
        return not self.automatic >= {"learning_rate", "max_depth", "max_leaves", "grow_policy"}

    @property
    def planned_rounds(self) -> int:
        """The rounds that the rate is chosen for. Early stopping makes `n_estimators` a cap."""
        has_cap = self.early_stopping_rounds
        return min(self.n_estimators, USUAL_ROUNDS) if has_cap else self.n_estimators

    def rates(self, rounds: HostArray) -> Floats:
        """Return the learning rate of each of these rounds, which count from zero."""
        return self.learning_rate * warmth(rounds, self.warm_up)


def warmth(rounds: HostArray, warm_up: int) -> Floats:
    """Return each round's share of the full rate: a tenth at first, then more in even steps."""
    return np.where(rounds < warm_up, 0.1 + 0.9 * rounds / max(warm_up, 1), 1.0)

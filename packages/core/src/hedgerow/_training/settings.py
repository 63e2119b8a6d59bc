"""Checked hyperparameters, as training reads them."""

from dataclasses import dataclass

from hedgerow.interfaces import Flags, Floats, HostArray


@dataclass(frozen=True)
class TreeSettings:
    """The shape of a tree, and the features that it may use. None is no limit."""

    max_depth: int | None
    max_leaves: int | None
    grow_policy: str
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    #: A forest's features for each node. A node that finds no split among them draws more.
    node_features: int | None = None
    min_weight_fraction_leaf: float = 0.0  #: of the root's weight

    @property
    def widest_level(self) -> int:
        """The most nodes that are searched at one depth."""
        return min(self.max_leaves or 2**32, 2 ** (min(self.max_depth or 33, 33) - 1))


@dataclass(frozen=True)
class ForestSettings:
    """Under the estimator's names. Shares of the rows have become numbers of rows, or back."""

    n_estimators: int
    max_bin: int
    subsample: float
    random_state: int
    bootstrap_mean: float | None  #: how often a tree draws a row, on average
    min_samples_leaf: int
    min_child_weight: float
    oob_score: bool
    max_cat_to_onehot: int
    max_cat_threshold: int
    cat_smooth: float
    min_cat_weight: float
    scale_targets: bool
    split_outputs: int | str | None
    data_split: str
    #: (outputs, classes), or the name of a way to balance them.
    class_weight: Floats | str | None


@dataclass(frozen=True)
class BoostingSettings:
    """In the user's units, under the estimator's names."""

    n_estimators: int
    learning_rate: float
    max_bin: int
    subsample: float
    random_state: int
    reg_lambda: float
    #: For one binary target: whether `reg_lambda` falls in proportion to the sum of the Hessians.
    fading_lambda: bool
    reg_alpha: float
    gamma: float
    max_delta_step: float
    min_child_weight: float
    max_cat_to_onehot: int
    max_cat_threshold: int
    cat_smooth: float
    min_cat_weight: float
    early_stopping_rounds: int | None
    scale_targets: bool
    scale_pos_weight: float
    cat_penalty: float
    tree_method: str
    multi_strategy: str
    split_outputs: int | str | None

    # These two are the user's, matched with the data.
    signs: HostArray | None  #: (features, outputs) int8
    feature_groups: Flags | None  #: (groups, features)

"""Checked hyperparameters, as training reads them."""

from dataclasses import dataclass

from hedgerow.interfaces import Flags, HostArray


@dataclass(frozen=True)
class TreeSettings:
    """The shape of a tree, and the features that it may use. None is no limit."""

    max_depth: int | None
    max_leaves: int | None
    grow_policy: str
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float


@dataclass(frozen=True)
class BoostingSettings:
    """In the user's units, under the estimator's names."""

    n_estimators: int
    learning_rate: float
    max_bin: int
    subsample: float
    random_state: int
    reg_lambda: float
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

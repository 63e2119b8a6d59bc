"""What a back end needs to grow whole trees by itself, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .dtypes import Array, Flags, Floats, HostArray, Indices, Sums, Words
from .objectives import Objective
from .splits import SplitCandidates, SplitRules


@dataclass(frozen=True, eq=False)
class Growth:
    """The shape of a fit's trees, and how they draw features. `docs/numerics.md` has the draws."""

    max_depth: int
    max_leaves: int
    best_first: bool
    tree_features: int  #: how many features a tree draws
    level_features: int  #: how many of those each level draws
    #: How many of those a node has tried after each attempt. It stops at its first split.
    node_features: tuple[int, ...]
    groups: Flags | None  #: (groups, features): the features that may meet on one path
    histogram_budget: int  #: in bytes
    #: To be called several times a second. It raises if nobody waits for the tree any more.
    check_cancelled: Callable[[], None]
    random_thresholds: bool = False  #: whether a node tries one for each numeric feature

    @property
    def widest_level(self) -> int:
        """The most nodes that are searched at one depth."""
        return min(self.max_leaves, 1 << min(self.max_depth - 1, 32))


class LeafQuantiles(NamedTuple):
    """The rule for leaves that are quantiles of their rows' residuals."""

    levels: Floats  #: (outputs,)
    #: A leaf goes beyond `far` only if at least `least_far_rows` of its residuals do.
    far: float
    least_far_rows: float


@dataclass(frozen=True, eq=False)
class PlainRounds:
    """Boosting with one tree a round, whose own gradients choose its splits."""

    objective: Objective | None  #: None if only `gradients` can tell them
    loss_settings: Floats  #: the objective's, for these outputs
    labels: Array
    weights: Array | None
    has_weight: Array | None  #: (rows, 1) which rows count for `rules.min_child_rows`, if it is set
    margins: Array  #: each tree is added to them
    sample_limits: Words | None  #: for `TreeBackend.sample_rows`
    rules: SplitRules
    bounds: Floats | None  #: (2, outputs) the root's, as in `SplitSearch`
    max_step: Floats  #: (outputs,) the largest leaf, before the learning rate
    quantiles: LeafQuantiles | None  #: without them, a leaf is a Newton step
    first_hessian: float | None  #: for `formulas.faded_lambda`, if `reg_lambda` fades
    cat_penalty: float  #: times the sum of `formulas.noise_gain` is a search's `category_cost`
    sum_bits: int  #: for the scales of sums over all rows
    #: For a loss that the back end has no kernel for. From a round's place among those that were
    #: offered, it gives the weighted lanes at the present margins, and the sample.
    gradients: Callable[[int], tuple[Array, Array | None]] | None = None


class GrownTrees(NamedTuple):
    """Trees in terms of bins, with their nodes end to end. The arrays may be reused later."""

    n_nodes: Indices  #: (trees,)
    left: Indices  #: (nodes,) the left child's number in its tree; zero at a leaf
    splits: SplitCandidates  #: of the nodes that are not leaves, in their order
    totals: Sums  #: (nodes, lanes)
    units: Floats  #: (trees, lanes)
    values: HostArray | None = None  #: (leaves, outputs) float32, if the leaves are set too

"""Fitted trees, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Final, Self

import numpy as np
from numpy.typing import NDArray

from .dtypes import Flags, Floats, Indices, Sums, Words

LEAF: Final = -1

#: A forest's leaves lie within [-1, 1] and are summed as whole multiples of 1 / VOTE_SCALE, so its
#: trees give one total in any order, and fewer than 2**23 of them cannot overflow it.
VOTE_SCALE: Final = 2.0**40


@dataclass(frozen=True, eq=False)
class Trees:
    """A sequence of trees with their nodes end to end. A single tree is a sequence of one.

    A row goes left at a split if its value is missing and `missing_left` is set, if its category
    is in the node's bitset, or if its number is at most the threshold. Categories past the end of
    a bitset go right. A tree's root is its node 0, and children come after their parent.
    """

    n_nodes: Indices  #: (trees,)
    feature: Indices  #: (nodes,) `LEAF` at a leaf
    left: Indices  #: (nodes,) the left child's number in its tree; the right child is the next
    threshold: Floats  #: (nodes,) zero unless the split is numeric
    missing_left: Flags  #: (nodes,)
    n_words: Indices  #: (nodes,) the length of the bitset: zero unless the split is categorical
    gain: Floats  #: (nodes,)
    cover: Floats  #: (nodes,) the mean over outputs of the Hessian sum
    bitsets: Words  #: (words,) in node order
    values: NDArray[np.float32]  #: (leaves, outputs) in node order, learning rate included

    def __len__(self) -> int:
        return len(self.n_nodes)

    @cached_property
    def node_offsets(self) -> Sums:
        """(trees + 1,) where each tree's nodes start."""
        return _offsets(self.n_nodes)

    @cached_property
    def word_offsets(self) -> Sums:
        """(nodes + 1,) where each node's bitset starts."""
        return _offsets(self.n_words)

    @cached_property
    def leaf_offsets(self) -> Sums:
        """(nodes + 1,) the leaves before each node: for a leaf, its row of `values`."""
        return _offsets(self.feature == LEAF)

    @cached_property
    def left_node(self) -> Sums:
        """(nodes,) a split's left child among all the nodes."""
        return self.node_offsets[:-1].repeat(self.n_nodes) + self.left

    @cached_property
    def left_share(self) -> Floats:
        """(nodes,) the left child's share of the children's cover: a half if they have none."""
        split = np.flatnonzero(self.feature != LEAF)
        left, right = (np.maximum(self.cover[self.left_node[split] + i], 0) for i in (0, 1))
        shares, covered = np.full(len(self.feature), 0.5), left + right > 0
        shares[split[covered]] = left[covered] / (left + right)[covered]
        return shares

    @cached_property
    def largest_leaf(self) -> float:
        """The largest magnitude of any leaf's value."""
        return float(np.abs(self.values).max(initial=0))

    def node_values(self) -> NDArray[np.float32]:
        """Return (nodes, outputs): the leaves' values by node number, and zeros at the splits."""
        values = np.zeros((len(self.feature), self.values.shape[1]), np.float32)
        values[self.feature == LEAF] = self.values
        return values

    def categories_left(self, node: int, n_categories: int) -> Flags:
        """Return whether the categorical split at `node` sends each category left."""
        words = self.bitsets[self.word_offsets[node] : self.word_offsets[node + 1]].astype("<u8")
        return np.unpackbits(words.view("u1"), count=n_categories, bitorder="little").astype(bool)

    @staticmethod
    def bitset_of(left: Flags) -> Words:
        """Pack flags by category into a bitset: the inverse of `categories_left`."""
        packed = np.packbits(np.pad(left, (0, -len(left) % 64)), bitorder="little")
        return packed.view("<u8").astype(np.uint64)

    def between(self, first: int, stop: int) -> Self:
        """Return the trees from `first` up to but not including `stop`."""
        begin, end = self.node_offsets[first], self.node_offsets[stop]
        words = slice(self.word_offsets[begin], self.word_offsets[end])
        leaves = slice(self.leaf_offsets[begin], self.leaf_offsets[end])
        return self._part(slice(first, stop), slice(begin, end), words, leaves)

    def take(self, numbers: Sums) -> Self:
        """Return the trees that have these numbers, in that order."""
        nodes = _ranges(self.node_offsets, numbers)
        words = _ranges(self.word_offsets[self.node_offsets], numbers)
        return self._part(
            numbers, nodes, words, _ranges(self.leaf_offsets[self.node_offsets], numbers)
        )

    def every(self, step: int, first: int) -> Self:
        """Return the trees ``[first::step]``."""
        return self.take(np.arange(first, len(self), step))

    def _part(self, trees: Any, nodes: Any, words: Any, leaves: Any) -> Self:
        return type(self)(
            n_nodes=self.n_nodes[trees],
            feature=self.feature[nodes],
            left=self.left[nodes],
            threshold=self.threshold[nodes],
            missing_left=self.missing_left[nodes],
            n_words=self.n_words[nodes],
            gain=self.gain[nodes],
            cover=self.cover[nodes],
            bitsets=self.bitsets[words],
            values=self.values[leaves],
        )

    @classmethod
    def none(cls, n_outputs: int) -> Self:
        """Return a sequence of no trees."""
        index, real = np.zeros(0, np.int32), np.zeros(0)
        flags, words = np.zeros(0, bool), np.zeros(0, np.uint64)
        values = np.zeros((0, n_outputs), np.float32)
        return cls(index, index, index, real, flags, index, real, real, words, values)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join sequences of trees into one, in order."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def _offsets(sizes: Indices | Sums | Flags) -> Sums:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def _ranges(offsets: Sums, numbers: Sums) -> Sums:
    """Return the positions from each number's offset up to the next offset, end to end."""
    sizes = offsets[numbers + 1] - offsets[numbers]
    shifts: Sums = offsets[numbers] - _offsets(sizes)[:-1]
    return np.arange(sizes.sum()) + shifts.repeat(sizes)

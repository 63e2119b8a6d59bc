"""A growing sequence of trees that is never held twice."""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from hedgerow.interfaces import ParameterError, Trees


class TreeBuffer:
    """Appends trees in place: joining a list would copy a forest that may fill the memory."""

    def __init__(self, n_outputs: int) -> None:
        self._empty = Trees.none(n_outputs)
        self._buffers = {field.name: bytearray() for field in fields(Trees)}

    def add(self, trees: Trees) -> None:
        for name, buffer in self._buffers.items():
            buffer += getattr(trees, name).tobytes()

    def check_memory(self, n_grown: int, n_trees: int, memory: float) -> None:
        """Refuse a forest that will not fit, going by the size of the trees grown so far."""
        needed = sum(map(len, self._buffers.values())) * n_trees / n_grown
        if needed > memory:
            raise ParameterError(
                f"Going by the first {n_grown:,}, the forest's {n_trees:,} trees would take "
                f"{needed / 1e9:.3g} GB, and there are {memory / 1e9:.3g} GB. Each leaf holds a "
                f"value for each of {self._empty.values.shape[1]:,} output(s): raise "
                "min_samples_leaf, or lower max_leaves or n_estimators."
            )

    def so_far(self) -> Callable[[], Trees]:
        """Return a function that copies the trees as they are now, however many follow."""
        ends = {name: len(buffer) for name, buffer in self._buffers.items()}
        return lambda: self._view({name: self._buffers[name][: ends[name]] for name in ends})

    def finish(self) -> Trees:
        """Return the trees without copying them. None can be added after this."""
        return self._view(self._buffers)

    def _view(self, buffers: dict[str, bytearray]) -> Trees:
        arrays = {}
        for name, buffer in buffers.items():
            like = getattr(self._empty, name)
            arrays[name] = np.frombuffer(buffer, like.dtype).reshape(-1, *like.shape[1:])
        return replace(self._empty, **arrays)

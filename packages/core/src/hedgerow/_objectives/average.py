"""The objective of a fitted forest, which averages its trees."""

from hedgerow.interfaces import Array, ArrayOps, Task
from hedgerow.interfaces.numerics import ordered_sum

from .losses import SquaredError


class Average(SquaredError):
    """An objective with no link: the mean of the trees' leaves is already the prediction."""

    name = "average"
    built_in_name = None  # No fit can ask for it by name.

    def __init__(self, task: Task) -> None:
        self._one_hot, self.scales_targets = task == "multiclass", task == "regression"
        self.default_metric = {"regression": "rmse", "multiclass": "mlogloss"}.get(task, "logloss")

    def predict(self, ops: ArrayOps, margins: Array) -> Array:
        if not self._one_hot:
            return margins
        # Float32 leaves add up to one only roughly.
        totals = ordered_sum(margins)[:, None]
        return margins / ops.xp.where(totals > 0, totals, 1.0)

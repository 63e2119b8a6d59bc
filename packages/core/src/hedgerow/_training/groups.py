"""The outputs that share a tree, with the user's settings in the units of their gradients."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow.interfaces import Floats, Objective, SplitRules, numerics

from .constraints import Constraints
from .settings import BoostingSettings
from .sketching import Sketch


@dataclass(frozen=True)
class OutputGroup:
    outputs: slice
    leaf_rules: SplitRules
    max_step: Floats
    sketch: Sketch
    split_rules: SplitRules
    constraints: Constraints

    def with_lambda(self, reg_lambda: float) -> "OutputGroup":
        leaf, split = (
            replace(r, reg_lambda=reg_lambda) for r in (self.leaf_rules, self.split_rules)
        )
        return replace(self, leaf_rules=leaf, split_rules=split)

    def with_lanes(self, n_outputs: int) -> "OutputGroup":
        """For an objective's own split gradients, to which no output's limits apply."""
        sketch = Sketch.plan(None, np.ones(n_outputs), None)
        rules = replace(self.split_rules, reg_alpha=np.zeros(n_outputs), monotone=None)
        free = replace(self.constraints, max_step=np.full(n_outputs, np.inf))
        return replace(self, sketch=sketch, split_rules=rules, constraints=free)


def output_groups(
    settings: BoostingSettings, objective: Objective, scale: Floats, output_weights: Floats | None
) -> list[OutputGroup]:
    """One group for each tree of a round. `objective` is already scaled."""
    gradient_unit, gain_root = objective.units(scale)
    max_step = (settings.max_delta_step or objective.default_max_step) / scale
    together = settings.multi_strategy == "multi_output_tree"
    weights = np.ones(len(scale)) if output_weights is None else output_weights

    def group(outputs: slice) -> OutputGroup:
        logs = numerics.log(gain_root[outputs])
        typical = float(numerics.exp(numerics.ordered_sum(logs[None]) / len(logs))[0])
        signs = None if settings.signs is None else settings.signs[:, outputs]
        rules = SplitRules(
            reg_lambda=settings.reg_lambda,
            reg_alpha=settings.reg_alpha / gradient_unit[outputs],
            monotone=signs if signs is not None and signs.any() else None,
            min_gain=settings.gamma / typical / typical,
            min_child_weight=settings.min_child_weight,
            max_cat_to_onehot=settings.max_cat_to_onehot,
            max_cat_threshold=settings.max_cat_threshold,
            cat_smooth=settings.cat_smooth,
            min_cat_weight=settings.min_cat_weight,
        )
        own_weights = weights if together else np.ones(1)
        sketch = Sketch.plan(settings.split_outputs, own_weights, rules.monotone)
        # The steps of a loss whose leaves are quantiles are not those of its gradients.
        limit = np.full_like(scale, np.inf) if objective.leaf_quantiles else max_step
        constraints = Constraints(sketch.convert(limit[outputs], np.inf), settings.feature_groups)
        return OutputGroup(
            outputs, rules, max_step[outputs], sketch, sketch.rules_for(rules), constraints
        )

    if together:
        return [group(slice(0, len(scale)))]
    return [group(slice(output, output + 1)) for output in range(len(scale))]

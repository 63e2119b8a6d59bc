"""The outputs that share a tree, with the user's settings in the units of their gradients."""

from dataclasses import dataclass, replace

import numpy as np

from hedgerow._params.config import BoostingConfig
from hedgerow._train.tree.constraints import Constraints
from hedgerow._train.tree.sketching import Sketch
from hedgerow.interfaces import Floats, Objective, SplitRules, numerics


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
        """Return the group for an objective's own split gradients, which have no limits."""
        sketch = Sketch.plan(None, np.ones(n_outputs), None)
        rules = replace(self.split_rules, reg_alpha=np.zeros(n_outputs), monotone=None)
        free = replace(self.constraints, max_step=np.full(n_outputs, np.inf))
        return replace(self, sketch=sketch, split_rules=rules, constraints=free)


def output_groups(
    config: BoostingConfig, objective: Objective, scale: Floats, output_weights: Floats | None
) -> list[OutputGroup]:
    """Return one group for each tree of a round. `objective` is already scaled."""
    gradient_unit, gain_root = objective.units(scale)
    cap = objective.default_max_step if config.max_delta_step == 0 else config.max_delta_step
    max_step = (cap or np.inf) / scale
    together = config.multi_strategy == "multi_output_tree"
    weights = np.ones(len(scale)) if output_weights is None else output_weights

    def group(outputs: slice) -> OutputGroup:
        logs = numerics.log(gain_root[outputs])
        typical = float(numerics.exp(numerics.ordered_sum(logs[None]) / len(logs))[0])
        signs = None if config.signs is None else config.signs[:, outputs]
        rules = config.split_rules(
            config.reg_lambda,
            config.reg_alpha / gradient_unit[outputs],
            signs if signs is not None and signs.any() else None,
            config.gamma / typical / typical,
        )
        own_weights = weights if together else np.ones(1)
        sketch = Sketch.plan(config.split_outputs, own_weights, rules.monotone)
        # The steps of a loss whose leaves are quantiles are not those of its gradients.
        limit = np.full_like(scale, np.inf) if objective.leaf_quantiles else max_step
        constraints = Constraints(sketch.convert(limit[outputs], np.inf))
        return OutputGroup(
            outputs, rules, max_step[outputs], sketch, sketch.rules_for(rules), constraints
        )

    if together:
        return [group(slice(0, len(scale)))]
    return [group(slice(output, output + 1)) for output in range(len(scale))]

"""Noticing that a Python objective or metric has been edited since a checkpoint was written.

A checkpoint holds only their names. So a resumed fit repeats a little of the saved work, and
compares the results. A fit that starts afresh makes no extra call of the user's code.
"""

from typing import Final

import numpy as np

from hedgerow._dataset.rows import Rows
from hedgerow._model import FittedModel
from hedgerow._model.checkpoints import Checkpoints
from hedgerow._train.fit import BoostingFit
from hedgerow.interfaces import Trees

from .blend import Blend
from .evaluation import Evaluation

#: The user's code may round otherwise on another machine, by far less than this share.
_TOLERANCE: Final = 1e-5


def refuse_edited_objective(fit: BoostingFit, train: Rows) -> None:
    """Raise if the objective no longer grows the first and the last of the saved rounds."""
    checkpoints = fit.checkpoints
    if checkpoints is None or (saved := checkpoints.saved) is None:
        return
    if saved.is_of_this_run or fit.objective.built_in_name:
        return
    model = saved.model
    for number in sorted({fit.start.n_rounds, model.n_rounds - 1}):
        blend = Blend(fit, train, model.first_rounds(number))
        if not _are_alike(blend.boost(number, 1), model.rounds(number, number + 1)):
            # Other trees prove nothing of an objective that draws random numbers, or that rests
            # on a rank's other rows when those have changed.
            if blend.members[0].has_repeatable_gradients(on_any_shards=not saved.has_same_shards):
                checkpoints.refuse([f"another version of the objective {fit.objective.name}"])
            return


def refuse_edited_metrics(
    checkpoints: Checkpoints | None, evaluation: Evaluation, model: FittedModel
) -> None:
    """Raise if a metric has another value than it had for `model`.

    `evaluation` must have the margins of that model's last round.
    """
    if checkpoints is None or checkpoints.saved is None or checkpoints.saved.is_of_this_run:
        return
    now = evaluation.new_curves()
    evaluation.extend(now)
    changed = [
        (data, name)
        for data, own in now.items()
        for name, values in own.items()
        if not np.isclose(values[0], model.curves[data][name][-1], _TOLERANCE, 0, equal_nan=True)
    ]
    if changed:
        # A metric that draws random numbers differs from itself as well.
        evaluation.extend(now)
    repeats = {(data, name): now[data][name] for data, name in changed}
    edited = {name for (_, name), (first, second) in repeats.items() if first == second}
    if edited:
        checkpoints.refuse([f"another version of the metric {name}" for name in sorted(edited)])


def _are_alike(ours: Trees, theirs: Trees) -> bool:
    if not np.array_equal(ours.feature, theirs.feature):
        return False
    return bool(abs(ours.values - theirs.values).max() <= _TOLERANCE * abs(theirs.values).max())

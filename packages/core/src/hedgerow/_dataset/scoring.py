"""Reading the labels against which a fitted model is scored."""

from hedgerow._distributed.layout import Layout
from hedgerow._model import FittedModel
from hedgerow._params.matching import target_weights
from hedgerow.interfaces import Collective, TreeBackend

from .given import GivenLabels
from .loading import LabelLoader
from .rows import Rows


def rows_to_score(
    model: FittedModel, backend: TreeBackend, ranks: Collective, given: GivenLabels, n_rows: int
) -> Rows:
    """Return the labels of this rank's `n_rows` as metrics take them, without weightless rows."""
    layout = Layout.of(backend, ranks, "row", range(len(model.schema)))
    weights = target_weights(model.parameters.get("target_weights"), model.targets)
    link, replaced = model.link_objective, model.replaced_margin
    loader = LabelLoader(layout, model.targets, link, weights, replaced)
    return loader.load("data to evaluate", given, n_rows)

"""A model from an XGBoost file.

The readers raise `ValueError` for what is malformed, and `NotImplementedError` for what is sound
but has no counterpart here.
"""

import json
from typing import Final

import numpy as np

from hedgerow import Model
from hedgerow.interfaces import Link
from hedgerow.toolkit import warn_user
from hedgerow.toolkit.models import Targets, TargetScaling, default_parameters

from .document import Field, parse
from .features import read_features
from .objectives import margin_of, read_objective
from .trees import ReadTree, read_tree

_LATEST_MAJOR_VERSION: Final = 3


def read_xgboost(content: bytes) -> Model:
    """Return the model in an XGBoost file."""
    document = parse(content)
    learner, version = document["learner"], document["version"].integers(3)
    if "learner_train_param" in learner:
        raise ValueError("it is from save_config, and holds no trees. Use save_model")
    if version[0] > _LATEST_MAJOR_VERSION:
        raise NotImplementedError(f"the format of XGBoost {version[0]}")
    counterpart, parameters = read_objective(learner["objective"])
    booster, read = _trees(learner["gradient_booster"])

    settings, attributes = learner["learner_model_param"], learner.get("attributes", {})
    n_classes = settings["num_class"].count_in_text()
    n_outputs = max(1, n_classes, settings.get("num_target", "1").count_in_text())
    if (counterpart.link == "softmax") != (n_classes > 1):
        raise settings["num_class"].fault(f"is {n_classes} for {parameters['objective']}")
    read, width = _in_rounds(booster, read, n_outputs)
    schema, trees = read_features(learner, booster, read)
    scores = settings["base_score"].numbers_in_text()
    if len(scores) not in (1, n_outputs):
        raise settings["base_score"].fault(f"has {len(scores)} numbers for {n_outputs} outputs")

    levels = parameters.get("quantile_alpha")
    per_target = len(levels) if isinstance(levels, list) else 1
    if n_outputs % per_target:
        raise ValueError(f"it has {per_target} quantiles for {n_outputs} outputs")
    targets = _targets(learner, counterpart.link, n_outputs // per_target)
    if targets.task == "regression" and counterpart.link == "sigmoid":
        parameters["eval_metric"] = ["rmse"]
    if targets.task not in ("binary", "multilabel"):
        parameters.pop("scale_pos_weight", None)
    parameters["multi_strategy"] = (
        "one_output_per_tree" if width < n_outputs else "multi_output_tree"
    )
    if any(column.categories and not column.takes_codes for column in schema.columns):
        parameters["unknown_category"] = "error"
    if not all(one.has_statistics for one in read):
        warn_user(
            "This XGBoost release saved no gains or covers for vector leaves. Predictions are "
            "right, but importances will count all splits alike, and there are no SHAP values."
        )
    estimator = "BoostingRegressor" if targets.task == "regression" else "BoostingClassifier"
    return Model(
        estimator=estimator,
        aggregation="sum",
        # The file records few of the parameters.
        parameters=default_parameters(estimator) | parameters,
        schema=schema,
        targets=targets,
        link=counterpart.objective,
        scaling=TargetScaling.identity(n_outputs),
        base_margin=np.resize(margin_of(counterpart.link, scores), n_outputs),
        trees=trees,
        best_iteration=_best_round(attributes, booster),
        curves={},
        offsets_replace_base=True,
    )


def _trees(outer: Field) -> tuple[Field, list[ReadTree]]:
    """Return the part of the file that holds the trees, and the trees."""
    kind = outer["name"].text()
    if kind not in ("gbtree", "dart"):
        raise NotImplementedError(f"the booster {kind!r:.40} in place of trees")
    booster = (outer["gbtree"] if kind == "dart" else outer)["model"]
    trees, declared = booster["trees"].items(), booster["gbtree_model_param"]["num_trees"]
    if not trees:
        raise ValueError("it has no trees")
    if declared.count_in_text() != len(trees):
        raise declared.fault(f"is {declared.value}, and there are {len(trees):,} trees")
    # XGBoost places a tree by its id.
    if [tree["id"].value for tree in trees] != list(range(len(trees))):
        raise booster["trees"].fault("are not in the order of their ids")
    dropout = (
        outer["weight_drop"] if kind == "dart" else booster.get("weight_drop", [1] * len(trees))
    )
    weights = dropout.floats(len(trees))
    if not np.isfinite(weights).all():
        raise dropout.fault("has a weight that is not finite")
    return booster, list(map(read_tree, trees, weights))


def _in_rounds(booster: Field, read: list[ReadTree], n_outputs: int) -> tuple[list[ReadTree], int]:
    """Return the trees ordered to add to the outputs in turn, and the length of their leaves."""
    width, *others = {one.tree.values.shape[1] for one in read}
    if others:
        raise NotImplementedError("trees whose leaves differ in length")
    if width not in (1, n_outputs):
        raise ValueError(f"it has leaves of {width:,} values for {n_outputs:,} outputs")
    outputs, per_round = booster["tree_info"].integers(len(read)), n_outputs // width
    order = np.argsort(outputs, kind="stable")
    if len(read) % per_round or not np.array_equal(
        outputs[order], np.arange(per_round).repeat(len(read) // per_round)
    ):
        raise booster["tree_info"].fault(f"does not share the trees among {n_outputs:,} outputs")
    return [read[at] for at in order.reshape(per_round, -1).T.flat], width


def _best_round(attributes: Field, booster: Field) -> int | None:
    """Return the best round, counting each of XGBoost's `num_parallel_tree` trees as a round."""
    if "best_iteration" not in attributes:
        return None
    # XGBoost 1.5 does not save that number, but the count of trees up to the best round.
    parallel = booster["gbtree_model_param"].get("num_parallel_tree", None)
    if parallel.value is None and "best_ntree_limit" in attributes:
        return attributes["best_ntree_limit"].count_in_text() - 1
    return (attributes["best_iteration"].count_in_text() + 1) * parallel.count_in_text() - 1


def _estimator_note(attributes: Field) -> Field:
    """Return what XGBoost's scikit-learn estimator noted, if one saved the file."""
    note = attributes.get("scikit_learn", "{}")
    try:
        return Field(json.loads(note.text()), note.path)
    except (json.JSONDecodeError, RecursionError):
        raise note.fault("is not JSON") from None


def _targets(learner: Field, link: Link, count: int) -> Targets:
    wrapper = _estimator_note(learner.get("attributes", {}))
    usual = "regressor" if learner["objective"]["name"].value == "reg:logistic" else "classifier"
    saved_by = wrapper.get("_estimator_type", usual).value
    if link in ("identity", "exp") or (link == "sigmoid" and saved_by == "regressor"):
        return Targets("regression", None, count == 1, count)
    if link == "sigmoid" and count > 1:
        return Targets("multilabel", None, False, count)
    numbered = Targets(
        "binary" if count == 1 else "multiclass", None, True, 1, np.arange(max(2, count))
    )
    if "classes_" not in wrapper:
        return numbered
    # Old releases took any labels, and noted them.
    named = Targets.from_json(numbered.to_json() | {"classes": wrapper["classes_"].value})
    if len(wrapper["classes_"].value) != max(2, count):
        raise wrapper["classes_"].fault(f"does not list {max(2, count)} classes")
    return named

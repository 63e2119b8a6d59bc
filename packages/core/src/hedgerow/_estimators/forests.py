"""The random-forest estimators."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Final, Self

from hedgerow import _registry
from hedgerow._advice import advising
from hedgerow._dataset.given import GivenData, GivenLabels
from hedgerow._model import OUT_OF_BAG, FittedModel, Model
from hedgerow.interfaces import (
    Collective,
    Floats,
    Journal,
    SplitEvaluator,
)

from .base import TreeEstimator
from .launching import launch
from .sharded import NotGatheredError, ShardedModel, wherever_the_trees_are
from .tasks import Classifier, Regressor

_OUT_OF_BAG_ROWS: Final = ("oob_prediction_", "oob_decision_function_")


class _Forest(TreeEstimator):
    # With scikit-learn's metadata routing on, a search hands these over without being asked.
    __metadata_request__fit: ClassVar = {"groups": True, "timestamps": True}

    @advising
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        timestamps: Any = None,
    ) -> Self:
        """Train on a table or a `Dataset`. If that fails, the estimator stays as it was.

        The arguments are those of `BoostingRegressor.fit`. A forest holds rows out only for text
        scores and a `threshold`, which is all that `groups` and `timestamps` change. Groups are not
        a feature.
        """
        given = GivenLabels(y, sample_weight, groups=groups, timestamps=timestamps)
        model, _, out_of_bag = launch(self._type, self._parameters, GivenData(X, given))
        self._adopt(model)
        if isinstance(model, ShardedModel):
            self._model = model
        if out_of_bag is not None:
            self._keep_out_of_bag(out_of_bag)
        return self

    apply = wherever_the_trees_are(Regressor.apply)
    predict_frame = wherever_the_trees_are(Regressor.predict_frame)
    evaluate = wherever_the_trees_are(TreeEstimator.evaluate)

    @property
    def model_(self) -> Model:
        """The fitted model, which predicts without the estimator."""
        if self._sharded:
            raise NotGatheredError
        return self._fitted

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the total gain."""
        sharded = self._sharded
        return sharded.importances.copy() if sharded else super().feature_importances_

    @property
    def validation_(self) -> None:
        """None, since a forest holds no rows out. `oob_score` gives it a score."""
        _ = self._fitted

    def gather(self) -> Self:
        """Bring the trees here, if ``gather_trees=False`` left them where they grew.

        With a communicator, every rank must call it.
        """
        if sharded := self._sharded:
            with sharded.shards.calling("gather"):
                model = sharded.gathered()
            super()._adopt(model)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, a file that was at `path` stays whole.

        Under ``gather_trees=False`` it fetches the trees for as long as that takes. With a
        communicator, every rank must then call it.
        """
        if (sharded := self._sharded) is None:
            super().save(path)
            return
        with sharded.shards.calling("save"):
            sharded.gathered().save(path)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # Rows that are on a cluster mean nothing without it.
        lazy = [name for name in _OUT_OF_BAG_ROWS if _registry.launcher_for(state.get(name))]
        return {name: value for name, value in state.items() if name not in lazy}

    @property
    def _sharded(self) -> ShardedModel | None:
        model = vars(self).get("_model")
        return model if isinstance(model, ShardedModel) else None

    @property
    def _own_class(self) -> type["_Forest"]:
        return ForestClassifier if isinstance(self, Classifier) else ForestRegressor

    def _adopt(self, model: FittedModel) -> None:
        super()._adopt(model)
        for name in ("oob_score_", *_OUT_OF_BAG_ROWS):
            self.__dict__.pop(name, None)
        if score := model.curves.get(OUT_OF_BAG, {}).get("score"):
            self.oob_score_ = score[0]

    def _keep_out_of_bag(self, predictions: Floats) -> None:
        raise NotImplementedError


class ForestRegressor(_Forest, Regressor):
    """A random forest for one numeric target or many, with scikit-learn's defaults.

    `docs/parameters.md` lists the parameters. After `fit` there are `feature_importances_`,
    `target_names_`, `n_features_in_`, for a data frame `feature_names_in_`, and with `oob_score`
    also `oob_score_` and `oob_prediction_`.
    """

    @advising
    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        grow_policy: str = "depthwise",
        max_features: str | float | None = 1.0,
        min_samples_leaf: float = 1,
        min_child_weight: float = 0.0,
        min_weight_fraction_leaf: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bin: int = 256,
        subsample: float = 1.0,
        colsample_bytree: float | Mapping[str, float] = 1.0,
        colsample_bylevel: float | Mapping[str, float] = 1.0,
        colsample_bynode: float | Mapping[str, float] = 1.0,
        random_state: int | None = 0,
        split_outputs: int | str | None = "auto",
        scale_targets: bool = True,
        target_weights: Sequence[float] | Mapping[Any, float] | None = None,
        monotone_constraints: Any = None,
        categorical_features: Sequence[str | int] | None = None,
        text_features: Sequence[str | int] | None = None,
        derived_features: str | Sequence[Sequence[Any]] | None = "auto",
        max_cat_to_onehot: int = 4,
        max_cat_threshold: int = 64,
        cat_smooth: float = 10.0,
        min_cat_weight: float = 3.0,
        unknown_category: str = "missing",
        n_jobs: int | None = None,
        backend: str = "cpu",
        split_evaluator: str | SplitEvaluator | None = None,
        communicator: str | Collective | None = None,
        data_split: str = "broadcast",
        gather_trees: bool = True,
        checkpoint: str | os.PathLike[str] | Journal | None = None,
        timeout: float | None = None,
        min_workers: int | None = None,
        workers: Sequence[str | int] | None = None,
        verbose: bool | None = None,
    ) -> None:
        self._set_parameters(locals())

    predict = wherever_the_trees_are(Regressor.predict)
    score = wherever_the_trees_are(Regressor.score)

    def _keep_out_of_bag(self, predictions: Floats) -> None:
        self.oob_prediction_ = self._model._shaped(predictions)


class ForestClassifier(_Forest, Classifier):
    """A random forest for binary, multiclass and multi-label targets.

    It has the parameters and attributes of `ForestRegressor`, and `class_weight`, `threshold` and
    `classes_`. Its out-of-bag probabilities are `oob_decision_function_`.
    """

    @advising
    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        grow_policy: str = "depthwise",
        max_features: str | float | None = "sqrt",
        min_samples_leaf: float = 1,
        min_child_weight: float = 0.0,
        min_weight_fraction_leaf: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        class_weight: Any = None,
        threshold: float | str = 0.5,
        max_bin: int = 256,
        subsample: float = 1.0,
        colsample_bytree: float | Mapping[str, float] = 1.0,
        colsample_bylevel: float | Mapping[str, float] = 1.0,
        colsample_bynode: float | Mapping[str, float] = 1.0,
        random_state: int | None = 0,
        split_outputs: int | str | None = "auto",
        scale_targets: bool = True,
        target_weights: Sequence[float] | Mapping[Any, float] | None = None,
        monotone_constraints: Any = None,
        categorical_features: Sequence[str | int] | None = None,
        text_features: Sequence[str | int] | None = None,
        derived_features: str | Sequence[Sequence[Any]] | None = "auto",
        max_cat_to_onehot: int = 4,
        max_cat_threshold: int = 64,
        cat_smooth: float = 10.0,
        min_cat_weight: float = 3.0,
        unknown_category: str = "missing",
        n_jobs: int | None = None,
        backend: str = "cpu",
        split_evaluator: str | SplitEvaluator | None = None,
        communicator: str | Collective | None = None,
        data_split: str = "broadcast",
        gather_trees: bool = True,
        checkpoint: str | os.PathLike[str] | Journal | None = None,
        timeout: float | None = None,
        min_workers: int | None = None,
        workers: Sequence[str | int] | None = None,
        verbose: bool | None = None,
    ) -> None:
        self._set_parameters(locals())

    predict = wherever_the_trees_are(Classifier.predict)
    predict_proba = wherever_the_trees_are(Classifier.predict_proba)
    score = wherever_the_trees_are(Classifier.score)

    def _keep_out_of_bag(self, predictions: Floats) -> None:
        self.oob_decision_function_ = self._model._by_class(predictions)

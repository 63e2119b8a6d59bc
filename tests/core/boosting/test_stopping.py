"""Which rows early stopping watches, and how it weighs their classes."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import hedgerow as hr
from support import fit_on_ranks, model_bytes

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(9000, 8))
Y = RANDOM.random(9000) < 1 / (1 + np.exp(3.6 - X[:, 0] - 0.7 * X[:, 1]))
TRAIN, VALID, TEST = (X[:3000], Y[:3000]), (X[3000:4000], Y[3000:4000]), (X[4000:], Y[4000:])
MODEL = hr.BoostingClassifier(n_estimators=400, early_stopping_rounds=10, effort="low")
WEIGHINGS = [{"scale_pos_weight": 20}, {"class_weight": {False: 1, True: 20}}]


def auc(model):
    return roc_auc_score(TEST[1], model.predict_proba(TEST[0])[:, 1])


def loss(model, weights=None):
    return log_loss(VALID[1], model.predict_proba(VALID[0]), sample_weight=weights)


@pytest.mark.parametrize("weighing", [*WEIGHINGS, {"class_weight": "balanced"}])
@pytest.mark.parametrize("eval_set", [None, [VALID]])
def test_class_weights_do_not_put_off_the_stop(weighing, eval_set):
    model = clone(MODEL).set_params(**weighing).fit(*TRAIN, eval_set=eval_set)
    assert model.best_iteration_ < 50
    assert auc(model) > auc(clone(MODEL).fit(*TRAIN, eval_set=eval_set)) - 0.03


@pytest.mark.parametrize("weighing", WEIGHINGS)
def test_only_the_default_metric_has_the_class_weights(weighing):
    model = clone(MODEL).set_params(n_estimators=30, **weighing).fit(*TRAIN, eval_set=[VALID])
    assert model.best_score_ == pytest.approx(loss(model, np.where(VALID[1], 20, 1)))
    again = hr.BoostingClassifier(**model.params_).fit(*TRAIN, eval_set=[VALID])
    assert again.best_score_ == model.best_score_
    on_ranks = fit_on_ranks(model, "row", [400], *TRAIN, eval_set=[VALID])[0]
    assert model_bytes(on_ranks) == model_bytes(model)
    for own in ({"eval_metric": "logloss"}, {"objective": "binary:xgboost"}):
        plain = clone(model).set_params(**own).fit(*TRAIN, eval_set=[VALID])
        assert plain.best_score_ == pytest.approx(loss(plain))


@pytest.mark.parametrize("weighing", [{}, *WEIGHINGS])
@pytest.mark.parametrize("rows", [slice(None), slice(500, 1500)])
@pytest.mark.parametrize("others", [[], [VALID]])
def test_training_rows_never_decide_the_stop(weighing, rows, others):
    model, seen = clone(MODEL).set_params(**weighing), (TRAIN[0][rows], TRAIN[1][rows])
    wanted = clone(model).fit(*TRAIN, eval_set=others)
    model.fit(*TRAIN, eval_set=[*others, seen])
    assert model.best_iteration_ == wanted.best_iteration_ < 100
    assert model.validation_ == wanted.validation_


def test_cv_stops_under_class_weights_too():
    curves = hr.cv(clone(MODEL).set_params(scale_pos_weight=20), *TRAIN, cv=3)
    assert len(curves["test-logloss-mean"]) < 50

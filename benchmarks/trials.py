"""One contender's turns at one workload. Each runs in the contender's own process."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import brier_score_loss, log_loss, ndcg_score

import contenders
from memory import peak_mib, reset_peak

WARM_UP_ROWS = 5000
SINGLE_ROWS = 1000
BATCHES = 10
EXPLAINED_ROWS = 5000

#: The timed fits are on the data of seed 0. The losses are compared on these seeds as well.
OTHER_SEEDS = (1, 2)


class Turn(NamedTuple):
    seconds: float
    peak_mib: float  #: above what the process held before
    busy_cores: float  #: on average


class Trial:
    def __init__(self, contender, workload, seed=0):
        self._contender, self._workload, self._job = contender, workload, workload.job
        self._uses_brier_score = workload.uses_brier_score
        self._X, self._y, self._held_out, self._labels = workload.data.load(self._job, seed)
        # A set that is sorted by class has all of them only in rows from all over it.
        some = slice(None, None, max(1, len(self._y) // WARM_UP_ROWS))
        self._model = contender(replace(self._job, n_trees=2)).fit(self._X[some], self._y[some])

    def fit(self):
        self._model = self._contender(self._job)
        return _measured(lambda: self._model.fit(self._X, self._y))

    def loss(self):
        """RMSE, log loss, the Brier score or 1 - NDCG@10 on the held-out rows."""
        predicted, labels = self._predict(self._held_out).astype(np.float64), self._labels
        if self._job.task == "ranking":
            lists = (own.reshape(-1, contenders.QUERY_SIZE) for own in (2**labels - 1, predicted))
            return 1 - ndcg_score(*lists, k=10)
        if not self._job.classifies:
            return float(np.sqrt(np.mean((predicted - labels) ** 2)))
        if self._uses_brier_score:
            return brier_score_loss(labels, predicted[:, 1])
        if self._job.task == "multilabel":
            return log_loss(labels.ravel(), predicted.ravel())
        predicted /= predicted.sum(axis=1, keepdims=True)
        return log_loss(labels, predicted, labels=self._model.classes_)

    def other_losses(self):
        """The loss of a new fit for each other seed, if seeds give other data."""
        seeds = OTHER_SEEDS if self._workload.data.varies_with_seed else ()
        return [self._loss_with(seed) for seed in seeds]

    def _loss_with(self, seed):
        trial = Trial(self._contender, self._workload, seed)
        trial.fit()
        return trial.loss()

    def predict(self):
        self._predict(self._held_out[:WARM_UP_ROWS])
        return _measured(lambda: self._predict(self._held_out))

    def predict_one_row(self):
        return self._predict_each(list(self._held_out[:SINGLE_ROWS, None]))

    def predict_100_rows(self):
        return self._predict_each(np.split(self._held_out[: 100 * BATCHES], BATCHES))

    def _predict_each(self, batches):
        self._predict(batches[0])
        turn = _measured(lambda: [self._predict(rows) for rows in batches])
        return turn._replace(seconds=turn.seconds / len(batches))

    def explain(self):
        def first(n_rows):
            return contenders.shap_values(self._contender, self._model, self._held_out[:n_rows])

        first(100)
        return _measured(lambda: first(EXPLAINED_ROWS))

    def _predict(self, X):
        return self._model.predict_proba(X) if self._job.classifies else self._model.predict(X)


def _measured(action):
    before, start, used = reset_peak(), time.perf_counter(), time.process_time()
    action()
    seconds = time.perf_counter() - start
    return Turn(seconds, peak_mib() - before, (time.process_time() - used) / seconds)

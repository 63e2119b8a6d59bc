"""Ranks that grow their trees apart: gathering the rows, and leaving the trees where they are."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow._estimators import sharded
from hedgerow._train.forest import gathering
from hedgerow.interfaces import DataError, ParameterError
from hedgerow.testing import run_ranks
from support import mixed_table, model_bytes

X, Y = mixed_table(120)
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}


def on_ranks(size, use, **parameters):
    """``use(model, rank)`` on each rank of a forest that is not gathered."""

    def run(ranks):
        execution = {"communicator": ranks, "data_split": "broadcast", "gather_trees": False}
        model = hr.ForestRegressor(**SMALL | parameters, **execution)
        return use(model.fit(*(hr.shard(data, ranks.rank, size) for data in (X, Y))), ranks.rank)

    return run_ranks(size, run)


def refusal(call, *arguments):
    with pytest.raises(ValueError) as raised:  # noqa: PT011
        call(*arguments)
    return str(raised.value)


@pytest.mark.parametrize(("size", "n_trees"), [(10, 101), (4, 2)])
def test_ranks_with_any_number_of_rows_get_the_whole_forest_s_answers(size, n_trees, monkeypatch):
    def answers(model, rank):
        own, some = X[: rank * 9], (rank % 2, 2)
        return (
            model.predict(own),
            model.apply(own, iteration_range=some),
            model.feature_importances_,
        )

    monkeypatch.setattr(sharded, "_BATCH_CELLS", 20 * size * X.shape[1])
    whole = hr.ForestRegressor(**SMALL | {"n_estimators": n_trees}).fit(X, Y)
    found = on_ranks(size, answers, n_estimators=n_trees)
    np.testing.assert_equal(found, [answers(whole, rank) for rank in range(size)])


def test_one_rank_s_fault_is_raised_on_all_and_they_stay_in_step(tmp_path):
    def use(model, rank):
        messages = [
            refusal(model.predict, X.drop(columns="some") if rank else X),
            refusal(model.score, X, Y[rank:]),
            refusal(model.evaluate, X, Y[rank:]),
            refusal(*((model.predict, X) if rank else (model.save, tmp_path / "model"))),
        ]
        with pytest.raises(FileNotFoundError):
            model.save(tmp_path / ("absent" * rank) / "model")
        return messages, model.predict(X)

    causes = ["'some'", "119", "119", "rank 0 called save where rank 1 called predict"]
    for messages, predictions in on_ranks(2, use):
        assert all(cause in message for cause, message in zip(causes, messages, strict=True))
        np.testing.assert_array_equal(predictions, hr.load(tmp_path / "model").predict(X))


def test_what_needs_every_tree_says_so_until_they_are_gathered(tmp_path):
    uses = [
        pickle.dumps,
        lambda model: str(hr.describe(model)),
        lambda model: hr.shap_values(model, X[:1]),
        lambda model: hr.export(model, tmp_path / "model.onnx"),
        lambda model: model.target_importances_,
    ]

    def use(model, rank):
        assert all("Call gather() first" in refusal(one, model) for one in uses)
        assert "feature_importances_" in dir(model)
        model.gather()
        return pickle.loads(pickle.dumps(model)), model.oob_prediction_

    (first, own), (_, other) = on_ranks(2, use, oob_score=True)
    whole = hr.ForestRegressor(**SMALL, oob_score=True).fit(X, Y)
    assert model_bytes(first) == model_bytes(whole)
    np.testing.assert_array_equal(np.concatenate((own, other)), whole.oob_prediction_)


@pytest.mark.parametrize("forms", [(np.float32, np.float64), (sparse.csr_array, np.float64)])
def test_broadcast_joins_parts_of_any_form_in_many_messages(forms, monkeypatch):
    table = np.nan_to_num(X[["smooth", "gappy", "zeros"]].to_numpy())
    table[:50] = table[:50].astype(np.float32)
    parts = [forms[0](table[:50]), sparse.csr_array((0, 3)), forms[1](table[50:])]
    labels = np.split(Y, [50, 50])

    def fit(ranks):
        model = hr.ForestRegressor(**SMALL, communicator=ranks, data_split="broadcast")
        return model_bytes(model.fit(parts[ranks.rank], labels[ranks.rank]))

    monkeypatch.setattr(gathering, "_MESSAGE_BYTES", 100)
    assert run_ranks(3, fit) == [model_bytes(hr.ForestRegressor(**SMALL).fit(table, Y))] * 3


def test_joining_holds_the_whole_once(monkeypatch):
    monkeypatch.setattr(gathering, "_MESSAGE_BYTES", 2**16)
    own = np.ones((2**16, 8))
    tracemalloc.start()
    try:
        wholes = run_ranks(2, lambda ranks: gathering._joined(ranks, own))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * sum(whole.nbytes for whole in wholes)


def test_broadcast_is_refused_if_the_ranks_share_too_little_memory(monkeypatch):
    # Enough for the bins once, with what growing adds, but not for each of four ranks.
    monkeypatch.setattr(gathering, "machine_memory", lambda: 5 * X.size * 8)
    assert on_ranks(2, lambda model, rank: model.n_features_in_) == [7, 7]
    with pytest.raises(DataError, match="every rank holds all 120 rows"):
        on_ranks(4, None)


def test_ranks_that_grow_apart_have_no_checkpoint(tmp_path):
    with pytest.raises(ParameterError, match=r"'broadcast' .* no checkpoint"):
        on_ranks(2, None, checkpoint=tmp_path / "checkpoint")

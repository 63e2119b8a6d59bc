"""Lazy predictions."""

import numpy as np
import pytest

from cluster_cases import CASES
from comm_dask.clusters import da, spread
from hedgerow.interfaces import DataError, ParameterError

CASE = CASES["vector leaves"]


@pytest.mark.parametrize(
    "name", ["vector leaves", "categories", "multiclass", "one class on a rank", "sparse"]
)
def test_every_method_gives_the_local_result_by_partition(client, name):
    case = CASES[name]
    model, X = case.fit(), spread(case.X)
    for method in ("predict", "predict_proba", "predict_margin", "apply"):
        if hasattr(model, method):
            wanted = getattr(model, method)(case.X, iteration_range=(1, 3))
            lazy = getattr(model, method)(X, iteration_range=(1, 3))
            assert (lazy.npartitions, lazy.dtype) == (4, wanted.dtype)
            assert lazy.shape[1:] == wanted.shape[1:]
            np.testing.assert_array_equal(client.compute(lazy).result(), wanted, strict=True)


def test_nothing_is_computed_until_it_is_asked_for():
    def fail(block):
        raise ZeroDivisionError

    lazy = CASE.fit().predict(spread(CASE.X).map_blocks(fail, meta=CASE.X[:0]))
    with pytest.raises(ZeroDivisionError):
        lazy.compute(scheduler="synchronous")


def test_uneven_chunks_keep_their_rows_and_the_model_of_the_call():
    model = CASE.fit()
    wanted = model.predict(CASE.X)
    lazy = model.predict(da.from_array(CASE.X, chunks=((100, 0, 500), (4, 3))))
    model.fit(CASE.X, -CASE.y)
    assert lazy.chunks == ((100, 0, 500), (3,))
    np.testing.assert_array_equal(lazy.compute(scheduler="threads"), wanted)


def test_a_prediction_can_become_a_column_of_its_frame():
    case = CASES["categories"]
    model, X = case.fit(), spread(case.X)
    frame = X.assign(sales=model.predict(X)[:, 0]).compute(scheduler="synchronous")
    np.testing.assert_array_equal(frame["sales"], model.predict(case.X)[:, 0])


def test_a_missing_column_is_named_at_once():
    case = CASES["categories"]
    with pytest.raises(DataError, match="shop"):
        case.fit().predict(spread(case.X.drop(columns="shop")))


@pytest.mark.parametrize("method", ["score", "evaluate"])
@pytest.mark.parametrize("name", ["categories", "multiclass"])
def test_scoring_says_what_to_do_instead_of_gathering(name, method):
    case = CASES[name]
    with pytest.raises(DataError, match="eval_set"):
        getattr(case.fit(), method)(spread(case.X), spread(case.y))


def test_fit_needs_a_client():
    with pytest.raises(ParameterError, match="no Dask client"):
        CASE.fit(spread, spread)

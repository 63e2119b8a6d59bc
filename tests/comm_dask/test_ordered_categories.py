import pandas as pd
import pytest

from cluster_cases import LAYOUTS
from comm_dask.clusters import dd
from core.tree.test_ordered_categories import X, Y, booster
from support import model_bytes


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("by", LAYOUTS)
def test_partitions_keep_the_order_of_their_categories(by):
    labels = pd.Series(Y, name="loss")
    spread = booster(data_split=by).fit(*(dd.from_pandas(own, 7) for own in (X, labels)))
    assert model_bytes(spread) == model_bytes(booster().fit(X, labels))

"""`trees_table`, by predicting from nothing else."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from support import mixed_table

X, Y = mixed_table(300, 2)
Y = pd.DataFrame(Y * [1, 100] + 50, columns=["low", "high"])
SMALL = {"n_estimators": 3, "max_depth": 4}


def leaf_of(nodes, row):
    node, depth = nodes[0], 0
    while not pd.isna(node["feature"]):
        value = row[node["feature"]]
        if pd.isna(value):
            is_left = node["missing_left"]
        else:
            is_left = (
                value in node["categories"] if node["categories"] else value <= node["threshold"]
            )
        node, depth = nodes[node["left" if is_left else "right"]], depth + 1
    assert node["depth"] == depth
    return node


def leaves_of(model, rows):
    trees = [own.to_dict("records") for _, own in hr.trees_table(model).groupby("tree")]
    leaves = [[leaf_of(nodes, row) for nodes in trees] for row in rows.to_dict("records")]
    assert [[leaf["node"] for leaf in own] for own in leaves] == model.apply(rows).tolist()
    return [pd.DataFrame(own) for own in leaves]


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
def test_boosted_leaves_add_up_to_the_predictions(strategy):
    model = hr.BoostingRegressor(**SMALL, multi_strategy=strategy).fit(X, Y)
    sums = [
        own.groupby("output").value.sum()[Y.columns]
        if "output" in own
        else own[["value_low", "value_high"]].sum()
        for own in leaves_of(model, X[:40])
    ]
    np.testing.assert_allclose(np.array(sums) + Y.mean().to_numpy(), model.predict(X[:40]), 1e-4)
    table = hr.trees_table(model)
    assert table["round"].max() == 2
    assert table.categories.notna().any()
    assert (table.cover[table.node == 0] == len(X)).all()


def test_a_forest_s_leaves_average_to_the_predictions():
    model = hr.ForestRegressor(**SMALL).fit(X, Y.low)
    means = [own.value.mean() for own in leaves_of(model, X[:40])]
    np.testing.assert_allclose(means, model.predict(X[:40]), 1e-6)
    gains = hr.trees_table(model).groupby("feature").gain.sum().reindex(X.columns, fill_value=0)
    np.testing.assert_allclose(gains / gains.sum(), model.feature_importances_)

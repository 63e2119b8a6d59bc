"""Every explanation and export takes an `hr.Model` as it takes an estimator."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import hedgerow as hr
from support import mixed_table

X, Y = mixed_table(200)
MARGINS = np.linspace(-1, 1, len(X))


@pytest.fixture(scope="module", params=["boosting", "forest"])
def both(request, tmp_path_factory):
    """An estimator, and the model that its file holds."""
    if request.param == "forest":
        estimator = hr.ForestClassifier(n_estimators=9, max_depth=2, oob_score=True)
        estimator.fit(X, Y[:, 0] > 0)
    else:
        estimator = hr.BoostingRegressor(n_estimators=3, max_depth=2)
        estimator.fit(X, Y, base_margin=MARGINS, eval_set=[(X, Y, None, MARGINS)])
    estimator.save(path := tmp_path_factory.mktemp("model") / "model.hrw")
    return estimator, hr.Model.load(path)


def test_reports_tables_and_shap_values_are_the_same(both):
    estimator, model = both
    assert hr.describe(model) == hr.describe(estimator)
    assert ("Out-of-bag score" in hr.describe(model)) == hasattr(estimator, "oob_score_")
    assert hr.trees_table(model).equals(hr.trees_table(estimator))
    margins = MARGINS if model.needs_offsets else None
    ours, theirs = (hr.shap_values(own, X, base_margin=margins) for own in both)
    assert np.array_equal(ours.values, theirs.values)
    assert np.array_equal(ours.base_values, theirs.base_values)


def test_plots_are_the_same(both):
    def drawn(plot, model):
        ax = plot(model, ax=Figure().subplots())
        return [text.get_text() for text in ax.texts], [
            own.get_xydata().tolist() for own in ax.lines
        ]

    estimator, model = both
    curves = [hr.plot_learning_curves] if model.aggregation == "sum" else []
    for plot in (hr.plot_importances, hr.plot_tree, *curves):
        assert drawn(plot, model) == drawn(plot, estimator) != ([], [])


SERVICE = """
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
import hedgerow as hr
model = hr.Model.load(sys.argv[1])
print(hr.describe(model))
hr.export(model, sys.argv[2])
"""


def test_describing_and_exporting_need_no_scikit_learn(tmp_path):
    estimator = hr.BoostingRegressor(n_estimators=2, max_depth=2).fit(X, Y)
    estimator.save(tmp_path / "model.hrw")
    command = [sys.executable, "-c", SERVICE, tmp_path / "model.hrw", tmp_path / "model.json"]
    assert subprocess.check_output(command, text=True) == f"{hr.describe(estimator)}\n"
    hr.export(hr.load(tmp_path / "model.hrw"), tmp_path / "estimator.json")
    assert (tmp_path / "model.json").read_bytes() == (tmp_path / "estimator.json").read_bytes()

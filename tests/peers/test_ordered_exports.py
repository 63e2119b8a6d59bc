"""Exports of a model that splits ordered categories at thresholds."""

import numpy as np
import pandas as pd

from core.tree.test_ordered_categories import GRADES, X, Y, booster
from peers.test_exports import assert_close, check_onnx, in_xgboost


def test_both_formats_predict_every_declared_category(tmp_path):
    model = booster(n_estimators=20).fit(X, Y)
    grades = pd.Categorical.from_codes(np.arange(len(X)) % 11 - 1, GRADES, ordered=True)
    rows = X.assign(grade=grades)
    check_onnx(model, rows, tmp_path)
    served = in_xgboost(model, tmp_path).predict(rows)
    assert_close(served, model.predict(rows))

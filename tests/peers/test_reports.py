"""Reports on models that other libraries trained."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss

import hedgerow as hr
from explain.report_pages import pictures, table

random = np.random.default_rng(0)
X = pd.DataFrame({"size": random.normal(size=500)})
X["city"] = pd.Categorical(random.choice(["Lima", "Oslo", "Rome"], 500))
y = (X["size"] * (X["city"] == "Oslo") + random.normal(size=500) / 2).to_numpy()


@pytest.mark.parametrize(
    ("peer", "imported"),
    [
        (lightgbm.LGBMClassifier(n_estimators=10, verbose=-1), hr.from_lightgbm),
        (xgboost.XGBClassifier(n_estimators=10, enable_categorical=True), hr.from_xgboost),
    ],
)
def test_an_imported_classifier(peer, imported, tmp_path):
    getattr(peer.fit(X, y > 0), "booster_", peer).save_model(path := tmp_path / "model.json")
    report = hr.report(imported(path), X, y > 0)
    assert report.verdict.held_out is None
    assert "not checked for leaks" in report.verdict.unchecked
    name, score, *_ = table(report, "Scores")[0]
    assert name == "logloss"
    assert float(score) == pytest.approx(log_loss(y > 0, peer.predict_proba(X)), rel=1e-3)
    assert "Oslo" in pictures(report)["size, by city"]

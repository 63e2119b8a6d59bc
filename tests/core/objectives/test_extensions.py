"""What an objective may say about itself, beyond a row-wise loss."""

from dataclasses import dataclass

import numpy as np
import pytest

import hedgerow as hr
from hedgerow import _registry
from hedgerow._objectives.losses import OBJECTIVES, Logistic
from hedgerow.interfaces import Objective, pack_gradients
from support import fit_on_ranks, mixed_table, model_bytes

X, Y = mixed_table(400)


@dataclass
class Band(Objective):
    """Two outputs for each target: its mean, and that plus `width`."""

    name, tasks, default_metric, outputs_per_target = "band", ("regression",), "rmse", 2
    width: float = 0.0

    @classmethod
    def from_parameters(cls, parameters):
        return cls(parameters["width"])

    def own_parameters(self):
        return {"width": self.width}

    def gradients(self, ops, labels, margins):
        return margins - labels, ops.xp.ones_like(margins[:, :1])

    def predict(self, ops, margins):
        return margins + np.resize([0, self.width], margins.shape[1])


class Centred(Objective):
    """Squared error around the mean residual of all ranks' rows."""

    name, tasks, default_metric = "centred", ("regression",), "rmse"

    def gradients(self, ops, labels, margins):
        raise AssertionError("A row alone does not give this loss.")

    def weighted_lanes(self, rows, margins):
        mean = rows.column_means(lambda labels, some: some - labels, margins)
        errors = margins.astype(np.float64) - rows.labels - mean
        return pack_gradients(rows.ops, errors, np.ones((len(errors), 1)), rows.weights)


@pytest.mark.parametrize(("y", "shape"), [(Y[:, 0], (400, 2)), (Y, (400, 2, 2))])
def test_several_outputs_and_own_parameters_are_saved(tmp_path, monkeypatch, y, shape):
    model = hr.BoostingRegressor(n_estimators=40, objective=Band(2.5)).fit(X, y)
    predictions = model.predict(X)
    assert predictions.shape == shape
    np.testing.assert_allclose(predictions[..., 1] - predictions[..., 0], 2.5)
    assert model.score(X, y) > 0.7
    assert hr.shap_values(model, X[:1]).output_names[1].endswith("_1")

    model.save(tmp_path / "model")
    plugins = _registry._installed().plugins
    plugin = "test", hr.interfaces.Plugin("band", Band.from_parameters, interface_version=2)
    monkeypatch.setitem(plugins, "objective", [*plugins["objective"], plugin])
    loaded = hr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), predictions)
    assert model_bytes(loaded.fit(X, y)) == model_bytes(model)


@pytest.mark.parametrize(("by", "cut"), [("row", 90), ("column", 2)])
def test_an_objective_that_sees_all_rows(by, cut):
    model = hr.BoostingRegressor(n_estimators=20, objective=Centred()).fit(X, Y + 100)
    assert np.abs(model.predict(X).mean(axis=0)).max() < 1
    assert model_bytes(fit_on_ranks(model, by, [cut], X, Y + 100)[1]) == model_bytes(model)


def test_only_hedgerow_s_own_classes_are_built_in():
    assert [kind().built_in_name for kind in OBJECTIVES] == [kind.name for kind in OBJECTIVES]
    assert type("Subclass", (Logistic,), {})().built_in_name is None
    assert type("Namesake", (Band,), {"name": Logistic.name})().built_in_name is None


@pytest.mark.parametrize("y", [Y, Y[:, 0] > 0, np.digitize(Y[:, 0], [-1, 1])])
def test_the_cpu_has_kernels_for_the_default_objectives(monkeypatch, y):
    for kind in OBJECTIVES:
        monkeypatch.setattr(kind, "gradients", lambda *_: pytest.fail("The array code ran."))
    kind = hr.BoostingRegressor if y is Y else hr.BoostingClassifier
    assert kind(n_estimators=2).fit(X, y).best_iteration_ == 1


def test_a_link_is_inherited_until_predict_is_overridden():
    own_code = {"predict": lambda self, ops, margins: margins}
    assert type("Subclass", (Logistic,), {}).link == "sigmoid"
    assert type("Overriding", (Logistic,), own_code).link is None
    assert type("Naming", (Logistic,), own_code | {"link": "identity"}).link == "identity"

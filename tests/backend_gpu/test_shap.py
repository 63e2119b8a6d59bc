import numpy as np

import hedgerow as hr
from cluster_cases import numbers


def test_a_model_on_the_gpu_is_explained_from_device_arrays(gpu):
    X, Y = numbers(200)
    model = hr.BoostingRegressor(n_estimators=2, max_depth=3, backend="gpu").fit(X, Y)
    found = hr.shap_values(model, gpu.to_device(X), base_margin=gpu.to_device(Y))
    margins = model.predict_margin(X, base_margin=Y)
    assert np.allclose(found.values.sum(axis=1) + found.base_values, margins, atol=1e-5)
    assert np.array_equal(found.values, hr.shap_values(model.set_params(backend="cpu"), X).values)

from hedgerow.testing.conformance.samples import assert_same_bits
from support import model_bytes


def assert_cpu_bytes(case, **execution):
    """The case gives the CPU's model file and predictions. Returns the GPU's estimator."""
    found, wanted = case.fit(backend="gpu", **execution), case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    assert getattr(found, "evals_result_", None) == getattr(wanted, "evals_result_", None)
    method = "predict_margin" if hasattr(wanted, "predict_margin") else "predict"
    both = (getattr(own, method)(case.X, base_margin=case.base_margin) for own in (found, wanted))
    assert_same_bits(*both)
    return found

import numpy as np

from cluster_cases import model_bytes
from hedgerow.interfaces import Cuts, FeatureBins
from hedgerow.testing.reference_backend import ReferenceBackend

REFERENCE = ReferenceBackend()

#: The smallest float32. Its multiples up to 2**23 are subnormal.
TINY = np.float32(2.0**-149)


def assert_same_bits(found, wanted):
    """NaN may have any payload."""
    np.testing.assert_array_equal(found, wanted, strict=True)
    if wanted.dtype.kind == "f":
        numbers = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(wanted[numbers]))


def assert_cpu_bytes(case, **execution):
    """The case gives the CPU's model file and predictions. Returns the GPU's estimator."""
    found, wanted = case.fit(backend="gpu", **execution), case.fit(backend="cpu")
    assert model_bytes(found) == model_bytes(wanted)
    assert found.evals_result_ == wanted.evals_result_
    assert_same_bits(found.predict_margin(case.X), wanted.predict_margin(case.X))
    return found


def feature_bins(n_values, categorical=False, has_missing=False):
    n_values = np.array(n_values)
    flags = (
        np.broadcast_to(flag, n_values.shape).astype(bool) for flag in (categorical, has_missing)
    )
    categorical, has_missing = flags
    offsets = np.concatenate(([0], np.cumsum(n_values + has_missing)))
    return FeatureBins(np.arange(len(n_values), dtype=np.int32), offsets, categorical, has_missing)


def whole_number_cuts(bins):
    """A numeric feature's bins end at -2, -1, 0, 1 and so on."""
    edges = []
    for size, categorical, missing in zip(
        bins.sizes, bins.categorical, bins.has_missing, strict=True
    ):
        numeric = np.append(np.arange(size - missing - 1) - 2.0, [np.inf] + [np.nan] * int(missing))
        edges.append(np.full(size, np.nan) if categorical else numeric)
    return Cuts(bins, np.concatenate(edges))

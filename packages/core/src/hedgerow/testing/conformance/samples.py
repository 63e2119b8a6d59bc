"""Synthetic bins and values for the conformance suites, and bit-exact comparison."""

from typing import Any, Final

import numpy as np

from hedgerow.interfaces import Cuts, FeatureBins, HostArray

#: The smallest float32. Its multiples up to 2**23 are subnormal.
TINY: Final = np.float32(2.0**-149)


def assert_same_bits(found: HostArray, wanted: HostArray) -> None:
    """Assert equal shapes, dtypes, values and signs of zeros. The bits of NaNs may differ."""
    np.testing.assert_array_equal(found, wanted, strict=True)
    if wanted.dtype.kind == "f":
        numbers = ~np.isnan(wanted)
        np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(wanted[numbers]))


def spread_values(shape: tuple[int, int], dtype: Any, seed: int = 0) -> HostArray:
    """Draw values of many magnitudes, with zeros, and float32 subnormals in the last column."""
    random = np.random.default_rng(seed)
    values = random.normal(size=shape) * 10.0 ** random.integers(-6, 3, shape)
    values[random.random(shape) < 0.1] = 0
    values[:, -1:] = random.integers(-900, 900, (shape[0], 1)) * float(TINY)
    return values.astype(dtype)


def feature_bins(
    n_values: list[int], categorical: Any = False, has_missing: Any = False
) -> FeatureBins:
    """Return features with `n_values` value bins. A flag is one for all, or one per feature."""
    categorical, has_missing = (
        np.broadcast_to(flag, len(n_values)).astype(bool) for flag in (categorical, has_missing)
    )
    offsets = np.concatenate(([0], np.cumsum(n_values + has_missing)))
    return FeatureBins(np.arange(len(n_values), dtype=np.int32), offsets, categorical, has_missing)


def whole_number_cuts(bins: FeatureBins) -> Cuts:
    """Return cuts for `bins` in which each numeric feature's bins end at -2, -1, 0, 1 and so on."""
    edges = []
    for size, categorical, missing in zip(
        bins.sizes, bins.categorical, bins.has_missing, strict=True
    ):
        numeric = np.append(np.arange(size - missing - 1) - 2.0, [np.inf] + [np.nan] * int(missing))
        edges.append(np.full(size, np.nan) if categorical else numeric)
    return Cuts(bins, np.concatenate(edges))

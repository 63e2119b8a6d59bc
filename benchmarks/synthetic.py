"""The synthetic data of the benchmarks."""

import numpy as np
from scipy import sparse

N_FACTORS = 8


def make_data(
    n_rows: int,
    n_features: int,
    n_targets: int,
    binary: bool = False,
    seed: int = 0,
    rows_seed: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal float32 features, and targets that mix eight hidden factors with noise.

    Each factor is the tanh of a sparse random projection plus the product of two features. One
    target comes back 1-D; a binary target is the sign of the mix. `rows_seed` gives other rows of
    the same signal.
    """
    random = np.random.default_rng(seed)
    projection = np.zeros((n_features, N_FACTORS), np.float32)
    for weights in projection.T:
        weights[random.choice(n_features, 4, replace=False)] = random.normal(size=4)
    first, second = random.integers(n_features, size=(2, N_FACTORS))
    mix = random.standard_normal((N_FACTORS, n_targets), np.float32) / np.float32(N_FACTORS**0.5)

    random = random if rows_seed is None else np.random.default_rng([seed, rows_seed, 1])
    X = random.standard_normal((n_rows, n_features), np.float32)
    Y = (np.tanh(X @ projection) + X[:, first] * X[:, second]) @ mix
    Y += np.float32(0.5) * random.standard_normal(Y.shape, np.float32)
    Y = (Y > 0).astype(np.float32) if binary else Y
    return X, Y[:, 0] if n_targets == 1 else Y


def make_sparse_data(
    n_rows: int, n_features: int, density: float, seed: int = 0
) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Standard normal float32 entries, and the sign of a noisy sum over a tenth of the features."""
    random = np.random.default_rng(seed)
    X = sparse.random_array(
        (n_rows, n_features),
        density=density,
        format="csr",
        dtype=np.float32,
        rng=random,
        data_sampler=random.standard_normal,
    )
    weights = random.normal(size=n_features) * (random.random(n_features) < 0.1)
    return sparse.csr_matrix(X), (X @ weights + 0.5 * random.normal(size=n_rows) > 0).astype(
        np.float32
    )

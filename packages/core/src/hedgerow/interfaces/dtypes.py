"""The dtype of each quantity with the reason for its precision, and array type aliases."""

import sys
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Margins, training labels, weights, value gradients and leaves. A round streams these arrays
#: several times, so their width sets its speed; centred and scaled targets need no more digits.
#: Arithmetic on them is done in float64 and rounded once, except adding a leaf to a margin.
VALUE: Final = np.float32

#: The dtype of every sum over rows. Integer addition gives one result in any order.
SUM: Final = np.int64

#: The dtype of node and feature numbers.
INDEX: Final = np.int32

#: Keys of the counter hash, and the words of a bitset (bit ``i % 64`` of word ``i // 64``).
WORD: Final = np.uint64

#: Fewer than 2**32 terms of 32 bits cannot overflow a ``SUM``.
MAX_ROWS: Final = 2**32 - 1

#: A forest's leaves are within [-1, 1], so the votes of this many trees cannot overflow a ``SUM``.
MAX_FOREST_TREES: Final = 2**22

#: An array on a back end's device: NumPy's on the CPU.
Array: TypeAlias = Any

#: Encoded features, (rows, columns), float32 or float64: a dense array with any strides, or a
#: canonical ``scipy.sparse.csr_array`` whose absent entries are zero. NaN is missing, and a
#: category is its position in the column's vocabulary.
Features: TypeAlias = Any

HostArray: TypeAlias = NDArray[Any]

#: Thresholds and gains, among others. A threshold must tell epoch seconds apart, and a gain is a
#: small difference of large scores.
Floats: TypeAlias = NDArray[np.float64]
Sums: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.int32]
Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]


def is_sparse(table: Any) -> bool:
    """Return whether this is one of SciPy's sparse arrays, without importing SciPy to ask."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(table))
